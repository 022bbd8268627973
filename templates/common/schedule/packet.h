// Where a functor is in the kernel's domain, and the reads and writes that it makes there.
// Included after a target's vec.h.
#pragma once

#include "common/types.h"

#ifndef KS_INDEX
#define KS_INDEX int64
#endif

namespace ks {

using Index = KS_INDEX;

KS_INLINE Index least(Index a, Index b) { return a < b ? a : b; }
KS_INLINE Index most(Index a, Index b) { return a < b ? b : a; }

// Divisors are positive. The first three are for dividends that are not negative.
KS_INLINE Index quotient(Index a, Index b) {
  return Unsigned<sizeof(a)>(a) / Unsigned<sizeof(b)>(b);
}
KS_INLINE Index residue(Index a, Index b) {
  return Unsigned<sizeof(a)>(a) % Unsigned<sizeof(b)>(b);
}
KS_INLINE Index ceil_quotient(Index a, Index b) { return quotient(a + b - 1, b); }
KS_INLINE Index floor_quotient(Index a, Index b) {
  return a < 0 ? ~quotient(~a, b) : quotient(a, b);
}
KS_INLINE Index floor_residue(Index a, Index b) { return a - floor_quotient(a, b) * b; }

// Columns [N * packet, N * packet + count) of one segment of one line. The lanes past `count` are
// spare: they compute, but touch no memory and reach no result.
template <int N, bool Whole>
struct Packet {
  Index line, segment, packet;
  int count = N;
  int slot = 0;  // Numbers the packets that one thread visits in a pass.
};

// A line's packets, numbered segment by segment. Without `Tail`, N divides `columns`.
template <int N, bool Tail>
struct Lattice {
  Index segments, columns;

  KS_INLINE Index whole_packets() const { return quotient(columns, N); }
  KS_INLINE Index packets() const { return Tail ? ceil_quotient(columns, N) : whole_packets(); }
  KS_INLINE Index size() const { return segments * packets(); }

  KS_INLINE Packet<N, !Tail> at(Index line, Index item, int slot = 0) const {
    const Index segment = segments == 1 ? 0 : quotient(item, packets());
    const Index packet = item - segment * packets();
    return {line, segment, packet, Tail ? int(least(columns - packet * N, N)) : N, slot};
  }
};

template <int N, bool Whole>
KS_INLINE Packet<N, true> as_whole(const Packet<N, Whole>& at) {
  return {at.line, at.segment, at.packet, N, at.slot};
}

// Calls f with a whole packet if it can, which spares f its checks.
template <int N, bool Whole, class F>
KS_INLINE void visit(const Packet<N, Whole>& at, F& f) {
  if (Whole || at.count == N) {
    f(as_whole(at));
  } else if constexpr (!Whole) {
    f(at);
  }
}

template <int N, bool Whole>
KS_INLINE bool is_whole(const Packet<N, Whole>&) {
  return Whole;
}

// `mask`, less the spare lanes.
template <int N, bool Whole, class Mask>
KS_INLINE auto within(const Packet<N, Whole>& at, const Mask& mask) {
  if constexpr (Whole) {
    return mask;
  } else {
    return bitwise_and(mask, lt(iota<int32, N>(0), splat<int32, N>(at.count)));
  }
}

template <int Align, class T, int N, bool Whole>
KS_INLINE Vec<T, N> read_run(const Packet<N, Whole>& at, const T* p) {
  if constexpr (!Whole) {
    if (at.count < N) return load_lanes<N>(p, 0, at.count);
  }
  return load<N, Align>(p);
}

// An element that all lanes share.
template <class T, int N, bool Whole>
KS_INLINE Vec<T, 1> read_one(const Packet<N, Whole>& at, const T* p) {
  return Whole || at.count > 0 ? load<1, sizeof(T)>(p) : Vec<T, 1>{};
}

// `Count` elements from `first`, which hold all that the lanes need. Spare lanes may need elements
// beyond the buffer's `size`.
template <int M, int Count, int Align, class T, int N, bool Whole>
KS_INLINE Vec<T, M> read_window(const Packet<N, Whole>& at, const T* p, Index first, Index size) {
  if constexpr (!Whole) {
    if (at.count < N) {
      return load_lanes<M>(p + first, int(least(most(-first, 0), M)),
                           int(least(most(size - first, 0), Count)));
    }
  }
  return load_prefix<M, Count, Align>(p + first);
}

template <class T, int N, bool Whole, class Offset, class Mask>
KS_INLINE Vec<T, N> read_each(const Packet<N, Whole>& at, const T* p, const Vec<Offset, N>& offsets,
                              const Mask& mask) {
  return gather(p, offsets, within(at, mask));
}

template <class T, int N, bool Whole, class Offset>
KS_INLINE Vec<T, N> read_each(const Packet<N, Whole>& at, const T* p,
                              const Vec<Offset, N>& offsets) {
  if constexpr (Whole) {
    return gather(p, offsets);
  } else {
    return read_each(at, p, offsets, splat<bool, N>(true));
  }
}

// For masks that are mostly all true or all false, as at the seams of a concatenation.
template <int Align, class T, int N, bool Whole, class Mask>
KS_INLINE Vec<T, N> read_run_where(const Packet<N, Whole>& at, const T* p, const Mask& mask) {
  const auto wanted = within(at, mask);
  if (all(wanted)) return load<N, Align>(p);
  return any(wanted) ? gather(p, iota<int32, N>(0), wanted) : Vec<T, N>{};
}

template <int Align, bool Streaming, class T, int N, bool Whole, class V>
KS_INLINE void write_run(const Packet<N, Whole>& at, T* p, const V& v) {
  if constexpr (!Whole) {
    if (at.count < N) return store_first(p, v, at.count);
  }
  if constexpr (Streaming) {
    store_streaming<Align>(p, v);
  } else {
    store<Align>(p, v);
  }
}

template <class T, int N, bool Whole, class Offset, class V, class Mask>
KS_INLINE void write_each(const Packet<N, Whole>& at, T* p, const Vec<Offset, N>& offsets,
                          const V& v, const Mask& mask) {
  scatter(p, offsets, v, within(at, mask));
}

template <int N, bool Whole, class Mask>
KS_INLINE void report_fault(const Packet<N, Whole>& at, const Mask& failed, int32* word,
                            int64 fault) {
  if (any(within(at, failed))) raise_fault(word, int32(fault));
}

}  // namespace ks
