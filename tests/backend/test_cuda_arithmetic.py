"""Where CUDA's eager kernels differ from the CPU's, CUDA tensors get CUDA's answers."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from kernsmith.backend import regions
from kernsmith.backend.decompositions import decompositions
from kernsmith.backend.graph import compile_aten_graph
from kernsmith.backend.options import Options
from numpy import float16, float32
from numpy.testing import assert_array_equal
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

RANDOM = np.random.default_rng(0)


@pytest.fixture
def as_on_cuda(db, monkeypatch):
    """Traces on fake CUDA tensors, and runs the kernels on the simulator."""
    memory = regions.Memory(torch.device("cpu"))
    monkeypatch.setattr(regions, "Memory", lambda *_, **__: memory)
    monkeypatch.setattr(regions, "device_name", lambda *_: "sim")

    def run(function, *arrays):
        tensors = [torch.from_numpy(array) for array in arrays]
        with FakeTensorMode():
            fakes = [torch.empty(x.shape, dtype=x.dtype, device="cuda:0") for x in tensors]
            module = make_fx(function, decompositions(), "fake")(*fakes)
        options = Options(tune="frozen", fallback=False, db=str(db))
        return [x.numpy() for x in compile_aten_graph(module, options, None).host.forward(tensors)]

    return run


def assert_all_equal(got, expected):
    for number, (ours, right) in enumerate(zip(got, expected, strict=True)):
        assert_array_equal(ours, right, strict=True, err_msg=f"result {number}")


def test_a_number_beside_halves_stays_in_float32(as_on_cuda):
    def function(x, y):
        scaled = torch.add(x, y, alpha=0.1), torch.rsub(x, y, alpha=1e-9)
        return x - 70000, 70000 - x, x + 0.1, x * 1.001, *scaled

    x, y = RANDOM.normal(size=(2, 500)).astype(float16)
    x[0] = 60000
    with np.errstate(over="ignore"):
        wide, tenth = x.astype(float32), float32(0.1)
        fused = wide + y.astype(float) * tenth, y - wide.astype(float) * float32(1e-9)
        exact = wide - 70000, 70000 - wide, wide + tenth, wide * float32(1.001), *fused
        expected = [each.astype(float32).astype(float16) for each in exact]
    assert expected[0][0] == -10000
    assert_all_equal(as_on_cuda(function, x, y), expected)


def test_a_0_dim_tensor_on_the_gpu_is_rounded_to_the_halves_beside_it(as_on_cuda):
    x, scale = RANDOM.normal(size=500).astype(float16), np.array(1.0004, float32)
    assert_all_equal(as_on_cuda(lambda x, s: (x * s, x / s), x, scale), [x, x])


def test_dividing_by_a_number_multiplies_by_its_reciprocal(as_on_cuda):
    def function(x, counts):
        return x / 127, x / 0.3, counts / 41, torch.div(counts.float(), 41, rounding_mode="trunc")

    x, counts = RANDOM.normal(size=500).astype(float32), np.arange(500)
    shares = counts.astype(float32) * float32(1 / 41)
    expected = x * float32(1 / 127), x * float32(1 / 0.3), shares, np.trunc(shares)
    assert (expected[0] != x / float32(127)).any()
    assert expected[3][41] == 0
    assert_all_equal(as_on_cuda(function, x, counts), expected)


def test_floats_are_floor_divided_as_in_python(as_on_cuda):
    x = np.array([-7.5, -0.0, 0.0, 0.25, -0.25, 1.0, 6.0, 7.5, 100.0], float32)
    divisors = 0.1, -3, 0
    got = as_on_cuda(lambda x: [x // divisor for divisor in divisors], x)
    with np.errstate(all="ignore"):
        expected = [x // float32(divisor) for divisor in divisors]
    assert_all_equal(got, expected)
    assert_all_equal(np.signbit(got[:2]), np.signbit(expected[:2]))


def test_products_and_sums_round_as_cudas_do(as_on_cuda):
    def function(x, a, b, half):
        return torch.addcmul(x, a, b), torch.addcdiv(x, a, b, value=3), half**3

    x, a, b = RANDOM.normal(size=(3, 500)).astype(float32)
    half, wide = x.astype(float16), x.astype(float)
    fused = wide + a.astype(float) * b, wide + 3 * (a / b).astype(float)
    expected = *(each.astype(float32) for each in fused), half * half * half
    assert_all_equal(as_on_cuda(function, x, a, b, half), expected)


def test_dividing_an_integer_by_zero_is_no_error(as_on_cuda):
    def function(n, d):
        results = n // d, n % d, n.fmod(d), n.div(d, rounding_mode="trunc"), n // 0
        return [torch.where(d != 0, result, 0) for result in results[:-1]] + [results[-1]]

    n, d = np.array([7, -7, 7, 0, -9], np.int32), np.array([2, 2, 0, 0, -4], np.int32)
    with np.errstate(all="ignore"):
        expected = n // d, n % d, np.fmod(n, d), np.array([3, -3, 0, 0, 2], np.int32), n * 0
    assert_all_equal(as_on_cuda(function, n, d), expected)


# On a real GPU, bit for bit. `n` is a number in each form that one may take.

WITH_NUMBERS = """
    x + n; n + x; x - n; n - x; x * n; n * x; x / n; n / x; x // n; x % n; x.fmod(n)
    x.div(n, rounding_mode="trunc"); x < n; x == n; x >= n; x.copysign(n); torch.add(x, n, alpha=3)
"""
WITH_LITERALS = """
    x.clamp(max=n); torch.add(x, y, alpha=n); torch.sub(x, y, alpha=n); torch.rsub(x, y, alpha=n)
    x.addcmul(y, y, value=n); x.addcdiv(y, x, value=n); x.lerp(y, n); F.leaky_relu(x, n)
    F.threshold(x, n, 2); F.hardshrink(x, n); F.softshrink(x, n); F.hardtanh(x, -n, n)
"""
WITH_TENSORS = """
    x + y; x * y; x / y; x // y; x % y; x.div(y, rounding_mode="trunc"); x.addcmul(y, y); x ** 2
    x ** 3; x ** -1; x ** -2; x.abs() ** 0.5; x.lerp(y, x); x.reciprocal(); x.round(decimals=1)
    F.hardswish(x); F.hardsigmoid(x); x.deg2rad(); x.frac()
    (x * 99).to(torch.float8_e4m3fn).float()
"""
DTYPES = ["float16", "bfloat16", "float32"]


def differences(gpu, listing, dtype, numbers, **options):
    """How many values of each expression are not eager's, with one of them."""
    texts = [text.strip() for line in listing.strip().splitlines() for text in line.split(";")]
    function = eval(f"lambda x, y, n: ({', '.join(texts)})", {"torch": torch, "F": F})
    x, y = (torch.randn(2, 4096) * torch.logspace(-2, 3, 4096)).to(getattr(torch, dtype)).unbind()
    x[:4] = torch.tensor([60000, 0.3, 127, 0])
    compiled, found = gpu.compile(function, **options), {}
    for n in numbers:
        for text, ours, eagers in zip(texts, compiled(x, y, n), function(x, y, n), strict=True):
            wrong = (ours != eagers) & ~(ours.isnan() & eagers.isnan())
            if wrong.any():
                first = [each[wrong][0].item() for each in (x, y, ours, eagers)]
                found[f"{text} at n = {n}"] = f"{wrong.sum()} values; x, y, ours, eager's: {first}"
    return "\n".join(f"{case}: {what}" for case, what in found.items())


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("form", ["literal", "symbol", "on the host", "on the gpu"])
def test_numbers_give_eagers_bits(gpu, dtype, form):
    numbers = [0.3, 127, 70000]
    if form.startswith("on"):
        device = "cpu" if "host" in form else None
        numbers = [torch.tensor(float(n), device=device) for n in numbers]
    listing = WITH_NUMBERS.replace("x.copysign(n);", "") if "host" in form else WITH_NUMBERS
    found = differences(gpu, listing, dtype, numbers, dynamic=form == "symbol")
    assert not found, found


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("listing", [WITH_LITERALS, WITH_TENSORS], ids=["literals", "tensors"])
def test_other_arithmetic_gives_eagers_bits(gpu, dtype, listing):
    found = differences(gpu, listing, dtype, [0.3])
    assert not found, found


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.uint8, torch.int32, torch.int64], ids=str)
def test_a_guarded_integer_division_is_eagers(gpu, dtype):
    def function(n, d):
        return [torch.where(d != 0, result, 0) for result in (n // d, n % d, n.fmod(d))]

    gpu.check(function, *torch.randint(-3, 4, (2, 999)).to(dtype).unbind())
