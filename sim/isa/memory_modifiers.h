#pragma once

#include "sim/isa/decoder.h"

namespace ks::sim {

// Takes the hints that only steer caches. The policy of .L2::cache_hint is the last operand.
inline void take_cache_hints(Decoder& d) {
  d.ignore({"nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt", "L1::evict_normal",
            "L1::evict_unchanged", "L1::evict_first", "L1::evict_last", "L1::no_allocate",
            "L2::evict_normal", "L2::evict_first", "L2::evict_last", "L2::64B", "L2::128B",
            "L2::256B"});
  if (d.take("L2::cache_hint")) d.operand(d.operand_count() - 1);
}

// Takes a memory order and its scope, and returns whether the access may synchronise threads.
// Simulated memory is sequentially consistent, so every order is already met.
inline bool take_ordering(Decoder& d) {
  d.take_any({"cta", "cluster", "gpu", "sys"});
  return d.take_any({"weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "sc"}) > 0;
}

inline unsigned take_vector_length(Decoder& d) {
  return 1U << (d.take_any({"v2", "v4", "v8"}) + 1);
}

}  // namespace ks::sim
