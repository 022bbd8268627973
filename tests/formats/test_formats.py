"""Layers over the bytes of real formats give their makers' answers, in one kernel."""

import pytest
import torch
import torch.nn.functional as F
from accuracy import assert_is_linear, assert_is_product
from formats import FORMATS, ggml
from kernsmith.models.checkpoints.ggml import q4_0
from kernsmith.models.checkpoints.unpacking import fields
from makers import ORACLES, SPELLINGS

GGUF = {kind.name for kind in ggml.FORMATS}


def ragged_sizes(kind):
    """Neither fills a tile, and K has an odd number of blocks."""
    return -(-37 // kind.n_step) * kind.n_step, (-(-300 // kind.k_step) | 1) * kind.k_step


@pytest.fixture
def sample(request, name):
    """A format's stored tensors, and the weights that its makers find in them."""
    if name not in GGUF:
        request.getfixturevalue("quantisers")
    n, k = ragged_sizes(FORMATS[name])
    stored = FORMATS[name].make(n, k)
    return stored, ORACLES[name](n, k)(*stored)


def cases(every, quick):
    listed = (each if isinstance(each, tuple) else (each,) for each in every)
    return [
        pytest.param(*x, marks=() if ".".join(x) in quick else pytest.mark.slow) for x in listed
    ]


@pytest.mark.parametrize("name", cases(FORMATS, quick=GGUF))
def test_our_dequantizers_agree_with_the_makers(name, sample):
    stored, weight = sample
    ours = FORMATS[name].dequantize(*stored).reshape(weight.shape)
    assert weight.isfinite().all() and len(weight.unique()) > 2
    step = max(2 * torch.finfo(ours.dtype).eps, 1e-6)
    torch.testing.assert_close(ours.float(), weight, rtol=step, atol=step * weight.abs().mean() / 8)


@pytest.mark.parametrize("name", ["Q4_0", "TQ2_0"])
def test_one_wrong_weight_is_noticed(name, sample):
    _, weight = sample
    x, wrong = torch.randn(64, weight.shape[1]).bfloat16(), weight.clone()
    wrong[5, 7] += weight.std()
    assert_is_product((x.float() @ weight.T).bfloat16(), x, weight)
    with pytest.raises(AssertionError):
        assert_is_product((x.float() @ wrong.T).bfloat16(), x, weight)


@pytest.mark.parametrize("name", cases(FORMATS, quick={"Q4_1"}))
def test_our_spelling(compile_layer, name, sample):
    layer = compile_layer(FORMATS[name].linear)
    assert_is_linear(layer, *sample, torch.bfloat16)
    layer.assert_one_kernel_a_graph()


@pytest.mark.parametrize(("name", "whose"), cases(SPELLINGS, quick={"IQ4_NL.gguf"}))
def test_other_peoples_spellings(compile_layer, name, whose, sample):
    stored, weight = sample
    layer = compile_layer(SPELLINGS[name, whose](*weight.shape))
    assert_is_linear(layer, stored, weight, torch.float32)
    layer.assert_one_kernel_a_graph()


@pytest.mark.parametrize("name", cases(FORMATS, quick={"Q6_K"}))
def test_a_look_up_dequantizes_only_its_rows(compile_layer, name, sample):
    def look_up(tokens, *stored):
        return F.embedding(tokens, FORMATS[name].dequantize(*stored).reshape(weight.shape))

    stored, weight = sample
    tokens, compiled = torch.tensor([[len(weight) - 1, 0, 19], [5, 19, 2]]), compile_layer(look_up)
    torch.testing.assert_close(compiled(tokens, *stored), look_up(tokens, *stored), rtol=0, atol=0)
    compiled.assert_one_kernel_a_graph()


def by_cat(words):
    return torch.cat([words >> 2 * k & 3 for k in range(16)], -1).unflatten(1, (16, -1)).mT


def by_assignment(words):
    codes = words.new_empty(len(words), 16 * words.shape[1], dtype=torch.float32)
    for k in range(16):
        codes[:, k::16] = words >> 2 * k & 3
    return codes


@pytest.mark.parametrize("unpack", [by_assignment, pytest.param(by_cat, marks=pytest.mark.slow)])
def test_sixteen_fields_one_by_one(compile_layer, unpack):
    words = torch.randint(-(2**31), 2**31, (9, 6), dtype=torch.int32)
    layer = compile_layer(lambda x, words: F.linear(x, (unpack(words) - 1.5).flatten(1)))
    assert_is_linear(layer, [words], fields(words, 2).flatten(1) - 1.5, torch.float32, rows=[2])
    layer.assert_one_kernel_a_graph()


@pytest.fixture
def q4_0_sample():
    stored = FORMATS["Q4_0"].make(96, 96)
    return *stored, ORACLES["Q4_0"](96, 96)(*stored)


def test_products_on_both_sides_of_pytorchs_work_each_dequantize(compile_for_cpu, q4_0_sample):
    def tied(tokens, blocks):
        weight = q4_0(blocks).flatten(1)
        hidden = F.linear(torch.special.bessel_j1(weight[tokens]), weight)
        return F.linear(torch.special.bessel_j1(hidden), weight)

    blocks, _ = q4_0_sample
    tokens, compiled = torch.tensor([3, 50]), compile_for_cpu(tied)
    torch.testing.assert_close(compiled(tokens, blocks), tied(tokens, blocks))
    assert len(compiled.seen.kernels) == 3, str(compiled.seen)
    assert [each.op for each in compiled.seen.fallbacks] == ["aten.special_bessel_j1.default"] * 2


@pytest.mark.slow
def test_products_in_one_region_share_a_matrix_that_is_never_written(compile_layer, q4_0_sample):
    def twice(x, blocks):
        weight = q4_0(blocks).flatten(1)
        return F.linear(F.linear(x, weight).relu(), weight)

    blocks, _ = q4_0_sample
    x, compiled = torch.randn(2, 96), compile_layer(twice)
    torch.testing.assert_close(compiled(x, blocks), twice(x, blocks))
    assert (len(compiled.seen.kernels), compiled.seen.fallbacks) == (2, []), str(compiled.seen)


@pytest.mark.slow
def test_weights_are_dequantized_before_their_update(compile_for_cpu, q4_0_sample):
    def layer(x, blocks):
        weight = q4_0(blocks).flatten(1)
        blocks[..., 2:] += 1
        return F.linear(x * blocks.flatten().sort().values[-1].bool(), weight)

    blocks, weight = q4_0_sample
    x = torch.randn(2, 96)
    assert_is_product(compile_for_cpu(layer)(x, blocks), x, weight)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Q4_K", "Q3_K"])
def test_training_saves_no_dequantized_matrix(compile_for_cpu, name, sample):
    stored, weight = sample
    x, saved = torch.randn(2, weight.shape[1], requires_grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        result = compile_for_cpu(FORMATS[name].linear)(x, *stored)
    upstream = torch.randn_like(result)
    assert_is_product(*torch.autograd.grad(result, x, upstream), upstream, weight.T)
    assert 0 < sum(tensor.nbytes for tensor in saved) <= stored[0].nbytes
