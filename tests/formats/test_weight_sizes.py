"""Which sizes stay symbols when packed weights are arguments."""

import json

import pytest
import torch
import torch.nn.functional as F
from accuracy import assert_is_linear
from formats import FORMATS
from kernsmith.backend import graph


def layer(x, packed, scale):
    codes = torch.stack([packed & 15, packed >> 4], -1).flatten(-2)
    return F.linear(x, ((codes - 7.0) * scale).flatten(1))


def operands(rows, n=24, groups=5):
    packed = torch.randint(256, (n, groups, 16), dtype=torch.uint8)
    return torch.randn(rows, 32 * groups), packed, torch.rand(n, groups, 1)


@pytest.fixture
def shapes(monkeypatch):
    """Of the activations and the codes in each descriptor that is compiled. None varies."""
    seen, build = [], graph.build_regions

    def watched(parts, options):
        (region,) = parts.regions
        inputs = json.loads(region.descriptor)["inputs"]
        x = next(each for each in inputs if len(each["shape"]) == 2)
        packed = next(each for each in inputs if each["dtype"] == "uint8")
        seen.append(
            [size if isinstance(size, int) else None for size in x["shape"] + packed["shape"]]
        )
        return build(parts, options)

    monkeypatch.setattr(graph, "build_regions", watched)
    return seen


def check(compiled, *arguments):
    torch.testing.assert_close(compiled(*arguments), layer(*arguments), rtol=1e-4, atol=1e-3)


def test_only_the_rows_vary(compile_for_cpu, shapes):
    compiled = compile_for_cpu(layer, dynamic=True)
    for rows in (2, 3):
        check(compiled, *operands(rows))
    assert shapes == [[None, 160, 24, 5, 16]]


@pytest.mark.slow
def test_a_size_that_changes_costs_one_more_compile(compile_for_cpu, shapes):
    compiled = compile_for_cpu(layer, dynamic=True)
    for n in range(24, 36):
        check(compiled, *operands(2, n))
    assert shapes == [[None, 160, 24, 5, 16], [None, 160, None, 5, 16]]


@pytest.mark.slow
@pytest.mark.parametrize("dynamic", [None, True])
def test_marked_sizes_stay_dynamic(compile_for_cpu, shapes, dynamic):
    compiled = compile_for_cpu(layer, dynamic=dynamic)
    for n in (24, 25):
        x, *weights = operands(2, n)
        for each in weights:
            torch._dynamo.mark_dynamic(each, 0)
        check(compiled, x, *weights)
    assert shapes == [[None if dynamic else 2, 160, None, 5, 16]]


@pytest.mark.slow
def test_a_k_that_is_marked_in_the_activations_stays_dynamic(compile_for_cpu, shapes):
    compiled = compile_for_cpu(layer, dynamic=True)
    for groups in (5, 7):
        x, *weights = operands(2, groups=groups)
        torch._dynamo.mark_dynamic(x, 1)
        check(compiled, x, *weights)
    assert [shape[:4] for shape in shapes] == [[None, None, 24, None]]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Q4_K", "GPTQ4", "HQQ2"])
def test_a_dequantizers_integers_and_k_are_fixed_too(compile_for_cpu, monkeypatch, name):
    descriptors, build = [], graph.build_regions

    def watched(parts, options):
        descriptors.extend(json.loads(region.descriptor) for region in parts.regions)
        return build(parts, options)

    monkeypatch.setattr(graph, "build_regions", watched)
    stored = FORMATS[name].make(40, 768)
    weight = FORMATS[name].dequantize(*stored).reshape(40, 768)
    compiled = compile_for_cpu(FORMATS[name].linear, dynamic=True)
    assert_is_linear(compiled, stored, weight, torch.bfloat16, rows=(7, 9))
    assert [(len(x["dims"]), len(x["inputs"])) for x in descriptors] == [(1, 1 + len(stored))]


@pytest.mark.slow
def test_training(compile_for_cpu):
    compiled = compile_for_cpu(layer, dynamic=True)
    for rows in (2, 3):
        x, *weights = operands(rows)
        x.requires_grad_()
        ours, eagers = (torch.autograd.grad(f(x, *weights).sum(), x) for f in (compiled, layer))
        torch.testing.assert_close(ours, eagers, rtol=1e-4, atol=1e-3)
    assert (compiled.graphs, len(compiled.seen.kernels)) == (1, 2)
