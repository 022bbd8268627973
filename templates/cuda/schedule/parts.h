// A kernel that has several parts, on CUDA. Those that run side by side share a launch's blocks.
#pragma once

#include "cuda/schedule/kernel.h"

#include "common/schedule/product.h"

namespace ks {

// Calls f if the block is among the next `count`. One that was earlier has wrapped around.
template <class F>
KS_INLINE void take_tasks(Tasks& tasks, Index count, F f) {
  if (tasks.block < unsigned(count)) f(tasks);
  tasks.block -= unsigned(count);
}

// Between parts that a block runs in turn, which use the same shared memory.
KS_INLINE void await_part() { __syncthreads(); }

// A prologue for a few rows, which every block repeats to spare a launch. For each row, it reduces
// `terms` along K, and leaves `finish(at, total)` in shared memory.
template <class Combiner, int Width, bool Tail, class Terms, class Finish, class T>
KS_INLINE void reduce_rows(Tasks tasks, Index rows, Index size_k, const Terms& terms,
                           const Finish& finish, T* results) {
  __shared__ float32 cells[kWarp];
  const Combiner combine{};
#pragma unroll 1
  for (Index row = 0; row < rows; ++row) {
    const auto nothing = Combiner::template identity<float32, Width>();
    auto partial = nothing;
    for (Index packet = tasks.thread; packet * Width < size_k; packet += blockDim.x) {
      const auto at = packet_at<Width, Tail>(0, row, packet, size_k);
      partial = combine(partial, where(within(at, splat<bool, Width>(true)), terms(at), nothing));
    }
    auto total = reduce_lanes(partial, combine);
    KS_UNROLL
    for (int other = kWarp / 2; other > 0; other /= 2)
      total = combine(total, shuffle_xor(total, other));
    if (tasks.thread % kWarp == 0) cells[tasks.thread / kWarp] = lane(total, 0);
    __syncthreads();
    if (tasks.thread == 0) {
      for (unsigned warp = 1; warp < blockDim.x / kWarp; ++warp)
        total = combine(total, splat<float32, 1>(cells[warp]));
      store<sizeof(T)>(results + row, finish(Packet<1, true>{row}, total));
    }
    __syncthreads();
  }
}

}  // namespace ks
