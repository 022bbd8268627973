"""CUDA tensors trace to other ops than CPU ones do. Fake tensors show them without a GPU."""

import kernsmith
import pytest
import torch
import torch.nn.functional as F
from kernsmith.backend.decompositions import decompositions
from kernsmith.backend.partition import partition
from kernsmith.backend.roles import assign_roles
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

aten = torch.ops.aten


@pytest.fixture
def plan(db):
    def plan_function(function, *specs):
        """The ops that PyTorch would run. Every region is compiled for the simulator."""
        with FakeTensorMode():
            inputs = [torch.empty(shape, dtype=dtype, device=on) for shape, dtype, on in specs]
            trace = make_fx(torch.func.functionalize(function), decompositions(), "fake")
            graph = trace(*inputs).graph
        roles = assign_roles(graph, prefer_libraries=True)
        parts = partition(graph, roles)
        for region in parts.regions:
            assert region.device == torch.device("cuda:0")
            kernsmith.compile(region.descriptor, device="sim", db=db)
        return [fallback.op.split(".")[1] for fallback in roles.fallbacks], parts

    return plan_function


def half(*shape):
    return shape, torch.float16, "cuda:0"


@pytest.mark.parametrize("kernel", ["flash", "efficient", "cudnn"])
def test_attention_stays_whole(plan, kernel):
    name = f"_scaled_dot_product_{kernel}_attention"
    rest = () if kernel == "flash" else (None, False)

    def attend(q, k, v):
        return getattr(aten, name)(q * 2, k, v, *rest)[0].transpose(1, 2).relu()

    handed, parts = plan(attend, *[half(1, 2, 16, 64)] * 3)
    assert (handed, len(parts.calls)) == ([name], 2)


def test_only_dropouts_random_part_is_handed_over(plan):
    def function(x):
        dropped, mask = aten.native_dropout(x.sigmoid(), 0.1, True)
        return aten.native_dropout_backward(dropped, mask, 1.1)

    assert plan(function, half(8, 32))[0] == ["native_dropout"]


def test_cudas_own_norms_are_generated(plan):
    def function(x, weight, statistic):
        _, mean, scale = aten.native_layer_norm(x, [8], weight, weight, 1e-5)
        assert mean.dtype == torch.float32
        rms = aten._fused_rms_norm(x, [8], weight, 1e-5)
        batch = aten.cudnn_batch_norm(x, *[statistic] * 4, False, 0.1, 1e-5)[0]
        return mean, scale, rms, batch, aten._softmax(x, -1, True)

    assert plan(function, half(2, 4, 3, 8), half(8), ((4,), torch.float32, "cuda:0"))[0] == []


def test_a_number_on_the_host_reaches_the_gpu_by_a_fill(plan):
    handed, parts = plan(lambda x, n: x * (n + 1).float(), half(9), ((), torch.float64, "cpu"))
    fills = parts.host.find_nodes(op="call_function", target=torch.scalar_tensor)
    assert (handed, [fill.kwargs["device"].type for fill in fills]) == ([], ["cuda"])


def test_a_number_on_the_host_is_read_before_its_update():
    def step(x, counters):
        scaled = x * aten.select(counters, 0, 0)
        return aten.copy_(counters, counters + 1), scaled

    with FakeTensorMode():
        inputs = torch.empty(9, device="cuda"), torch.empty(2)
        graph = make_fx(step, tracing_mode="fake")(*inputs).graph
    parts = partition(graph, assign_roles(graph, prefer_libraries=True))
    updates = ['"copy_"' in region.descriptor for region in parts.calls]
    assert updates.index(True) > [region.device.type for region in parts.calls].index("cuda")


@pytest.mark.parametrize("deterministic", [False, True])
def test_atomics_give_way_to_deterministic_algorithms(plan, monkeypatch, deterministic):
    monkeypatch.setattr(torch, "are_deterministic_algorithms_enabled", lambda: deterministic)
    specs = half(9), ((9,), torch.int64, "cuda:0")
    handed, _ = plan(lambda x, index: x.scatter_add(0, index, x), *specs)
    assert handed == ["scatter_add"] * deterministic


def test_a_result_that_is_picked_late_is_computed_once():
    def function(x):
        variance, mean = aten.var_mean(x * 2, [1])
        return variance.sort()[0] + mean

    with FakeTensorMode():
        graph = make_fx(function, tracing_mode="fake")(torch.empty(4, 9)).graph
    *_, mean, _, _, _, total, _ = graph.nodes
    total.prepend(mean)  # As in a backward graph.
    first, second = partition(graph, assign_roles(graph, prefer_libraries=True)).calls
    assert "var_mean" in first.descriptor
    assert "var_mean" not in second.descriptor


def test_a_copy_between_devices_is_handed_over(plan):
    assert plan(lambda x: F.relu(x).cpu(), half(9))[0] == ["_to_copy"]
