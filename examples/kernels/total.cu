// The sum of many halves: CUB reduces each block's share, and an atomic adds that to the total.

#include <cuda_fp16.h>

#include <cub/block/block_reduce.cuh>

extern "C" __global__ void total(const __half* x, float* sum, long long n) {
  const long long first = blockIdx.x * static_cast<long long>(BLOCK_THREADS * ITEMS) + threadIdx.x;
  float own = 0;
  for (int k = 0; k < ITEMS; ++k) {
    const long long i = first + k * BLOCK_THREADS;
    if (i < n) own += __half2float(x[i]);
  }

  using Reduce = cub::BlockReduce<float, BLOCK_THREADS>;
  __shared__ typename Reduce::TempStorage storage;
  const float share = Reduce(storage).Sum(own);
  if (threadIdx.x == 0) atomicAdd(sum, share);
}
