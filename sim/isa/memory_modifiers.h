#pragma once

#include "sim/isa/decoder.h"

namespace ks::sim {

// Takes the hints that only steer caches. The policy of .L2::cache_hint is the last operand.
inline void take_cache_hints(Decoder& d) {
  d.ignore({"ca", "cg", "cs", "lu", "cv", "wb", "wt", "L1::evict_normal", "L1::evict_unchanged",
            "L1::evict_first", "L1::evict_last", "L1::no_allocate", "L2::evict_normal",
            "L2::evict_first", "L2::evict_last", "L2::64B", "L2::128B", "L2::256B"});
  if (d.take("L2::cache_hint")) d.operand(d.operand_count() - 1);
}

// Takes a memory order and its scope. `implied` holds for an instruction that names no order.
inline Semantics take_ordering(Decoder& d, Semantics implied = {}) {
  enum { Weak, Volatile, Relaxed, Acquire, Release };
  const bool own_block = d.take_any({"cta", "cluster", "gpu", "gl", "sys"}) == 0;
  const int order =
      d.take_any({"weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "sc"});
  Semantics semantics = implied;
  if (order >= 0) {
    semantics.atomic = order != Weak;
    semantics.acquires = order == Acquire || order > Release;
    semantics.releases = order >= Release;
  }
  semantics.device_wide = semantics.atomic && !own_block;
  return semantics;
}

inline unsigned take_vector_length(Decoder& d) {
  return 1U << (d.take_any({"v2", "v4", "v8"}) + 1);
}

}  // namespace ks::sim
