// How the blocks that share a tile's K find out which of them has finished last, within one launch.
#pragma once

#include "cuda/schedule/kernel.h"

namespace ks {

// The count is kept in scratch memory that nobody has cleared, since clearing it would be another
// launch. So a word counts only if it holds a mark, which the first block to arrive writes and the
// last one erases. The mark has 59 fixed bits, which are NaNs that no arithmetic makes.
template <int Splits>
class Arrivals {
 public:
  static constexpr int kBytes = 32;

  // At the block's start, so that the load has long finished when it arrives.
  KS_INLINE explicit Arrivals(void* word) : word_(static_cast<uint64*>(word)) {
    if (Splits > 1 && threadIdx.x == 0)
      asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(seen_) : "l"(word_) : "memory");
  }

  // For all of a block's threads. If it returns true, they see what the other blocks wrote before.
  KS_INLINE bool is_last() const {
    __syncthreads();
    return __syncthreads_or(threadIdx.x == 0 && arrive());
  }

 private:
  static constexpr uint64 kMark = 0xffa3'7c5d'7f91'7d20;

  KS_INLINE bool arrive() const {
    uint64 before = 0;
    if (seen_ - kMark >= Splits) {  // The swap fails if another block has made it since.
      asm volatile("atom.relaxed.gpu.global.cas.b64 %0, [%1], %2, %3;"
                   : "=l"(before)
                   : "l"(word_), "l"(seen_), "l"(kMark)
                   : "memory");
    }
    asm volatile("atom.acq_rel.gpu.global.add.u64 %0, [%1], 1;"
                 : "=l"(before)
                 : "l"(word_)
                 : "memory");
    if (before != kMark + Splits - 1) return false;
    asm volatile("st.relaxed.gpu.global.u64 [%0], 0;" ::"l"(word_) : "memory");
    return true;
  }

  uint64* word_;
  uint64 seen_ = 0;
};

}  // namespace ks
