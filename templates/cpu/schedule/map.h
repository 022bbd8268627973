// Pointwise work on the CPU. A task is a packet.
#pragma once

#include "cpu/schedule/kernel.h"

#include "common/schedule/combiner.h"

namespace ks {

template <class Config, class F>
KS_INLINE void for_each_packet(Tasks tasks, Lattice<Config::kWidth, Config::kTail> lattice, F f) {
  walk_lattice<Config::kUnroll>(lattice, 0, tasks.begin, tasks.end, f);
}

// A scatter that combines runs on one thread, so these need no atomics.

template <class Combiner, class T, int N, class At>
KS_INLINE void combine_run(const At& at, T* p, const Vec<T, N>& v) {
  write_run<sizeof(T), false>(at, p, Combiner{}(read_run<sizeof(T)>(at, p), v));
}

template <class Combiner, class T, int N, class At, class Offset, class Mask>
KS_INLINE void combine_each(const At& at, T* p, const Vec<Offset, N>& offsets, const Vec<T, N>& v,
                            const Mask& mask) {
  Offset places[N];
  T values[N];
  bool wanted[N];
  store(places, offsets);
  store(values, v);
  store(wanted, within(at, mask));
  for (int i = 0; i < N; ++i) {
    if (wanted[i]) store(p + places[i], Combiner{}(load<1>(p + places[i]), load<1>(values + i)));
  }
}

}  // namespace ks
