"""CUB's block algorithms give NumPy's results, with every check on."""

import numpy as np
import pytest
from cuda_toolkit import nvcc, nvrtc
from sim_driver import Simulator

pytestmark = pytest.mark.slow

THREADS, ITEMS, BLOCKS = 128, 4, 3
SOURCE = (
    f"constexpr int kThreads = {THREADS}, kItems = {ITEMS};"
    + r"""
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>

template <typename T>
__device__ void load(const T* in, T (&items)[kItems]) {
  using Load = cub::BlockLoad<T, kThreads, kItems, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  __shared__ typename Load::TempStorage storage;
  Load(storage).Load(in + blockIdx.x * kThreads * kItems, items);
}

template <typename T>
__device__ void store(T* out, T (&items)[kItems]) {
  cub::StoreDirectBlocked(threadIdx.x, out + blockIdx.x * kThreads * kItems, items);
}

template <typename T, cub::BlockReduceAlgorithm kAlgorithm>
__device__ void reduce(const T* in, T* out) {
  T items[kItems];
  load(in, items);
  const T total = cub::BlockReduce<T, kThreads, kAlgorithm>().Sum(items);
  if (threadIdx.x == 0) out[blockIdx.x] = total;
}

template <typename T, cub::BlockScanAlgorithm kAlgorithm>
__device__ void scan(const T* in, T* out) {
  T items[kItems];
  load(in, items);
  cub::BlockScan<T, kThreads, kAlgorithm>().InclusiveSum(items, items);
  store(out, items);
}

template <typename T>
__device__ void sort(const T* in, T* out) {
  T items[kItems];
  load(in, items);
  cub::BlockRadixSort<T, kThreads, kItems>().Sort(items);
  store(out, items);
}

template <typename T, cub::BlockHistogramAlgorithm kAlgorithm>
__device__ void count(const T* in, T* out) {
  __shared__ T bins[64];
  T items[kItems];
  load(in, items);
  for (T& item : items) item &= 63;
  cub::BlockHistogram<T, kThreads, kItems, 64, kAlgorithm>().Histogram(items, bins);
  __syncthreads();
  if (threadIdx.x < 64) out[blockIdx.x * 64 + threadIdx.x] = bins[threadIdx.x];
}

#define KERNEL(name, T, ...) \
  extern "C" __global__ void name##_##T(const T* in, T* out) { name<T, ##__VA_ARGS__>(in, out); }
using int32 = int;
using int64 = long long;
using float32 = float;
using float64 = double;
KERNEL(reduce, int32, cub::BLOCK_REDUCE_WARP_REDUCTIONS)
KERNEL(reduce, int64, cub::BLOCK_REDUCE_WARP_REDUCTIONS)
KERNEL(reduce, float32, cub::BLOCK_REDUCE_RAKING)
KERNEL(reduce, float64, cub::BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY)
KERNEL(scan, int32, cub::BLOCK_SCAN_RAKING)
KERNEL(scan, int64, cub::BLOCK_SCAN_WARP_SCANS)
KERNEL(scan, float32, cub::BLOCK_SCAN_WARP_SCANS)
KERNEL(scan, float64, cub::BLOCK_SCAN_RAKING_MEMOIZE)
KERNEL(sort, int32)
KERNEL(sort, float32)
KERNEL(sort, float64)
KERNEL(count, int32, cub::BLOCK_HISTO_ATOMIC)
"""
)

EXPECTED = {
    "reduce": lambda x: x.sum(1),
    "scan": lambda x: x.cumsum(1),
    "sort": np.sort,
    "count": lambda x: np.stack([np.bincount(row & 63, minlength=64) for row in x]),
}
KERNELS = [
    *(
        f"{name}_{t}"
        for name in ("reduce", "scan")
        for t in ("int32", "int64", "float32", "float64")
    ),
    *("sort_int32", "sort_float32", "sort_float64", "count_int32"),
]


@pytest.fixture(
    scope="module",
    params=[(nvrtc, 75), (nvcc, 80), (nvrtc, 120)],
    ids=lambda choice: f"{choice[0].__name__}-sm_{choice[1]}",
)
def compiled(request, build_dir):
    compiler, sm = request.param
    return Simulator(build_dir, sm), compiler(SOURCE, sm)


@pytest.mark.parametrize("kernel", KERNELS)
def test_block_algorithm(compiled, kernel):
    simulator, ptx = compiled
    name, dtype = kernel.split("_")
    # Whole numbers small enough for every order of summation to be exact.
    limit = 2**40 if dtype.endswith("64") else 2**14
    x = np.random.default_rng(0).integers(-limit, limit, (BLOCKS, THREADS * ITEMS)).astype(dtype)
    expected = EXPECTED[name](x)
    out = np.zeros(expected.shape, dtype)
    simulator.run(ptx, kernel, BLOCKS, THREADS, x, out)
    np.testing.assert_array_equal(out, expected)
