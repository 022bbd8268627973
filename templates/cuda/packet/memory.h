// Loads and stores, each as wide as the proven alignment allows, up to 16 bytes.
#pragma once

#include "cuda/packet/cast.h"

#include "common/lanes.h"

namespace ks {
namespace detail {

// The widest access to `Bytes` bytes at this alignment.
template <int Bytes, int Align, int Most = (Bytes < Align ? Bytes : Align)>
constexpr int kAccessBytes = Most >= 16  ? 16
                             : Most >= 8 ? 8
                             : Most >= 4 ? 4
                             : Most >= 2 ? 2
                                         : 1;

// Fills bytes [Begin, End) of `words` from the same bytes at p.
template <int Begin, int End, int Align, int Words>
KS_INLINE void read(const void* p, Vec<uint32, Words>& words) {
  constexpr int kStep = kAccessBytes<End - Begin, Align>;
  constexpr int kRest = End - (End - Begin) % kStep;
  KS_UNROLL
  for (int at = Begin; at < kRest; at += kStep) {
    const void* from = static_cast<const char*>(p) + at;
    uint32* to = words.regs + at / 4;
    if constexpr (kStep == 16) {
      const uint4 four = *static_cast<const uint4*>(from);
      to[0] = four.x, to[1] = four.y, to[2] = four.z, to[3] = four.w;
    } else if constexpr (kStep == 8) {
      const uint2 two = *static_cast<const uint2*>(from);
      to[0] = two.x, to[1] = two.y;
    } else {
      to[0] |= uint32(*static_cast<const Unsigned<kStep>*>(from)) << at % 4 * 8;
    }
  }
  if constexpr (kRest < End) read<kRest, End, Align>(p, words);
}

template <bool Streaming, class Piece>
KS_INLINE void put(void* p, Piece piece) {
  if constexpr (Streaming) {
    __stcs(static_cast<Piece*>(p), piece);
  } else {
    *static_cast<Piece*>(p) = piece;
  }
}

template <int Align, bool Streaming, class T, int N>
KS_INLINE void write(T* p, const Vec<T, N>& v) {
  constexpr int kStep = kAccessBytes<N * sizeof(T), Align>;
  KS_UNROLL
  for (int at = 0; at < Vec<T, N>::kBytes; at += kStep) {
    void* to = reinterpret_cast<char*>(p) + at;
    const int w = at / 4;
    if constexpr (kStep == 16) {
      put<Streaming>(to, uint4{word(v, w), word(v, w + 1), word(v, w + 2), word(v, w + 3)});
    } else if constexpr (kStep == 8) {
      put<Streaming>(to, uint2{word(v, w), word(v, w + 1)});
    } else {
      put<Streaming>(to, Unsigned<kStep>(word(v, w) >> at % 4 * 8));
    }
  }
}

// Tails of more lanes than this are loops, which compile much faster than a branch per lane.
constexpr int kUnrolledTail = 8;

// Moves every lane down by one, and puts `last` on top. A loop can thus visit each lane in turn
// without indexing registers.
template <class T, int N>
KS_INLINE Vec<T, N> push(const Vec<T, N>& v, T last) {
  constexpr int kCount = Vec<T, N>::kRegisters;
  if constexpr (Vec<T, N>::kPacked) {
    KS_RETURN_REGISTERS(
        T, N,
        __funnelshift_r(v.regs[r], r + 1 < kCount ? v.regs[(r + 1) % kCount] : narrow_bits(last),
                        8 * sizeof(T)));
  } else {
    KS_RETURN_REGISTERS(T, N, r + 1 < kCount ? v.regs[(r + 1) % kCount] : last);
  }
}

}  // namespace detail

// Reads exactly Count elements. The other lanes are unspecified.
template <int N, int Count, int Align, class T>
KS_INLINE Vec<T, N> load_prefix(const T* p) {
  constexpr int kBytes = N * sizeof(T);
  Vec<uint32, (kBytes + 3) / 4> words{};
  detail::read<0, Count * sizeof(T), Align>(p, words);
  if constexpr (kBytes < 4) {
    return {{RegisterOf<T, N>(words.regs[0])}};
  } else {
    return bitcast<T>(words);
  }
}

template <int N, int Align, class T>
KS_INLINE Vec<T, N> load(const T* p) {
  return load_prefix<N, N, Align>(p);
}

// Reads only lanes first <= i < last. The others are zero.
template <int N, class T>
KS_INLINE Vec<T, N> load_lanes(const T* p, int first, int last) {
  if constexpr (N <= detail::kUnrolledTail) {
    KS_RETURN_LANES(T, N, first <= i && i < last ? T(p[i]) : T{});
  } else {
    Vec<T, N> v{};
#pragma unroll 1
    for (int i = 0; i < N; ++i) v = detail::push(v, first <= i && i < last ? T(p[i]) : T{});
    return v;
  }
}

template <int Align, class T, class V, int N>
KS_INLINE void store(T* p, const Vec<V, N>& v) {
  static_assert(kIsSame<T, typename Vec<V, N>::Element>);
  detail::write<Align, false>(p, cast<T>(v));
}

// For global memory that will not be read again soon.
template <int Align, class T, class V, int N>
KS_INLINE void store_streaming(T* p, const Vec<V, N>& v) {
  static_assert(kIsSame<T, typename Vec<V, N>::Element>);
  detail::write<Align, true>(p, cast<T>(v));
}

KS_INLINE void stream_fence() {}

// Writes only lanes i < count.
template <class T, class V, int N>
KS_INLINE void store_first(T* p, const Vec<V, N>& v, int count) {
  if constexpr (N <= detail::kUnrolledTail) {
    KS_UNROLL
    for (int i = 0; i < N; ++i) {
      if (i < count) p[i] = lane(v, i);
    }
  } else {
    Vec<T, N> rest = cast<T>(v);
#pragma unroll 1
    for (int i = 0; i < count && i < N; ++i) {
      p[i] = lane(rest, 0);
      rest = detail::push(rest, T{});
    }
  }
}

// Lanes that the mask leaves out touch nothing and are zero.
template <class T, class Offset, class B, int N>
KS_INLINE Vec<T, N> gather(const T* p, const Vec<Offset, N>& offsets, const Vec<B, N>& mask) {
  KS_RETURN_LANES(T, N, lane(mask, i) ? T(p[offsets.regs[i]]) : T{});
}

// Of lanes with equal offsets, the last wins.
template <class T, class Offset, class V, class B, int N>
KS_INLINE void scatter(T* p, const Vec<Offset, N>& offsets, const Vec<V, N>& v,
                       const Vec<B, N>& mask) {
  KS_UNROLL
  for (int i = 0; i < N; ++i) {
    if (lane(mask, i)) p[offsets.regs[i]] = lane(v, i);
  }
}

}  // namespace ks
