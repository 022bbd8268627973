// sm_90's copies by tensor map, and the barriers in shared memory that they report to.
#pragma once

#include "cuda/schedule/shared_tile.h"

namespace ks {

// Made by the host, as codegen/render/launch.h says.
struct __align__(64) TensorMap {
  uint64 opaque[16];
};

// Orders this thread's writes to shared memory before later copies and wgmma instructions.
KS_INLINE void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// A phase ends when all its arrivals, and all the bytes that they announce, have come.
struct Mbarrier {
  static constexpr int kBytes = 8;

  uint32 address;

  KS_INLINE void initialise(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals)
                 : "memory");
  }
  KS_INLINE void invalidate() const {
    asm volatile("mbarrier.inval.shared::cta.b64 [%0];" ::"r"(address) : "memory");
  }
  KS_INLINE void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }
  KS_INLINE void arrive_expecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }
  // For the end of the phase with this parity. The one before the first counts as odd.
  KS_INLINE void await(int parity) const {
    asm volatile(
        "{ .reg .pred ended;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;\n"
        "@!ended bra again; }" ::"r"(address),
        "r"(parity)
        : "memory");
  }
};

// Starts to copy the box whose first element is at (x, y, z).
KS_INLINE void copy_box(uint32 to, const TensorMap* map, int x, int y, int z, Mbarrier barrier) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%2, %3, %4}], [%5];" ::"r"(to),
      "l"(map), "r"(x), "r"(y), "r"(z), "r"(barrier.address)
      : "memory");
}

}  // namespace ks

// A map is used where it lies among the arguments, and so they must not be copied.
#define KS_ENTRY_POINT_WITH_MAPS(Config, Args, program)                                 \
  extern "C" __global__ void __launch_bounds__(Config::kBlock, Config::kResidentBlocks) \
      kernsmith_kernel(const __grid_constant__ Args args) {                             \
    program(args, Tasks{blockIdx.x, threadIdx.x});                                      \
  }
