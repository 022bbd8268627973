"""Other people's layers, unchanged, give their eager results and dequantise inside our products."""

import kernsmith
import pytest
import torch
from accuracy import assert_is_product
from kernsmith.backend import memory
from kernsmith.backend.decompositions import decompositions
from kernsmith.backend.graph import divide_work
from kernsmith.backend.options import Options
from kernsmith.backend.partition import partition
from libraries import LAYERS
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

aten = torch.ops.aten

N, K = 96, 384
QUANTISE_ACTIVATIONS = ("dynamic", "torchao_mx", "bitsandbytes_int8")


def assert_near(got, expected, error=2**-7):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    assert (got.double() - expected).norm() < error * expected.double().norm()


def run_beside_eager(compile_layer, name, rows):
    layer = LAYERS[name](N, K, torch.bfloat16)
    compiled = compile_layer(layer, dynamic=False)
    with torch.no_grad():
        for count in rows:
            x = torch.randn(count, K, dtype=torch.bfloat16)
            expected = layer(x)
            assert_near(compiled(x), expected)
    return compiled


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [x for x in LAYERS if not any(y in x for y in QUANTISE_ACTIVATIONS)]
)
def test_a_weight_only_layer_is_one_kernel(quantisers, compile_layer, name):
    run_beside_eager(compile_layer, name, (1, 19)).assert_one_kernel_a_graph()


@pytest.mark.slow
@pytest.mark.parametrize("name", [x for x in LAYERS if any(y in x for y in QUANTISE_ACTIVATIONS)])
def test_a_layer_that_quantises_activations_writes_no_matrix(
    quantisers, compile_layer, monkeypatch, name
):
    def allocate(*arguments):
        tensor = empty(*arguments)
        sizes.append(tensor.nbytes)
        return tensor

    # The CUDA kernels' workspace comes from PyTorch too.
    sizes, empty = [], memory._empty_strided_cpu
    monkeypatch.setattr(memory, "_empty_strided_cpu", allocate)
    assert run_beside_eager(compile_layer, name, (1, 5)).seen.fallbacks == []
    assert max(sizes) < N * K


@pytest.mark.slow
def test_qlora_keeps_eagers_gradients(quantisers, compile_layer):
    def adapted(x, down, up):
        return frozen(x) + x @ down @ up

    frozen = LAYERS["bitsandbytes_nf4"](N, K, torch.float32)
    inputs = [torch.randn(shape, requires_grad=True) for shape in ((2, 5, K), (K, 4), (4, N))]
    with torch.no_grad():
        inputs[2] /= 1000  # So that the adapter does not drown the frozen layer.
    compiled, upstream, saved = compile_layer(adapted), torch.randn(2, 5, N), []
    expected = torch.autograd.grad(adapted(*inputs), inputs, upstream)
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        result = compiled(*inputs)
    for ours, eagers in zip(torch.autograd.grad(result, inputs, upstream), expected, strict=True):
        assert_near(ours, eagers, 1e-5)
    assert {each.op for each in compiled.seen.fallbacks} <= {"aten.mm.default"}
    assert max(tensor.numel() for tensor in saved) < N * K


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "storage"), [((7, 9), torch.float32), ((3, 100), torch.uint8)])
def test_bitsandbytes_blocks_that_run_across_rows(quantisers, compile_for_cpu, shape, storage):
    from bitsandbytes.functional import quantize_4bit

    packed, state = quantize_4bit(torch.randn(shape), quant_type="nf4", quant_storage=storage)
    arguments = packed, state.absmax, 64, "nf4", shape, torch.float16
    op = torch.ops.bitsandbytes.dequantize_4bit
    compiled = compile_for_cpu(lambda *given: op(*given))
    torch.testing.assert_close(compiled(*arguments), op(*arguments))
    compiled.assert_one_kernel_a_graph()


@pytest.mark.slow
@pytest.mark.parametrize("is_repacked", [False, True])
def test_bitsandbytes_gemv(quantisers, compile_for_cpu, monkeypatch, is_repacked):
    from bitsandbytes import functional

    packed, state = functional.quantize_4bit(torch.randn(N, K), quant_type="nf4")
    weight = functional.dequantize_4bit(packed, state)
    monkeypatch.setattr(functional, "has_avx512bf16", lambda: is_repacked)
    if is_repacked:
        packed, state = functional._convert_weight_packed_for_cpu(packed, state)
    compiled = compile_for_cpu(lambda x: functional.gemv_4bit(x, packed, state=state))
    x = torch.randn(1, K, dtype=torch.bfloat16)
    assert_is_product(compiled(x), x, weight)
    compiled.assert_one_kernel_a_graph()


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [torch.int8, torch.float8_e4m3fn])
def test_quantos_quantised_activations(quantisers, compile_for_cpu, dtype):
    import optimum.quanto  # noqa: F401

    def layer(x, weight, x_scale, scale):
        codes = torch.ops.quanto.quantize_symmetric(x, dtype, None, x_scale)
        return torch.ops.quanto.qbytes_mm(codes, weight, scale)

    weight = torch.randint(-128, 128, (N, K), dtype=torch.int8)
    arguments = torch.randn(2, 3, K), weight, torch.tensor(0.005), torch.rand(N, 1)
    compiled = compile_for_cpu(layer)
    assert_near(compiled(*arguments), layer(*arguments), 1e-5)
    assert compiled.seen.fallbacks == []


@pytest.mark.parametrize("n", [144, *(pytest.param(n, marks=pytest.mark.slow) for n in (16, 128))])
def test_pytorchs_4_bit_product(compile_for_cpu, n):
    codes, affine = torch.randint(16, (n, 96), dtype=torch.int32), torch.randn(3, n, 2)
    arguments = torch.randn(2, 96), aten._convert_weight_to_int4pack_for_cpu(codes, 1), 32, affine
    compiled = compile_for_cpu(lambda *given: aten._weight_int4pack_mm_for_cpu(*given))
    assert_near(compiled(*arguments), aten._weight_int4pack_mm_for_cpu(*arguments), 1e-5)
    compiled.assert_one_kernel_a_graph()


@pytest.mark.slow
def test_pytorchs_8_bit_product(compile_layer):
    weight = torch.randint(-128, 128, (N, K), dtype=torch.int8)
    arguments = torch.randn(2, K), weight, torch.randn(N)
    compiled = compile_layer(lambda *given: torch._weight_int8pack_mm(*given))
    assert_near(compiled(*arguments), torch._weight_int8pack_mm(*arguments), 1e-5)
    compiled.assert_one_kernel_a_graph()


def nf4_on_cuda(x, packed, scale):
    absmax = scale.new_empty(N * K // 64, dtype=torch.float32)
    return torch.ops.bitsandbytes.gemm_4bit(x, packed, (N, K), absmax + 1, 64, "nf4")


def quanto_on_cuda(x, packed, scale):
    codes = torch.ops.quanto.unpack(packed.view(N // 2, K), 4).view(torch.int8)
    return torch.ops.quanto.qbytes_mm(x, codes, scale)


@pytest.mark.slow
@pytest.mark.parametrize("layer", [nf4_on_cuda, quanto_on_cuda])
def test_cuda_tensors_dequantize_inside_our_product(quantisers, db, monkeypatch, layer):
    import bitsandbytes  # noqa: F401
    import optimum.quanto  # noqa: F401

    monkeypatch.setattr("kernsmith.backend.products.device_name", lambda *_: "sim")
    with FakeTensorMode():
        specs = ((1, K), torch.half), ((N * K // 2, 1), torch.uint8), ((N, 1), torch.half)
        inputs = [torch.empty(shape, dtype=dtype, device="cuda:0") for shape, dtype in specs]
        graph = make_fx(torch.func.functionalize(layer), decompositions(), "fake")(*inputs).graph
    roles = divide_work(graph, Options(db=str(db)))
    # Where there is no GPU, a literal is traced on the CPU and then copied.
    assert {each.op for each in roles.fallbacks()} <= {"aten._to_copy.default"}
    (region,) = (x for x in partition(graph, roles).calls if x.device.type == "cuda")
    assert '"op": "mm"' in region.descriptor
    kernsmith.compile(region.descriptor, device="sim", db=db)
