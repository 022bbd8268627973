"""`torch._scaled_mm` and `torch._int_mm` are our products, and on CUDA use 8-bit tensor cores."""

import pytest
import torch
import torch.nn.functional as F

M, N, K = 40, 144, 384
E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2
slow = pytest.mark.slow


def codes(lines, dtype=E4M3):
    """Whole numbers, whose sums even float8 tensor cores keep exactly."""
    return torch.randint(-4, 5, (lines, K)).to(dtype)


def check(backend, function, expected, *arguments):
    torch.testing.assert_close(backend.compile(function)(*arguments), expected)
    (kernel,) = backend.explain(function, *arguments).kernels
    assert kernel.schedule == ("gemm" if backend.device == "cpu" else "byte_gemm")


def in_float64(values, scales, lines, depth):
    rows, columns = (torch.arange(size) for size in values.shape)
    return values.double() * scales.double()[rows[:, None] // lines, columns // depth]


@pytest.mark.parametrize(
    ("lines_a", "lines_b", "depth"),
    [
        pytest.param(M, N, K, id="tensor", marks=slow),
        pytest.param(1, 1, K, id="row"),
        pytest.param(1, 128, 128, id="1x128_by_128x128"),
        pytest.param(1, 1, 128, id="1x128_by_1x128", marks=slow),
        pytest.param(128, 1, 128, id="128x128_by_1x128", marks=slow),
    ],
)
def test_scaled_mm(backend, lines_a, lines_b, depth):
    a, b, bias = codes(M), codes(N, E5M2), torch.randn(N).bfloat16()
    scale_a, scale_b = (
        torch.randint(1, 9, (-(-count // lines), K // depth)) / 8
        for count, lines in ((M, lines_a), (N, lines_b))
    )
    total = in_float64(a, scale_a, lines_a, depth) @ in_float64(b, scale_b, lines_b, depth).T

    def layer(a, b, scale_a, scale_b, bias):
        return torch._scaled_mm(a, b.T, scale_a, scale_b.T, bias, out_dtype=torch.bfloat16)

    check(backend, layer, (total + bias).bfloat16(), a, b, scale_a, scale_b, bias)


@slow
def test_scaled_mm_with_mx_scales(backend):
    to_blocked = pytest.importorskip("torch.testing._internal.common_quantized").to_blocked
    a, b = codes(M), codes(N)
    scale_a, scale_b = (2.0 ** torch.randint(-2, 3, (count, K // 32)) for count in (M, N))
    total = in_float64(a, scale_a, 1, 32) @ in_float64(b, scale_b, 1, 32).T
    scales = (to_blocked(each.to(torch.float8_e8m0fnu)) for each in (scale_a, scale_b))

    def layer(a, b, scale_a, scale_b):
        return torch._scaled_mm(a, b.T, scale_a, scale_b, out_dtype=torch.float32)

    check(backend, layer, total.float(), a, b, *scales)


@slow
@pytest.mark.skipif(not hasattr(F, "scaled_mm"), reason="this PyTorch lacks it")
def test_scaled_mm_by_recipe(backend):
    a, b = codes(M), codes(N)
    scale_a, scale_b = (torch.randint(1, 9, shape) / 8 for shape in ((M, 1), (1, N)))

    def layer(a, b, scale_a, scale_b):
        return F.scaled_mm(a, b.T, scale_a, F.ScalingType.RowWise, scale_b, F.ScalingType.RowWise)

    expected = (a.double() @ b.double().T * scale_a * scale_b).bfloat16()
    check(backend, layer, expected, a, b, scale_a, scale_b)


@slow
def test_scaled_mm_of_activations_that_are_quantised_on_the_way(backend):
    def layer(x, b, scale_b):
        scale_a = x.abs().amax() / 448
        a = (x / scale_a).to(E4M3)
        return torch._scaled_mm(a, b.T, scale_a, scale_b, out_dtype=torch.float32)

    arguments = torch.randn(M, K), codes(N), torch.tensor(0.5)
    got = backend.compile(layer)(*arguments)
    torch.testing.assert_close(got, layer(*arguments), rtol=1e-3, atol=2e-2)
    if backend.device != "cpu":
        assert backend.explain(layer, *arguments).kernels[-1].schedule == "byte_gemm"


def test_int_mm(backend):
    a, b = (torch.randint(-128, 128, shape, dtype=torch.int8) for shape in ((M, K), (K, N)))
    expected = (a.double() @ b.double()).int()
    check(backend, lambda a, b: torch._int_mm(a, b), expected, a, b)
