// Moves lanes, and bits within lanes.
#pragma once

#include "cpu/packet/type.h"
#include "cpu/packet/x86.h"

namespace ks {

template <int... I, class T, int N>
KS_INLINE Vec<T, sizeof...(I)> shuffle(const Vec<T, N>& v);

namespace detail {

// x86 moves bytes only within 16-byte blocks. A route first brings to each block the four 32-bit
// words that it draws on, and then picks bytes within blocks.
struct Route {
  bool exists = true;
  int word[16] = {};
  uint8 byte[64] = {};
};

// `sources` has a lane index or -1 for each of `count` lanes of `size` bytes.
constexpr Route plan_route(const int* sources, int count, int size) {
  Route route;
  const int per_block = 16 / size;
  for (int block = 0; block * per_block < count; ++block) {
    const int first = block * per_block;
    const int last = first + per_block < count ? first + per_block : count;
    // Whole blocks move more cheaply than words, and shuffles of one source share that move.
    int home = -1;
    bool one_home = true;
    for (int i = first; i < last; ++i) {
      if (sources[i] < 0) continue;
      one_home &= home < 0 || home == sources[i] / per_block;
      home = sources[i] / per_block;
    }
    int* words = route.word + 4 * block;
    int used = 0;
    for (; one_home && used < 4; ++used) words[used] = 4 * (home < 0 ? 0 : home) + used;
    for (int at = first * size; at < last * size; ++at) {
      route.byte[at] = 0x80;
      if (sources[at / size] < 0) continue;
      const int from = sources[at / size] * size + at % size;
      int slot = 0;
      while (slot < used && words[slot] != from / 4) ++slot;
      if (slot == 4) return {false};
      if (slot == used) words[used++] = from / 4;
      route.byte[at] = 4 * slot + from % 4;
    }
  }
  return route;
}

template <int... I>
constexpr int kList[sizeof...(I)] = {I...};
template <int Size, int... I>
constexpr Route kRoute = plan_route(kList<I...>, sizeof...(I), Size);

// Follows a route. Lanes with no source are zero.
template <const Route& Way, class R, int... W, int... B>
KS_INLINE auto follow(R source, Sequence<W...>, Sequence<B...>) {
  const auto words = reg::as<uint32>(source);
  const auto moved = reg::as<uint8>(__builtin_shufflevector(words, words, Way.word[W]...));
  constexpr decltype(moved) kBytes = {Way.byte[B]...};
  return x86::look_up(moved, kBytes);
}

template <int First, int... I, class T, int N, int... J>
KS_INLINE auto shuffle_part(const Vec<T, N>& v, Sequence<J...>) {
  return shuffle<kList<I...>[First + J]...>(v);
}

// Within one register, by the compiler's own choice of instructions.
template <int... I, class R, int... J>
KS_INLINE auto permute(R source, Sequence<J...>) {
  return __builtin_shufflevector(source, source, kList<I...>[J % sizeof...(I)]...);
}

// Lane i is from b if TakeSecond[i], else from a.
template <int... TakeSecond, class R, int... J>
KS_INLINE R blend(R a, R b, Sequence<J...>) {
  return __builtin_shufflevector(
      a, b, (J + kList<TakeSecond...>[J % sizeof...(TakeSecond)] * sizeof...(J))...);
}

// A shuffle whose result is one register of several lanes.
template <int... I, class T, int N>
KS_INLINE RegisterOf<T, sizeof...(I)> shuffle_register(const Vec<T, N>& v) {
  using R = RegisterOf<T, sizeof...(I)>;
  constexpr bool kByBytes = x86::kBytes > 0 && sizeof(T) < 4;
  constexpr bool kHalve = [] {
    if constexpr (kByBytes && !Vec<T, N>::kSplit) return !kRoute<sizeof(T), I...>.exists;
    return Vec<T, N>::kSplit;
  }();
  if constexpr (N * sizeof(T) > 16 && ((I < N / 2) && ...) && (kHalve || sizeof(R) < sizeof(v))) {
    return shuffle_register<I...>(low_half(v));
  } else if constexpr (kHalve) {
    const R high = shuffle_register<(I < N / 2 ? -1 : I - N / 2)...>(high_half(v));
    if constexpr (((I < 0 || I >= N / 2) && ...)) {
      return high;
    } else {
      const R low = shuffle_register<(I < N / 2 ? I : -1)...>(low_half(v));
      if constexpr (kByBytes) return low | high;
      return blend<(I >= N / 2)...>(low, high, Indices<reg::kWidth<R>>{});
    }
  } else if constexpr (kByBytes) {
    return (R)follow<kRoute<sizeof(T), I...>>(v.reg, Indices<sizeof(R) / 4>{},
                                              Indices<sizeof(R)>{});
  } else {
    return permute<I...>(v.reg, Indices<reg::kWidth<R>>{});
  }
}

}  // namespace detail

// Lane i of the result is lane I[i] of v, or unspecified where that is -1.
template <int... I, class T, int N>
KS_INLINE Vec<T, sizeof...(I)> shuffle(const Vec<T, N>& v) {
  constexpr int kLanes = sizeof...(I);
  static_assert(((I < N) && ...));
  if constexpr (kLanes == 1 || N == 1) {
    constexpr int kFirst = detail::kList<I...>[0];
    return splat<T, kLanes>(lane(v, kFirst < 0 ? 0 : kFirst));
  } else if constexpr (Vec<T, kLanes>::kSplit) {
    return {detail::shuffle_part<0, I...>(v, Indices<kLanes / 2>{}),
            detail::shuffle_part<kLanes / 2, I...>(v, Indices<kLanes / 2>{})};
  } else {
    return {detail::shuffle_register<I...>(v)};
  }
}

namespace reg {

template <class R, int... I>
KS_INLINE R reverse_bits(R words, Sequence<I...>) {
  const auto forward = as<uint8>(words);
  const auto bytes = __builtin_shufflevector(forward, forward, (I ^ 3)...);
  if constexpr (x86::kBytes > 0 && sizeof(R) >= 16) {
    constexpr decltype(bytes) kReversed = {(0xf7b3d591e6a2c480 >> I % 16 * 4 & 15)...};
    constexpr decltype(bytes) kReversedHigh = {(0xf7b3d591e6a2c480 >> I % 16 * 4 & 15) << 4 ...};
    return (R)(x86::look_up(kReversedHigh, as<uint8>((R)bytes & 0x0f0f0f0f)) |
               x86::look_up(kReversed, as<uint8>((R)bytes >> 4 & 0x0f0f0f0f)));
  } else {
    R x = (R)bytes;
    x = (x >> 4 & 0x0f0f0f0f) | (x & 0x0f0f0f0f) << 4;
    x = (x >> 2 & 0x33333333) | (x & 0x33333333) << 2;
    return (x >> 1 & 0x55555555) | (x & 0x55555555) << 1;
  }
}

}  // namespace reg

template <int N>
KS_INLINE Vec<uint32, N> reverse_bits(const Vec<uint32, N>& v) {
  if constexpr (Vec<uint32, N>::kSplit) {
    return {reverse_bits(v.low), reverse_bits(v.high)};
  } else {
    return {reg::reverse_bits(v.reg, Indices<sizeof(v.reg)>{})};
  }
}

// Lane j of row i changes places with lane i of row j.
template <class T, int N>
KS_INLINE void transpose(Vec<T, N> (&rows)[N]) {
  if constexpr (N * sizeof(T) > 16) {
    // Transposing four quarters and swapping two of them keeps interleaving within blocks.
    Vec<T, N / 2> quarters[2][2][N / 2];
    KS_UNROLL
    for (int i = 0; i < N; ++i) {
      quarters[i / (N / 2)][0][i % (N / 2)] = low_half(rows[i]);
      quarters[i / (N / 2)][1][i % (N / 2)] = high_half(rows[i]);
    }
    KS_UNROLL
    for (int i = 0; i < 4; ++i) transpose(quarters[i / 2][i % 2]);
    KS_UNROLL
    for (int i = 0; i < N; ++i) {
      rows[i] = join(quarters[0][i / (N / 2)][i % (N / 2)], quarters[1][i / (N / 2)][i % (N / 2)]);
    }
  } else if constexpr (N > 1) {
    constexpr int kWidth = 16 / sizeof(T);
    KS_UNROLL
    for (int round = 1; round < N; round *= 2) {
      Vec<T, N> next[N];
      KS_UNROLL
      for (int i = 0; i < N / 2; ++i) {
        const auto a = rows[i].reg, b = rows[i + N / 2].reg;
        next[2 * i].reg = reg::interleave<0, kWidth>(a, b, Indices<kWidth>{});
        next[2 * i + 1].reg = reg::interleave<N / 2, kWidth>(a, b, Indices<kWidth>{});
      }
      KS_UNROLL
      for (int i = 0; i < N; ++i) rows[i] = next[i];
    }
  }
}

}  // namespace ks
