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

// Adds the `Step` bytes at p + at to the same place in `words`.
template <int Step>
KS_INLINE void read_piece(const void* p, int at, uint32* words) {
  const void* from = static_cast<const char*>(p) + at;
  uint32* to = words + at / 4;
  if constexpr (Step == 16) {
    const uint4 four = *static_cast<const uint4*>(from);
    to[0] = four.x, to[1] = four.y, to[2] = four.z, to[3] = four.w;
  } else if constexpr (Step == 8) {
    const uint2 two = *static_cast<const uint2*>(from);
    to[0] = two.x, to[1] = two.y;
  } else {
    to[0] |= uint32(*static_cast<const Unsigned<Step>*>(from)) << at % 4 * 8;
  }
}

// Reads bytes [Begin, End): pieces P of `Step` bytes, then narrower ones for what is left.
template <int Begin, int End, int Step, int... P>
KS_INLINE void read(const void* p, uint32* words, Sequence<P...>) {
  (read_piece<Step>(p, Begin + P * Step, words), ...);
  constexpr int kRest = (End - Begin) % Step, kNext = kAccessBytes<kRest, Step>;
  if constexpr (kRest > 0) read<End - kRest, End, kNext>(p, words, Indices<kRest / kNext>{});
}

template <int Step, class V>
KS_INLINE auto piece(const V& v, int at) {
  const int w = at / 4;
  if constexpr (Step == 16) {
    return uint4{word(v, w), word(v, w + 1), word(v, w + 2), word(v, w + 3)};
  } else if constexpr (Step == 8) {
    return uint2{word(v, w), word(v, w + 1)};
  } else {
    return Unsigned<Step>(word(v, w) >> at % 4 * 8);
  }
}

template <bool Streaming, class V, int... P>
KS_INLINE void write(void* p, const V& v, Sequence<P...>) {
  constexpr int kStep = sizeof(V) / sizeof...(P);
  auto* const pieces = static_cast<decltype(piece<kStep>(v, 0))*>(p);
  if constexpr (Streaming) {
    (__stcs(pieces + P, piece<kStep>(v, P * kStep)), ...);
  } else {
    ((pieces[P] = piece<kStep>(v, P * kStep)), ...);
  }
}

template <int Bytes, int Align>
using Pieces = Indices<Bytes / kAccessBytes<Bytes, Align>>;

// Tails of more lanes than this are loops, which compile much faster than a branch per lane.
enum { kUnrolledTail = 8 };

// Moves every lane down by one, and puts `last` on top. A loop can thus visit each lane in turn
// without indexing registers.
template <class T, int N, int... R>
KS_INLINE Vec<T, N> push(Operand<T, N, R...> v, T last) {
  constexpr int kCount = sizeof...(R);
  if constexpr (kIsPacked<T>) {
    const uint32 top = narrow_bits(last);
    return {{__funnelshift_r(v.regs[R], R + 1 < kCount ? v.regs[(R + 1) % kCount] : top,
                             8 * sizeof(T))...}};
  } else {
    return {{(R + 1 < kCount ? v.regs[(R + 1) % kCount] : last)...}};
  }
}

template <class T, class V, int... I>
KS_INLINE void write_first(T* p, const V& v, int count, Sequence<I...>) {
  (void)(... && (I < count && (p[I] = lane(v, I), true)));
}

}  // namespace detail

// Reads exactly Count elements. The other lanes are unspecified.
template <int N, int Count, int Align, class T>
KS_INLINE Vec<T, N> load_prefix(const T* p) {
  constexpr int kBytes = Count * sizeof(T);
  Vec<uint32, (N * sizeof(T) + 3) / 4> words{};
  detail::read<0, kBytes, detail::kAccessBytes<kBytes, Align>>(p, words.regs,
                                                               detail::Pieces<kBytes, Align>{});
  return detail::from_words<T, N>(words, Registers<T, N>{});
}

template <int N, int Align, class T>
KS_INLINE Vec<T, N> load(const T* p) {
  return load_prefix<N, N, Align>(p);
}

// Reads only lanes first <= i < last. The others are zero.
template <int N, class T>
KS_INLINE Vec<T, N> load_lanes(const T* p, int first, int last) {
  const auto read = [=](int i) KS_LAMBDA { return (first <= i) & (i < last) ? T(p[i]) : T{}; };
  if constexpr (N <= detail::kUnrolledTail) {
    return generate<T, N>(read);
  } else {
    Vec<T, N> v{};
#pragma unroll 1
    for (int i = 0; i < N; ++i) v = detail::push(v, read(i));
    return v;
  }
}

template <int Align, class T, class V, int N>
KS_INLINE void store(T* p, const Vec<V, N>& v) {
  static_assert(kIsSame<T, typename Vec<V, N>::Element>);
  if constexpr (kIsFlag<V>) {
    store<Align>(p, cast<bool>(v));
  } else {
    detail::write<false>(p, v, detail::Pieces<sizeof(v), Align>{});
  }
}

// For global memory that will not be read again soon.
template <int Align, class T, class V, int N>
KS_INLINE void store_streaming(T* p, const Vec<V, N>& v) {
  static_assert(kIsSame<T, typename Vec<V, N>::Element>);
  detail::write<true>(p, cast<T>(v), detail::Pieces<N * sizeof(T), Align>{});
}

KS_INLINE void stream_fence() {}

// Writes only lanes i < count.
template <class T, class V, int N>
KS_INLINE void store_first(T* p, const Vec<V, N>& v, int count) {
  if constexpr (N <= detail::kUnrolledTail) {
    detail::write_first(p, v, count, Indices<N>{});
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
  return generate<T, N>([&](int i)
                            KS_LAMBDA { return lane(mask, i) ? T(p[offsets.regs[i]]) : T{}; });
}

// Of lanes with equal offsets, the last wins.
template <class T, class Offset, class V, class B, int N, int... I>
KS_INLINE void scatter(T* p, Operand<Offset, N, I...> offsets, const Vec<V, N>& v,
                       const Vec<B, N>& mask) {
  ((lane(mask, I) ? void(p[offsets.regs[I]] = lane(v, I)) : void()), ...);
}

}  // namespace ks
