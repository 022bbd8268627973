"""The ways in which CUB and libcu++ hand data from thread to thread pass the race checks."""

import numpy as np
import pytest
from cuda_toolkit import nvcc
from sim_driver import Simulator, SimulatorError

pytestmark = pytest.mark.slow

THREADS, BLOCKS = 128, 5
SOURCE = r"""
#include <cub/agent/single_pass_scan_operators.cuh>
#include <cub/block/block_scan.cuh>
#include <cuda/barrier>

// Too wide to share a word with its flag.
struct Wide {
  long long parts[3];
  __device__ Wide operator+(const Wide& other) const { return {parts[0] + other.parts[0]}; }
};
using State = cub::ScanTileState<Wide>;

// Decoupled look-back. `flags` starts as CUB's own first kernel would leave it.
extern "C" __global__ void scan(const int* in, int* out, void* flags, Wide* partial, Wide* whole) {
  using Scan = cub::BlockScan<Wide, 128>;
  using Prefix = cub::TilePrefixCallbackOp<Wide, cuda::std::plus<>, State>;
  __shared__ Scan::TempStorage scan_storage;
  __shared__ Prefix::TempStorage prefix_storage;
  State state;
  state.d_tile_status = static_cast<State::StatusWord*>(flags);
  state.d_tile_partial = partial;
  state.d_tile_inclusive = whole;
  const int i = blockIdx.x * 128 + threadIdx.x;
  Wide value{in[i]};
  if (blockIdx.x == 0) {
    Wide total;
    Scan(scan_storage).InclusiveScan(value, value, cuda::std::plus<>{}, total);
    if (threadIdx.x == 0) state.SetInclusive(0, total);
  } else {
    Prefix prefix(state, prefix_storage, {}, blockIdx.x);
    Scan(scan_storage).InclusiveScan(value, value, cuda::std::plus<>{}, prefix);
  }
  out[i] = value.parts[0];
}

// The first warp copies, with cp.async on sm_80 and in bulk on sm_90.
extern "C" __global__ void reverse(const int* in, int* out) {
  __shared__ alignas(16) int tile[128];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  if (threadIdx.x == 0) init(&barrier, 128);
  __syncthreads();
  if (threadIdx.x < 32) {
    cuda::memcpy_async(tile + 4 * threadIdx.x, in + blockIdx.x * 128 + 4 * threadIdx.x,
                       cuda::aligned_size_t<16>(16), barrier);
  }
  barrier.arrive_and_wait();
  out[blockIdx.x * 128 + threadIdx.x] = tile[127 - threadIdx.x];
}
"""


@pytest.fixture(scope="module", params=[80, 90])
def compiled(request, build_dir):
    return Simulator(build_dir, request.param), nvcc(SOURCE, request.param), request.param


@pytest.fixture
def x():
    return np.random.default_rng(0).integers(-99, 99, (BLOCKS, THREADS), np.int32)


def test_a_scan_across_blocks(compiled, x):
    simulator, ptx, _ = compiled
    out = np.zeros_like(x)

    def run(text):
        out_of_bounds, invalid = 0, 99
        flags = np.array(32 * [out_of_bounds] + BLOCKS * [invalid], np.uint32)
        sums = [np.zeros((32 + BLOCKS, 3), np.int64) for _ in range(2)]
        simulator.run(text, "scan", BLOCKS, THREADS, x, out, flags, *sums)

    run(ptx)
    np.testing.assert_array_equal(out.ravel(), x.cumsum())
    with pytest.raises(SimulatorError, match="global-memory race"):
        run(ptx.replace("st.release", "st.relaxed"))


def test_copies_that_report_to_a_barrier(compiled, x):
    simulator, ptx, sm = compiled
    assert ("cp.async.bulk" if sm == 90 else "cp.async.mbarrier.arrive") in ptx
    out = np.zeros_like(x)
    simulator.run(ptx, "reverse", BLOCKS, THREADS, x, out)
    np.testing.assert_array_equal(out, x[:, ::-1])
