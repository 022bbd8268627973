// What every CUDA schedule shares. A task is a block.
#pragma once

#include "cuda/vec.h"

namespace ks {

constexpr int kWarp = 32;

struct Tasks {
  unsigned block, thread;
};

// The launch's dynamic shared memory. The parts of a kernel take turns in it.
extern __shared__ __align__(128) char shared_memory[];

template <class T>
KS_INLINE T& shared_as() {
  return *reinterpret_cast<T*>(shared_memory);
}

KS_INLINE void raise_fault(int32* word, int32 fault) {
  *static_cast<volatile int32*>(word) = fault;
}

}  // namespace ks

#include "common/schedule/packet.h"

#define KS_ENTRY_POINT(Config, Args, program)                                           \
  extern "C" __global__ void __launch_bounds__(Config::kBlock, Config::kResidentBlocks) \
      kernsmith_kernel(const Args args) {                                               \
    program(args, Tasks{blockIdx.x, threadIdx.x});                                      \
  }
