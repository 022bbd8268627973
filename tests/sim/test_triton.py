"""Triton's kernels give NumPy's results, with every check on."""

import numpy as np
import pytest
from sim_driver import SimulatorError
from triton_kernel import Kernel, expected_softmax, normal

triton = pytest.importorskip("triton")
torch = pytest.importorskip("torch")
tl = triton.language
pytestmark = pytest.mark.slow


@triton.jit
def softmax(x_ptr, y_ptr, n, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    offsets = tl.program_id(0) * n + columns
    x = tl.load(x_ptr + offsets, mask=columns < n, other=-float("inf"))
    e = tl.exp(x - tl.max(x, 0))
    tl.store(y_ptr + offsets, e / tl.sum(e, 0), mask=columns < n)


@triton.jit
def layer_norm(x_ptr, w_ptr, b_ptr, y_ptr, n, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    inside = columns < n
    offsets = tl.program_id(0) * n + columns
    x = tl.load(x_ptr + offsets, mask=inside, other=0).to(tl.float32)
    centred = tl.where(inside, x - tl.sum(x, 0) / n, 0)
    scale = tl.rsqrt(tl.sum(centred * centred, 0) / n + 1e-5)
    y = centred * scale * tl.load(w_ptr + columns, inside) + tl.load(b_ptr + columns, inside)
    tl.store(y_ptr + offsets, y.to(tl.float16), mask=inside)


@triton.jit
def matmul(a_ptr, b_ptr, c_ptr, n, k, TILE: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    total = tl.zeros((TILE, TILE), c_ptr.dtype.element_ty)
    for start in range(0, k, DEPTH):
        inner = start + tl.arange(0, DEPTH)
        a = tl.load(a_ptr + rows[:, None] * k + inner[None, :], inner[None, :] < k, other=0.0)
        b = tl.load(b_ptr + inner[:, None] * n + columns[None, :], inner[:, None] < k, other=0.0)
        total = tl.dot(a, b, total, out_dtype=c_ptr.dtype.element_ty)
    tl.store(c_ptr + rows[:, None] * n + columns[None, :], total)


@triton.jit
def causal_attention(q_ptr, k_ptr, v_ptr, out_ptr, scale, TILE: tl.constexpr, DIM: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    features = tl.arange(0, DIM)
    q = tl.load(q_ptr + rows[:, None] * DIM + features[None, :])
    peak = tl.full((TILE,), -float("inf"), tl.float32)
    mass = tl.zeros((TILE,), tl.float32)
    total = tl.zeros((TILE, DIM), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * TILE, TILE):
        keys = start + tl.arange(0, TILE)
        k = tl.load(k_ptr + keys[None, :] * DIM + features[:, None])
        v = tl.load(v_ptr + keys[:, None] * DIM + features[None, :])
        scores = tl.where(rows[:, None] >= keys[None, :], tl.dot(q, k) * scale, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp(scores - new_peak[:, None])
        decay = tl.exp(peak - new_peak)
        mass = mass * decay + tl.sum(weights, 1)
        total = total * decay[:, None] + tl.dot(weights.to(tl.float16), v)
        peak = new_peak
    tl.store(out_ptr + rows[:, None] * DIM + features[None, :], total / mass[:, None])


@triton.jit
def transposed_sums(x_ptr, sums_ptr, scan_ptr, TILE: tl.constexpr):
    lanes = tl.arange(0, TILE)
    offsets = tl.program_id(0) * TILE * TILE + lanes[:, None] * TILE + lanes[None, :]
    x = tl.load(x_ptr + offsets)
    tl.atomic_add(sums_ptr + lanes, tl.sum(x, 0))
    tl.store(scan_ptr + offsets, tl.trans(tl.cumsum(x, 1)))


@triton.jit
def sum_under_a_lock(x_ptr, total_ptr, lock_ptr, TILE: tl.constexpr, ORDER: tl.constexpr):
    lanes = tl.arange(0, TILE)
    x = tl.load(x_ptr + tl.program_id(0) * TILE + lanes)
    while tl.atomic_cas(lock_ptr, 0, 1, sem=ORDER) == 1:
        pass
    tl.store(total_ptr + lanes, tl.load(total_ptr + lanes) + x)
    tl.debug_barrier()
    tl.atomic_xchg(lock_ptr, 0, sem=ORDER)


@pytest.mark.parametrize("sm", [75, 80, 89])
def test_softmax(build_dir, sm):
    x = 10 * normal(5, 781)
    y = np.zeros_like(x)
    Kernel(build_dir, softmax, "*fp32! *fp32! i32", sm, BLOCK=1024)(5, x, y, np.int32(781))
    np.testing.assert_allclose(y, expected_softmax(x.astype(np.float64)), rtol=2e-5, atol=1e-30)


def test_layer_norm(build_dir):
    x, w, b = normal(3, 2000, dtype=np.float16), normal(2000), normal(1, 2000)
    y = np.zeros_like(x)
    kernel = Kernel(build_dir, layer_norm, "*fp16! *fp32! *fp32! *fp16! i32!", BLOCK=2048)
    kernel(3, x, w, b, y, np.int32(2000))
    exact = x.astype(np.float64)
    exact = (exact - exact.mean(1, keepdims=True)) / np.sqrt(exact.var(1, keepdims=True) + 1e-5)
    np.testing.assert_allclose(y, exact * w + b, rtol=1e-3, atol=1e-5)


def run_matmul(kernel, dtype, result_dtype):
    """Multiplies small integers, which every type holds exactly. The last tile of k is partial."""
    m, n, k = 128, 192, 144
    generator = np.random.default_rng(0)
    a, b = generator.integers(-4, 5, (m, k)), generator.integers(-4, 5, (k, n))
    raw = [torch.tensor(x).to(dtype).view(torch.uint8).numpy() for x in (a, b)]
    c = np.zeros((m, n), result_dtype)
    kernel((m // 64, n // 64), *raw, c, np.int32(n), np.int32(k))
    np.testing.assert_array_equal(c, a @ b)


def matmul_kernel(build_dir, factor="fp16", result="fp32", sm=80):
    types = f"*{factor}! *{factor}! *{result}! i32! i32!"
    return Kernel(build_dir, matmul, types, sm, TILE=64, DEPTH=32)


@pytest.mark.parametrize(
    ("sm", "factor", "dtype", "result", "result_dtype", "instruction"),
    [
        (80, "fp16", torch.float16, "fp32", np.float32, ".f32.f16.f16.f32"),
        (80, "fp16", torch.float16, "fp16", np.float16, ".f16.f16.f16.f16"),
        (86, "bf16", torch.bfloat16, "fp32", np.float32, ".bf16.bf16"),
        (80, "fp32", torch.float32, "fp32", np.float32, ".tf32.tf32"),
        (80, "i8", torch.int8, "i32", np.int32, ".s8.s8"),
        (89, "fp8e4nv", torch.float8_e4m3fn, "fp32", np.float32, ".e4m3.e4m3"),
        (89, "fp8e5", torch.float8_e5m2, "fp32", np.float32, ".e5m2.e5m2"),
        (90, "fp16", torch.float16, "fp32", np.float32, "m64n64k16.f32.f16.f16"),
        (90, "fp16", torch.float16, "fp16", np.float16, "m64n64k16.f16.f16.f16"),
        (90, "bf16", torch.bfloat16, "fp32", np.float32, "m64n64k16.f32.bf16.bf16"),
        (90, "fp32", torch.float32, "fp32", np.float32, "m64n64k8.f32.tf32.tf32"),
        (90, "i8", torch.int8, "i32", np.int32, "m64n64k32.s32.s8.s8"),
        (90, "fp8e4nv", torch.float8_e4m3fn, "fp32", np.float32, "m64n64k32.f32.e4m3.e4m3"),
        (90, "fp8e5", torch.float8_e5m2, "fp32", np.float32, "m64n64k32.f32.e5m2.e5m2"),
    ],
)
def test_matmul(build_dir, sm, factor, dtype, result, result_dtype, instruction):
    kernel = matmul_kernel(build_dir, factor, result, sm)
    assert instruction in kernel.ptx
    assert "cp.async" in kernel.ptx
    run_matmul(kernel, dtype, result_dtype)


@pytest.mark.parametrize(
    ("sm", "dropped", "report"),
    [
        (80, "cp.async.wait_group", "unfinished cp.async"),
        (80, "bar.sync", "race|unfinished cp.async"),
        (90, "cp.async.wait_group", "unfinished cp.async"),
        (90, "fence.proxy.async", "missing fence.proxy.async"),
        (90, "wgmma.fence", "missing wgmma.fence"),
        (90, "wgmma.commit_group", "missing wait|unfinished wgmma"),
        (90, "wgmma.wait_group.sync.aligned 1", "missing wait"),
        (90, "wgmma.wait_group.sync.aligned 0", "unfinished wgmma|missing wait"),
    ],
)
def test_a_fault_planted_in_matmul_is_caught(build_dir, sm, dropped, report):
    kernel = matmul_kernel(build_dir, sm=sm)
    kernel.drop(dropped)
    with pytest.raises(SimulatorError, match=report):
        run_matmul(kernel, torch.float16, np.float32)


@pytest.mark.parametrize(("sm", "instruction"), [(80, "ldmatrix"), (90, "wgmma")])
def test_attention(build_dir, sm, instruction):
    length, dim = 192, 64
    q, k, v = normal(3, length, dim, dtype=np.float16)
    out = np.zeros((length, dim), np.float32)
    kernel = Kernel(
        build_dir, causal_attention, "*fp16! *fp16! *fp16! *fp32! fp32", sm, TILE=64, DIM=dim
    )
    assert instruction in kernel.ptx
    kernel(length // 64, q, k, v, out, np.float32(dim**-0.5))
    scores = q.astype(np.float64) @ k.T * dim**-0.5
    weights = expected_softmax(np.where(np.tri(length, dtype=bool), scores, -np.inf))
    np.testing.assert_allclose(out, weights @ v, atol=2e-3)


def test_scan_transpose_and_atomics(build_dir):
    x = np.random.default_rng(0).integers(-99, 99, (3, 32, 32), np.int32)
    sums, scan = np.zeros(32, np.int32), np.zeros_like(x)
    Kernel(build_dir, transposed_sums, "*i32! *i32! *i32!", TILE=32)(3, x, sums, scan)
    np.testing.assert_array_equal(sums, x.sum((0, 1)))
    np.testing.assert_array_equal(scan, x.cumsum(2).swapaxes(1, 2))


def test_a_lock_between_blocks_must_acquire_and_release(build_dir):
    def run(order):
        total = np.zeros(512, np.int32)
        kernel = Kernel(build_dir, sum_under_a_lock, "*i32! *i32! *i32!", TILE=512, ORDER=order)
        kernel(5, x, total, np.zeros(1, np.int32))
        return total

    x = np.random.default_rng(0).integers(-99, 99, (5, 512), np.int32)
    np.testing.assert_array_equal(run("acq_rel"), x.sum(0))
    for order in ("relaxed", "acquire", "release"):
        with pytest.raises(SimulatorError, match="global-memory race"):
            run(order)
