"""Sampling, experts and convolutions under `torch.compile`."""

import kernsmith
import pytest
import torch
import torch.nn.functional as F
import transformers as hf


def test_the_sampling_example_follows_transformers(backend, source_dir):
    logits, uniform = 4 * torch.randn(3, 128_000), torch.tensor([[0.0], [0.5], [0.99]])
    scores = logits
    for warp in hf.TemperatureLogitsWarper(0.8), hf.TopKLogitsWarper(50), hf.TopPLogitsWarper(0.9):
        scores = warp(None, scores)
    chances, tokens = scores.softmax(-1).sort(descending=True)
    expected = tokens.gather(-1, (chances.cumsum(-1) < uniform).sum(-1, keepdim=True))

    example = source_dir / "examples/sample.json"
    program = kernsmith.compile(example, device=backend.device, db=backend.options["db"])
    assert program(logits, torch.tensor(0.8), torch.tensor(0.9), uniform).equal(expected)


def test_top_p_over_a_vocabulary_of_any_size(backend):
    def sample(logits, uniform):
        chances, tokens = logits.softmax(-1).sort(descending=True)
        return tokens.gather(-1, torch.searchsorted(chances.cumsum(-1), uniform * 0.9))

    compiled = backend.compile(sample, dynamic=True)
    for words in (9000, 70):
        backend.check(sample, 3 * torch.randn(2, words), torch.rand(2, 1), compiled=compiled)


@pytest.mark.parametrize(
    ("pick", "handed"),
    [
        (lambda x: x.median(), ["aten.median.default"]),
        (lambda x: x.kthvalue(9000), ["aten.kthvalue.default"]),
        (lambda x: x.topk(5000), ["aten.topk.default"]),
        (lambda x: x.topk(50), []),
        (lambda x: x.view(-1, 50).median(1), []),
    ],
)
def test_pytorch_picks_from_long_rows_without_sorting_them(cpu, pick, handed):
    compiled, seen = cpu.compile_watched(pick)
    cpu.check(pick, torch.randperm(20_000).float(), compiled=compiled)
    assert [each.op for each in seen.fallbacks] == handed


@pytest.mark.parametrize("dynamic", [False, True])
def test_pytorch_searches_boundaries_of_any_length(cpu, dynamic):
    compiled, seen = cpu.compile_watched(torch.bucketize, dynamic=dynamic)
    cpu.check(torch.bucketize, torch.rand(70), torch.linspace(0, 1, 9), compiled=compiled)
    assert len(seen.fallbacks) == dynamic


def chosen(x, weights, experts):
    return torch.bmm(weights[experts], x[..., None])[..., 0]


def grouped(x, weights, experts):
    in_order, rows = experts.sort(stable=True)
    ends = torch.histc(in_order.float(), bins=4, min=0, max=3).cumsum(0, dtype=torch.int32)
    return torch._grouped_mm(x[rows], weights.mT, ends)


@pytest.mark.parametrize("layer", [chosen, grouped])
def test_experts_are_ours_by_default(backend, layer):
    x, weights = torch.randn(20, 32).bfloat16(), torch.randn(4, 48, 32).bfloat16()
    compiled, seen = backend.compile_watched(layer)
    backend.check(layer, x, weights, torch.randint(4, [20]), compiled=compiled)
    assert seen.fallbacks == []
    assert "M=20 among 4 experts of N=48 K=32" in [kernel.shape for kernel in seen.kernels]


def block(x, weight):
    return F.max_pool2d(F.conv2d(x, weight, padding=1).relu(), 3, 2, 1)


def test_a_dense_convolution_stays_with_pytorch(cpu):
    compiled, seen = cpu.compile_watched(block)
    cpu.check(block, torch.randn(1, 4, 9, 9), torch.randn(5, 4, 3, 3), compiled=compiled)
    assert [each.op for each in seen.fallbacks] == ["aten.convolution.default"]


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_images_of_any_size(backend, memory_format):
    weight, compiled = torch.randn(20, 16, 3, 3), backend.compile(block, dynamic=True)
    for size in ((2, 16, 9, 12), (3, 16, 20, 7)):
        x = torch.randn(size).contiguous(memory_format=memory_format)
        backend.check(block, x, weight, compiled=compiled, close={"atol": 1e-4, "rtol": 1e-4})


def test_training_through_pooling_and_top_k(cpu):
    def loss(x):
        return (F.max_pool2d(x, 2) + F.avg_pool2d(x, 2)).flatten(1).topk(3).values.square().sum()

    x = torch.randn(2, 3, 6, 6, requires_grad=True)
    ours, eagers = (torch.autograd.grad(f(x), x) for f in (cpu.compile(loss, fallback=True), loss))
    torch.testing.assert_close(ours, eagers)
