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

constexpr int lanes_for(int width) { return width <= 1 ? 1 : 2 * lanes_for((width + 1) / 2); }

// Columns [Width * packet, Width * packet + count) of one segment of one line. The lanes past
// `count` are spare: they compute, but write no memory and reach no result. A width that is not a
// power of two, which suits 3-bit fields or RGB pixels, always leaves some.
template <int Width, bool Whole>
struct Packet {
  static constexpr int kWidth = Width;
  static constexpr int kLanes = lanes_for(Width);
  static constexpr bool kWhole = Whole;

  Index line, segment, packet;
  int count = Width;
  int slot = 0;  // Numbers the packets that one thread visits in a pass.

  KS_INLINE bool is_tail() const { return !Whole && count < Width; }
  KS_INLINE Packet<Width, true> as_whole() const { return {line, segment, packet, Width, slot}; }
};

// A line's packets, numbered segment by segment. Without `Tail`, the width divides `columns`.
template <int Width, bool Tail>
struct Lattice {
  Index segments, columns;

  KS_INLINE Index whole_packets() const { return quotient(columns, Width); }
  KS_INLINE Index packets() const { return Tail ? ceil_quotient(columns, Width) : whole_packets(); }
  KS_INLINE Index size() const { return segments * packets(); }

  KS_INLINE Packet<Width, !Tail> at(Index line, Index item, int slot = 0) const {
    const Index segment = segments == 1 ? 0 : quotient(item, packets());
    return in_segment(line, segment, item - segment * packets(), slot);
  }

  // The packet that is `distance` items on. Steps of one distance share their division.
  KS_INLINE Packet<Width, !Tail> after(const Packet<Width, !Tail>& from, Index distance) const {
    const Index skipped = segments == 1 ? 0 : quotient(distance, packets());
    const Index rest = distance - skipped * packets();
    const Index packet = from.packet + rest;
    const bool wraps = segments != 1 && rest != 0 && packet >= packets();
    return in_segment(from.line, from.segment + skipped + wraps,
                      wraps ? packet - packets() : packet, from.slot);
  }

  KS_INLINE Packet<Width, !Tail> in_segment(Index line, Index segment, Index packet,
                                            int slot) const {
    return {line, segment, packet, Tail ? int(least(columns - packet * Width, Width)) : Width,
            slot};
  }
};

// Calls f with a whole packet if it can, which spares f its checks.
template <class At, class F>
KS_INLINE void visit(const At& at, F& f) {
  if (!at.is_tail()) {
    f(at.as_whole());
  } else if constexpr (!At::kWhole) {
    f(at);
  }
}

// `mask`, less the spare lanes.
template <class At, class Mask>
KS_INLINE auto within(const At& at, const Mask& mask) {
  if constexpr (At::kWhole && At::kWidth == At::kLanes) {
    return mask;
  } else {
    return bitwise_and(mask, lt(iota<int32, At::kLanes>(0), splat<int32, At::kLanes>(at.count)));
  }
}

template <int Align, class At, class T>
KS_INLINE Vec<T, At::kLanes> read_run(const At& at, const T* p) {
  if constexpr (!At::kWhole) {
    if (at.is_tail()) return load_lanes<At::kLanes>(p, 0, at.count);
  }
  return load_prefix<At::kLanes, At::kWidth, Align>(p);
}

// An element that all lanes share.
template <class At, class T>
KS_INLINE Vec<T, 1> read_one(const At& at, const T* p) {
  return At::kWhole || at.count > 0 ? load<1, sizeof(T)>(p) : Vec<T, 1>{};
}

// `Count` elements from `first`, which hold all that the lanes need. A tail's spare lanes may need
// elements beyond the buffer's `size`.
template <int Count, int Align, class At, class T>
KS_INLINE auto read_window(const At& at, const T* p, Index first, Index size) {
  constexpr int kLanes = lanes_for(Count * sizeof(T) < 4 ? 4 / sizeof(T) : Count);
  if constexpr (!At::kWhole) {
    if (at.is_tail()) {
      return load_lanes<kLanes>(p + first, int(least(most(-first, 0), kLanes)),
                                int(least(most(size - first, 0), Count)));
    }
  }
  return load_prefix<kLanes, Count, Align>(p + first);
}

template <class At, class T, class Offsets, class Mask>
KS_INLINE auto read_each(const At& at, const T* p, const Offsets& offsets, const Mask& mask) {
  return gather(p, offsets, within(at, mask));
}

template <class At, class T, class Offsets>
KS_INLINE auto read_each(const At& at, const T* p, const Offsets& offsets) {
  if constexpr (At::kWhole && At::kWidth == At::kLanes) {
    return gather(p, offsets);
  } else {
    return read_each(at, p, offsets, splat<bool, At::kLanes>(true));
  }
}

// `Run` neighbours from address(i), for each i that starts a run of lanes.
template <int Lanes, int Run, int Align, int First = 0, class F>
KS_INLINE auto read_runs(const F& address) {
  if constexpr (Lanes == Run) {
    return load<Run, Align>(address(First));
  } else {
    return join(read_runs<Lanes / 2, Run, Align, First>(address),
                read_runs<Lanes / 2, Run, Align, First + Lanes / 2>(address));
  }
}

template <class Mask, class F>
KS_INLINE auto read_if(const Mask& uniform, F read) {
  return lane(uniform, 0) ? read() : decltype(read()){};
}

// For masks that are mostly all true or all false, as at the seams of a concatenation.
template <int Align, class At, class T, class Mask>
KS_INLINE Vec<T, At::kLanes> read_run_where(const At& at, const T* p, const Mask& mask) {
  if (!any(within(at, bitwise_not(mask)))) return read_run<Align>(at, p);
  const auto wanted = within(at, mask);
  return any(wanted) ? gather(p, iota<int32, At::kLanes>(0), wanted) : Vec<T, At::kLanes>{};
}

template <int Count, int Align, class T, int N>
KS_INLINE void store_prefix(T* p, const Vec<T, N>& v) {
  constexpr int kHalfBytes = N / 2 * sizeof(T);
  if constexpr (Count == N) {
    store<Align>(p, v);
  } else if constexpr (Count <= N / 2) {
    store_prefix<Count, Align>(p, low_half(v));
  } else {
    store<Align>(p, low_half(v));
    store_prefix<Count - N / 2, (Align < kHalfBytes ? Align : kHalfBytes)>(p + N / 2, high_half(v));
  }
}

template <int Align, bool Streaming, class At, class T, class V>
KS_INLINE void write_run(const At& at, T* p, const V& v) {
  if constexpr (!At::kWhole) {
    if (at.is_tail()) return store_first(p, v, at.count);
  }
  if constexpr (At::kWidth < At::kLanes) {
    store_prefix<At::kWidth, Align>(p, cast<T>(v));
  } else if constexpr (Streaming) {
    store_streaming<Align>(p, v);
  } else {
    store<Align>(p, v);
  }
}

template <class At, class T, class Offsets, class V, class Mask>
KS_INLINE void write_each(const At& at, T* p, const Offsets& offsets, const V& v,
                          const Mask& mask) {
  scatter(p, offsets, v, within(at, mask));
}

template <class At, class Mask>
KS_INLINE void report_fault(const At& at, const Mask& failed, int32* word, int64 fault) {
  if (any(within(at, failed))) raise_fault(word, int32(fault));
}

}  // namespace ks
