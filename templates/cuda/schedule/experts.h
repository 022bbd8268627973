// A product with experts, on CUDA. Each tile of rows has an equal share of a launch's blocks, and
// those that it does not need leave at once, so the host never learns how many rows an expert has.
#pragma once

#include "cuda/schedule/kernel.h"

#include "common/schedule/routes.h"

namespace ks {

// Who sorts the rows: one block.
struct Crew {
  int rank, size;

  KS_INLINE explicit Crew(Tasks tasks) : rank(int(tasks.thread)), size(int(blockDim.x)) {}
  static KS_INLINE void meet() { __syncthreads(); }
  static KS_INLINE int32 increment(int32* counter) { return atomicAdd(counter, 1); }
};

template <class Routes, class F>
KS_INLINE void for_each_tile(Tasks tasks, Index each, const Routes& routes, F f) {
  const Index number = quotient(tasks.block, each);
  const ExpertTile tile = routes.tile(number);
  const Tasks own{unsigned(tasks.block - number * each), tasks.thread};
  if (tile.rows > 0) f(own, number, tile.expert, tile.first, tile.rows);
}

KS_INLINE bool keep_first(Tasks tasks, Index count) { return tasks.block < unsigned(count); }

}  // namespace ks
