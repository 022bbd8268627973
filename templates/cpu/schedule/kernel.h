// What every CPU schedule shares. A kernel does a range of tasks, and knows nothing of threads.
#pragma once

#include "cpu/vec.h"

namespace ks {

struct Tasks {
  int64 begin, end;
};

KS_INLINE void raise_fault(int32* word, int32 fault) {
  __atomic_store_n(word, fault, __ATOMIC_RELAXED);
}

}  // namespace ks

#include "common/schedule/packet.h"
#include "cpu/schedule/stream_writer.h"

#define KS_ENTRY_POINT(Config, Args, program)                                  \
  extern "C" void kernsmith_kernel(const Args* args, int64 begin, int64 end) { \
    program(*args, Tasks{begin, end});                                         \
    if (Config::kStreaming) stream_fence();                                    \
  }

namespace ks {

// Calls f(i) for each i in [begin, end), `Unroll` at a time.
template <int... Unroll, class F>
KS_INLINE void unrolled(Sequence<Unroll...>, Index begin, Index end, F f) {
  constexpr int kStep = sizeof...(Unroll);
  Index i = begin;
  if constexpr (kStep > 1) {
    for (; i + kStep <= end; i += kStep) (f(i + Unroll), ...);
  }
  for (; i < end; ++i) f(i);
}

// Calls f on the packets [begin, end) of a line, with no division inside a segment.
template <int Unroll, int N, bool Tail, class F>
KS_INLINE void walk_lattice(const Lattice<N, Tail>& lattice, Index line, Index begin, Index end,
                            F& f) {
  if (begin >= end) return;
  const auto start = lattice.at(line, begin);
  Index first = start.packet;
  Index segment = start.segment;
  for (Index origin = begin - first; origin < end;
       origin += lattice.packets(), first = 0, ++segment) {
    const Index whole = lattice.whole_packets();
    unrolled(Indices<Unroll>{}, first, least(whole, end - origin), [&](Index packet) KS_LAMBDA {
      f(Packet<N, true>{line, segment, packet, N, int(origin + packet)});
    });
    if constexpr (Tail) {
      const int rest = int(residue(lattice.columns, N));
      if (rest > 0 && origin + whole < end) {
        f(Packet<N, false>{line, segment, whole, rest, int(origin + whole)});
      }
    }
    if (lattice.segments == 1) break;
  }
}

}  // namespace ks
