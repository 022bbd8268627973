// Pointwise work on CUDA. Neighbouring threads take neighbouring packets, so accesses coalesce.
#pragma once

#include "cuda/schedule/coalesced.h"

#include "common/schedule/combiner.h"

namespace ks {

template <class Config, class F>
KS_INLINE void for_each_packet(Tasks tasks, Lattice<Config::kWidth, Config::kTail> lattice, F f) {
  constexpr int kPerBlock = Config::kBlock * Config::kUnroll;
  const Index first = Index(tasks.block) * kPerBlock;
  const bool one_segment = lattice.segments == 1;
  constexpr bool kGains = !Config::kRagged || Config::kUnroll > 1 || Config::kCoalesced;
  if (kGains && (!Config::kRagged ||
                 first + kPerBlock <= (one_segment ? lattice.whole_packets() : lattice.size()))) {
    // With no branch between the packets, all their loads can be in flight at once.
    auto at = lattice.at(0, first + tasks.thread);
    KS_UNROLL
    for (int i = 0; i < Config::kUnroll; ++i, at = lattice.after(at, Config::kBlock)) {
      if constexpr (Config::kCoalesced) {
        f(CoalescedPacket<Config::kWidth>{at.as_whole()});
      } else {
        one_segment ? f(at.as_whole()) : visit(at, f);
      }
    }
  } else if constexpr (Config::kRagged) {
#pragma unroll 1
    for (int i = 0; i < Config::kUnroll; ++i) {
      const Index item = first + i * Config::kBlock + tasks.thread;
      if (item < lattice.size()) visit(lattice.at(0, item), f);
    }
  }
}

template <class Combiner, class T>
KS_INLINE void combine_atomically(T* p, T value) {
  using Bits = Unsigned<sizeof(T)>;
  if constexpr (kIsSame<Combiner, Sum>) {
    using Addend = If<kIsFloat<T>, T, Bits>;
    atomicAdd(reinterpret_cast<Addend*>(p), Addend(value));
  } else {
    Bits* const word = reinterpret_cast<Bits*>(p);
    for (Bits seen = *static_cast<volatile Bits*>(word);;) {
      const auto combined = Combiner{}(bitcast<T>(splat<Bits, 1>(seen)), splat<T, 1>(value));
      const Bits found = atomicCAS(word, seen, lane(bitcast<Bits>(combined), 0));
      if (found == seen) return;
      seen = found;
    }
  }
}

template <class Combiner, class T, int N, class At, class Offset, class Mask>
KS_INLINE void combine_each(const At& at, T* p, const Vec<Offset, N>& offsets, const Vec<T, N>& v,
                            const Mask& mask) {
  const auto wanted = within(at, mask);
  KS_UNROLL
  for (int i = 0; i < N; ++i) {
    if (lane(wanted, i)) combine_atomically<Combiner>(p + lane(offsets, i), lane(v, i));
  }
}

template <class Combiner, class T, int N, class At>
KS_INLINE void combine_run(const At& at, T* p, const Vec<T, N>& v) {
  combine_each<Combiner>(at, p, iota<int32, N>(0), v, splat<bool, N>(true));
}

}  // namespace ks
