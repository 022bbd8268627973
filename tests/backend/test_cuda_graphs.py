"""CUDA tensors trace to other ops than CPU ones do. Fake tensors show them without a GPU."""

import kernsmith
import pytest
import torch
import torch.nn.functional as F
from kernsmith.backend.decompositions import decompositions
from kernsmith.backend.graph import divide_work
from kernsmith.backend.options import Options
from kernsmith.backend.partition import partition
from kernsmith.backend.roles import assign_roles
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

aten = torch.ops.aten


@pytest.fixture
def plan(db, monkeypatch):
    monkeypatch.setattr("kernsmith.backend.products.device_name", lambda *_: "sim")

    def plan_function(function, *specs, fallback=True):
        """The ops that PyTorch would run. Every region is compiled for the simulator."""
        with FakeTensorMode():
            inputs = [torch.empty(shape, dtype=dtype, device=on) for shape, dtype, on in specs]
            trace = make_fx(
                torch.func.functionalize(function), decompositions(fallback=fallback), "fake"
            )
            graph = trace(*inputs).graph
        roles = divide_work(graph, Options(fallback=fallback, db=str(db)))
        parts = partition(graph, roles)
        for region in parts.regions:
            assert region.device == torch.device("cuda:0")
            kernsmith.compile(region.descriptor, device="sim", db=db)
        return [fallback.op.split(".")[1] for fallback in roles.fallbacks()], parts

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
    handed, parts = plan(attend, *[half(1, 2, 16, 64)] * 3, fallback=False)
    assert (handed, len(parts.calls)) == ([], 1)


def test_scaled_products_stay_with_cublas_unless_nothing_may(plan):
    def layer(a, b, scale):
        return torch._scaled_mm(a, b.T, scale, scale, out_dtype=torch.bfloat16).relu()

    specs = *[((32, 64), torch.float8_e4m3fn, "cuda:0")] * 2, ((), torch.float32, "cuda:0")
    assert plan(layer, *specs)[0] == ["_scaled_mm"]
    assert plan(layer, *specs, fallback=False)[0] == []


def test_flash_attentions_own_causal_mask_is_left_to_it(plan):
    def attend(q, k):
        return aten._scaled_dot_product_flash_attention(q, k, k, 0.0, True)[0]

    with pytest.raises(NotImplementedError, match="aligned with the last key"):
        plan(attend, half(1, 2, 4, 64), half(1, 2, 16, 64), fallback=False)


@pytest.mark.parametrize("kernel", ["efficient", "cudnn"])
def test_the_gradients_of_cudas_attention_are_eagers(kernel):
    op = getattr(aten, f"_scaled_dot_product_{kernel}_attention_backward").default
    shapes = [(2, 3, 5, 8), (2, 3, 7, 8), (2, 3, 7, 8), (2, 3, 5, 7)]
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    result = F.scaled_dot_product_attention(*inputs, scale=0.3)
    upstream = torch.randn_like(result)
    given = {"attn_bias": inputs[3], "dropout_p": 0.0, "is_causal": False}
    arguments = [given.get(each.name) for each in op._schema.arguments[4:-1]]
    ours = decompositions(fallback=False)[op](upstream, *inputs[:3], *arguments, scale=0.3)
    torch.testing.assert_close(ours, torch.autograd.grad(result, inputs[: len(ours)], upstream))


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
    parts = partition(graph, assign_roles(graph))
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
        return variance.mode()[0] + mean

    with FakeTensorMode():
        graph = make_fx(function, tracing_mode="fake")(torch.empty(4, 9)).graph
    *_, mean, _, _, _, total, _ = graph.nodes
    total.prepend(mean)  # As in a backward graph.
    first, second = partition(graph, assign_roles(graph)).calls
    assert "var_mean" in first.descriptor
    assert "var_mean" not in second.descriptor


def test_a_copy_between_devices_is_handed_over(plan):
    assert plan(lambda x: F.relu(x).cpu(), half(9))[0] == ["_to_copy"]
