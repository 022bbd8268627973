// How the threads of a team share out the steps of a pass.
#pragma once

#include "cuda/schedule/kernel.h"

#include "common/schedule/sweep.h"

namespace ks {

// Calls f(step, slot) on every Config::kTeam-th step from `rank`. `Together`, each thread makes as
// many calls as any other, some of them past the span's end.
template <class Config, bool Together, class F>
KS_INLINE void for_each_step(Span span, int rank, F f) {
  if constexpr (Config::kResident > 0) {
    // Slots must be constants, for what is kept to stay in registers.
    KS_UNROLL
    for (int slot = 0; slot < Config::kResident; ++slot) {
      const Index step = span.begin + slot * Config::kTeam + rank;
      if (Together || step < span.end) f(step, slot);
    }
  } else {
    const Index end = Together ? span.begin + span.length + rank : span.end;
    constexpr int kUnroll = Config::kUnroll;
#pragma unroll kUnroll
    for (Index step = span.begin + rank; step < end; step += Config::kTeam) f(step, 0);
  }
}

}  // namespace ks
