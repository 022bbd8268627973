"""The race with PyTorch's library times a product as a model will run it."""

import kernsmith
import pytest
import torch
import torch.nn.functional as F
from kernsmith.backend import products, race


def layer(x, packed, table, scales, groups):
    codes = torch.stack([packed & 15, packed >> 4], -1).flatten(-2)
    return F.linear(x.i0(), table[codes.long()] * scales[:, groups])


def operands():
    packed = torch.randint(256, (24, 32), dtype=torch.uint8)
    return torch.randn(2, 64), packed, torch.randn(16), torch.rand(24, 4), torch.arange(64) // 16


@pytest.fixture
def untuned(monkeypatch):
    monkeypatch.setattr(race, "tune_region", lambda *_: True)
    monkeypatch.setattr("kernsmith.backend.graph.tune_regions", lambda *_: None)


@pytest.fixture
def events(monkeypatch, untuned):
    """The inputs of each call of either side, and None where the caches are emptied."""
    seen, link, total = [], race.link, torch.Tensor.sum

    def watched(*parts):
        side = link(*parts)
        forward = side.forward
        side.forward = lambda inputs: (seen.append(list(inputs)), forward(inputs))
        return side

    def summed(tensor, *rest):
        seen.extend([None] * (tensor.nbytes > 2**20))
        return total(tensor, *rest)

    monkeypatch.setattr(race, "link", watched)
    monkeypatch.setattr(race, "_ROUNDS", 2)
    monkeypatch.setattr(race, "_SHORTEST_SAMPLE", 1000)
    monkeypatch.setattr(torch.Tensor, "sum", summed)
    return seen


def test_weights_are_random_and_come_from_memory(cpu, events, tmp_path):
    cpu.explain(layer, *operands(), fallback=True, tune="now", db=tmp_path / "db")
    assert events[0] is None
    last_sample = events[len(events) - events[::-1].index(None) :]
    assert len(last_sample) > 1

    def of(dtype, shape):
        return [x for call in last_sample for x in call if (x.dtype, x.shape) == (dtype, shape)]

    packed, groups = of(torch.uint8, (24, 32)), of(torch.int64, (64,))
    assert len({x.data_ptr() for x in packed}) == len(last_sample)
    assert len(packed[0].unique()) > 200
    assert groups[0].unique().tolist() == [0, 1, 2, 3]
    assert len({x.data_ptr() for x in of(torch.float32, (2, 64))}) == 1


def test_an_index_that_is_worked_out_stays_in_range(cpu, events, tmp_path):
    def function(x, table, codes):
        return F.linear(x, table[codes * 2 + 1])

    arguments = torch.randn(2, 8), torch.randn(6), torch.randint(3, (5, 8))
    cpu.explain(function, *arguments, fallback=True, tune="now", db=tmp_path / "db")
    assert events.count(None) == 8


@pytest.mark.parametrize(
    "neighbour",
    [
        lambda x: F.rms_norm(x, x.shape[-1:]),
        lambda x: F.layer_norm(x, x.shape[-1:]),
        lambda x: x / torch.sum(x, -1, keepdim=True),
        lambda x: x - x.amax((0, 1)),
        lambda x: x * x.argmax(),
        lambda x: x[None].squeeze((0,)).flip(-1),
    ],
    ids=["rms_norm", "layer_norm", "sum", "amax", "argmax", "squeeze"],
)
def test_a_product_is_raced_beside_ops_over_any_axes(cpu, events, tmp_path, neighbour):
    def function(x, weight):
        return neighbour(F.linear(neighbour(x), weight))

    arguments = torch.randn(1, 64), torch.randn(24, 64)
    cpu.explain(function, *arguments, fallback=True, tune="now", db=tmp_path / "db")
    assert events.count(None) == 8


def test_a_verdict_under_other_rules_does_not_bind(cpu, monkeypatch, tmp_path, untuned):
    for rules, our_seconds, ours in (("old", 0.5, True), ("new", 2.0, False)):
        monkeypatch.setattr(products, "RULES", rules)
        monkeypatch.setattr(products, "race", lambda *_, t=our_seconds: [[t] * 15, [1.0] * 15])
        options = {"fallback": True, "tune": "now", "db": tmp_path / "db"}
        seen = cpu.explain(torch.mm, torch.randn(9, 8), torch.randn(8, 9), **options)
        assert (seen.fallbacks == []) == ours


def test_a_kernel_that_could_not_be_tuned_gets_no_verdict(cpu, monkeypatch, tmp_path):
    monkeypatch.setattr(kernsmith, "tune", lambda *_, **__: [kernsmith.TunedKernel(error="full")])
    options = {"fallback": True, "tune": "now", "db": tmp_path / "db"}
    with pytest.warns(RuntimeWarning, match="cannot tune now.*full"):
        seen = cpu.explain(torch.mm, torch.randn(9, 8), torch.randn(8, 9), **options)
    assert "not known to be faster" in seen.fallbacks[0].reason
