"""Triton's kernels for sm_90 with tensor descriptors give NumPy's results, with every check on."""

import numpy as np
import pytest
from sim_driver import SimulatorError
from triton_kernel import Kernel, expected_softmax, normal

triton = pytest.importorskip("triton")
torch = pytest.importorskip("torch")
tl = triton.language
pytestmark = pytest.mark.slow


@triton.jit
def matmul(a, b, c, k, A_ALONG_K: tl.constexpr, B_ALONG_K: tl.constexpr):
    top, left = tl.program_id(0) * c.block_shape[0], tl.program_id(1) * c.block_shape[1]
    total = tl.zeros(c.block_shape, c.dtype)
    for start in range(0, k, a.block_shape[A_ALONG_K]):
        x = a.load([top, start]) if A_ALONG_K else a.load([start, top]).T
        w = b.load([left, start]).T if B_ALONG_K else b.load([start, left])
        total = tl.dot(x, w, total, out_dtype=c.dtype)
    c.store([top, left], total)


@triton.jit
def matmul_with_own_maps(a_ptr, b_ptr, c_ptr, m, n, k, SPECIALISE: tl.constexpr):
    a = tl.make_tensor_descriptor(a_ptr, [m, k], [k, 1], [128, 64])
    b = tl.make_tensor_descriptor(b_ptr, [n, k], [k, 1], [128, 64])
    c = tl.make_tensor_descriptor(c_ptr, [m, n], [n, 1], [128, 128])
    top, left = tl.program_id(0) * 128, tl.program_id(1) * 128
    total = tl.zeros((128, 128), tl.float32)
    for start in tl.range(0, k, 64, warp_specialize=SPECIALISE):
        total = tl.dot(a.load([top, start]), b.load([left, start]).T, total)
    c.store([top, left], total.to(tl.float16))


@triton.jit
def causal_attention(q, k, v, out, scale, TILE: tl.constexpr, DIM: tl.constexpr):
    head, top = tl.program_id(1), tl.program_id(0) * TILE
    queries = q.load([head, top, 0]).reshape(TILE, DIM)
    rows = top + tl.arange(0, TILE)
    peak = tl.full((TILE,), -float("inf"), tl.float32)
    mass = tl.zeros((TILE,), tl.float32)
    total = tl.zeros((TILE, DIM), tl.float32)
    for start in range(0, top + TILE, TILE):
        scores = tl.dot(queries, k.load([head, start, 0]).reshape(TILE, DIM).T) * scale
        seen = rows[:, None] >= start + tl.arange(0, TILE)[None, :]
        scores = tl.where(seen, scores, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp(scores - new_peak[:, None])
        decay = tl.exp(peak - new_peak)
        mass = mass * decay + tl.sum(weights, 1)
        values = v.load([head, start, 0]).reshape(TILE, DIM)
        total = tl.dot(weights.to(tl.float16), values, total * decay[:, None])
        peak = new_peak
    out.store([head, top, 0], (total / mass[:, None]).reshape(1, TILE, DIM))


# No tile divides these.
M, N, K = 144, 208, 272
DTYPES = {
    "fp16": (torch.float16, torch.int16),
    "bf16": (torch.bfloat16, torch.int16),
    "i8": (torch.int8, torch.int8),
    "fp8e4nv": (torch.float8_e4m3fn, torch.int8),
}


def small_integers():
    """Every type holds these exactly."""
    generator = np.random.default_rng(0)
    return generator.integers(-3, 4, (M, K)), generator.integers(-3, 4, (N, K))


class Matmul:
    def __init__(self, build_dir, factor="fp16", tile=(64, 64, 64), along_k=(1, 1), warps=4):
        self.factor, self.tile, self.along_k = factor, tile, along_k
        m, n, k = tile
        boxes = [
            f"{lines},{k}" if along else f"{k},{lines}"
            for lines, along in zip((m, n), along_k, strict=True)
        ]
        types = [f"tensordesc<{factor}[{box}]>" for box in boxes]
        types += [f"tensordesc<{'i32' if factor == 'i8' else 'fp32'}[{m},{n}]>", "i32"]
        majors = {"A_ALONG_K": along_k[0], "B_ALONG_K": along_k[1]}
        self.kernel = Kernel(build_dir, matmul, " ".join(types), 90, warps, **majors)

    def check(self):
        a, b = small_integers()
        dtype, bits = DTYPES[self.factor]
        stored = [
            torch.tensor(x if along else x.T).contiguous().to(dtype).view(bits).numpy()
            for x, along in zip((a, b), self.along_k, strict=True)
        ]
        c = np.zeros((M, N), np.int32 if self.factor == "i8" else np.float32)
        self.kernel((-(-M // self.tile[0]), -(-N // self.tile[1])), *stored, c, np.int32(K))
        np.testing.assert_array_equal(c, a @ b.T)


@pytest.mark.parametrize(
    ("factor", "tile", "along_k", "warps"),
    [
        # Each swizzle, with each factor along K and across it.
        ("fp16", (64, 64, 64), (1, 1), 4),
        ("fp16", (64, 32, 32), (1, 0), 4),
        ("fp16", (64, 16, 16), (1, 0), 4),
        ("fp16", (64, 8, 16), (0, 0), 4),
        ("bf16", (128, 256, 64), (0, 0), 8),
        ("bf16", (128, 128, 128), (0, 1), 8),
        ("i8", (64, 128, 128), (1, 1), 4),
        ("fp8e4nv", (128, 64, 64), (1, 1), 8),
    ],
)
def test_matmul(build_dir, factor, tile, along_k, warps):
    product = Matmul(build_dir, factor, tile, along_k, warps)
    assert "wgmma" in product.kernel.ptx
    assert "cp.async.bulk.tensor" in product.kernel.ptx
    product.check()


@pytest.mark.parametrize(
    ("dropped", "report"),
    [
        ("mbarrier.init", "no mbarrier is initialised"),
        ("mbarrier.arrive.expect_tx", "endless wait.* lacks 1 arrivals"),
        ("mbarrier::complete_tx", "endless wait.* lacks 0 arrivals and 16384 bytes"),
        ("try_wait|@!complete", "missing wait: this reads"),
        ("wgmma.wait_group.sync.aligned 1", "missing wait: this writes"),
        ("fence.proxy.async", "missing fence.proxy.async"),
        ("cp.async.bulk.commit_group", "missing wait: the block ends"),
        ("cp.async.bulk.wait_group", "missing wait: the block ends"),
    ],
)
def test_a_fault_planted_in_matmul_is_caught(build_dir, dropped, report):
    product = Matmul(build_dir)
    product.kernel.drop(dropped)
    with pytest.raises(SimulatorError, match=report):
        product.check()


def check_with_own_maps(kernel):
    a, b = small_integers()
    c = np.zeros((M, N), np.float16)
    kernel((2, 2), a.astype(np.float16), b.astype(np.float16), c, *np.int32([M, N, K]))
    np.testing.assert_array_equal(c, a @ b.T)


@pytest.mark.parametrize("specialise", [False, True])
def test_matmul_with_maps_made_on_the_device(build_dir, specialise):
    types = "*fp16! *fp16! *fp16! i32 i32! i32!"
    kernel = Kernel(build_dir, matmul_with_own_maps, types, 90, SPECIALISE=specialise)
    assert ("setmaxnreg" in kernel.ptx) == specialise
    check_with_own_maps(kernel)
    kernel.drop("fence.proxy.tensormap")
    with pytest.raises(SimulatorError, match="has acquired it"):
        check_with_own_maps(kernel)


@pytest.mark.parametrize("dim", [64, 128])
def test_attention(build_dir, dim):
    heads, length = 2, 150
    q, k, v = normal(3, heads, length, dim, dtype=np.float16)
    out = np.zeros(q.shape, np.float32)
    types = 3 * f"tensordesc<fp16[1,64,{dim}]> " + f"tensordesc<fp32[1,64,{dim}]> fp32"
    kernel = Kernel(build_dir, causal_attention, types, 90, TILE=64, DIM=dim)
    kernel((3, heads), q, k, v, out, np.float32(dim**-0.5))
    scores = q.astype(np.float64) @ k.swapaxes(1, 2) * dim**-0.5
    weights = expected_softmax(np.where(np.tri(length, dtype=bool), scores, -np.inf))
    np.testing.assert_allclose(out, weights @ v, atol=2e-3)
