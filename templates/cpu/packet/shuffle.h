// Moves lanes, and bits within lanes.
#pragma once

#include "cpu/packet/type.h"
#include "cpu/packet/x86.h"

namespace ks {

template <int... I, class T, int N>
KS_INLINE Vec<T, sizeof...(I)> shuffle(const Vec<T, N>& v);

namespace detail {

// x86 moves bytes only within 16-byte blocks, and 32-bit words anywhere. A route is one move of
// each kind. Spreading moves words first, and gathering moves bytes first.
struct Route {
  enum Kind { None, Spread, Gather } kind = None;
  int word[16] = {};
  uint8 byte[64] = {};
};

constexpr uint8 kZeroByte = 0x80;

// Brings to each block the four words it draws on. `from` has a source byte, or -1, per byte.
constexpr Route plan_spread(const int* from, int bytes) {
  Route route{Route::Spread};
  for (int first = 0; first < bytes; first += 16) {
    // Whole blocks move more cheaply than words, and shuffles of one source share that move.
    int home = -1;
    bool one_home = true;
    for (int at = first; at < first + 16; ++at) {
      if (from[at] < 0) continue;
      one_home &= home < 0 || home == from[at] / 16;
      home = from[at] / 16;
    }
    int* words = route.word + first / 4;
    int used = 0;
    for (; one_home && used < 4; ++used) words[used] = 4 * (home < 0 ? 0 : home) + used;
    for (int at = first; at < first + 16; ++at) {
      route.byte[at] = kZeroByte;
      if (from[at] < 0) continue;
      int slot = 0;
      while (slot < used && words[slot] != from[at] / 4) ++slot;
      if (slot == 4) return {};
      if (slot == used) words[used++] = from[at] / 4;
      route.byte[at] = 4 * slot + from[at] % 4;
    }
  }
  return route;
}

// Builds each word of the result in the block that has its bytes. Word 3 is left zero.
constexpr Route plan_gather(const int* from, int bytes) {
  Route route{Route::Gather};
  for (uint8& byte : route.byte) byte = kZeroByte;
  int used[4] = {};
  for (int first = 0; first < bytes; first += 4) {
    int& word = route.word[first / 4] = 3;
    for (int at = first; at < first + 4; ++at) {
      if (from[at] < 0) continue;
      const int block = from[at] / 16;
      if (word == 3 && used[block] == 3) return {};
      if (word == 3) word = 4 * block + used[block]++;
      if (word / 4 != block) return {};
      route.byte[4 * word + at % 4] = from[at] % 16;
    }
  }
  return route;
}

// `lanes` has a source lane, or -1, for each of `count` lanes of `size` bytes.
constexpr Route plan_route(const int* lanes, int count, int size) {
  const int bytes = count * size < 16 ? 16 : count * size;
  int from[64] = {};
  for (int at = 0; at < bytes; ++at) {
    const int lane = at < count * size ? lanes[at / size] : -1;
    from[at] = lane < 0 ? -1 : lane * size + at % size;
  }
  const Route spread = plan_spread(from, bytes);
  return spread.kind != Route::None ? spread : plan_gather(from, bytes);
}

template <int... I>
constexpr int kList[sizeof...(I)] = {I...};
template <int Size, int... I>
constexpr Route kRoute = plan_route(kList<I...>, sizeof...(I), Size);

template <const Route& Way, class R, int... W>
KS_INLINE auto move_words(R source, Sequence<W...>) {
  if constexpr (sizeof(R) == 16 && sizeof...(W) == 8) {
    return reg::as<uint32>(reg::concat(source, source));
  } else if constexpr (x86::kMasks && sizeof(R) < 64 && sizeof...(W) == 16) {
    // g++ would go through memory.
    return x86::look_up_32(reg::Register<uint32, 64>{Way.word[W]...}, source);
  } else {
    return __builtin_shufflevector(reg::as<uint32>(source), reg::as<uint32>(source),
                                   Way.word[W]...);
  }
}

template <const Route& Way, class R, int... B>
KS_INLINE auto move_bytes(R source, Sequence<B...>) {
  if constexpr (((Way.byte[B] == B % 16) && ...)) return reg::as<uint8>(source);
  return x86::look_up(reg::as<uint8>(source), reg::Register<uint8, sizeof(R)>{Way.byte[B]...});
}

// Lanes with no source come out zero.
template <class Out, const Route& Way, class R>
KS_INLINE Out follow(R source) {
  constexpr Indices<sizeof(Out) / 4> kWords;
  if constexpr (Way.kind == Route::Spread) {
    return (Out)move_bytes<Way>(move_words<Way>(source, kWords), Indices<sizeof(Out)>{});
  } else {
    return (Out)move_words<Way>(move_bytes<Way>(source, Indices<sizeof(R)>{}), kWords);
  }
}

template <int First, int... I, class T, int N, int... J>
KS_INLINE auto shuffle_part(const Vec<T, N>& v, Sequence<J...>) {
  return shuffle<kList<I...>[First + J]...>(v);
}

// Lanes of `Words` 32-bit words each, in 64 bytes.
template <int Words, int... I, class R, int... W>
KS_INLINE auto permute_words(R source, Sequence<W...>) {
  return x86::look_up_32(
      reg::Register<int32, 64>{kList<I...>[W / Words % sizeof...(I)] * Words + W % Words...},
      source);
}

// Within one register, mostly by the compiler's own choice of instructions. But g++ 12 widens to 64
// bytes through memory, and for eight lanes of 64 bits it may give a wrong result.
template <int... I, class R, int... J>
KS_INLINE auto permute(R source, Sequence<J...>) {
  constexpr int kSize = sizeof(source[0]);
  constexpr bool kWidens = sizeof(R) < 64 && sizeof...(J) * kSize == 64;
  if constexpr (x86::kMasks && (kWidens || (sizeof(R) == 64 && kSize == 8))) {
    const auto moved =
        reg::as<reg::LaneOf<R>>(permute_words<kSize / 4, I...>(source, Indices<16>{}));
    return __builtin_shufflevector(moved, moved, J...);
  } else {
    return __builtin_shufflevector(source, source, kList<I...>[J % sizeof...(I)]...);
  }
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
    if constexpr (kByBytes && !Vec<T, N>::kSplit)
      return kRoute<sizeof(T), I...>.kind == Route::None;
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
    return follow<R, kRoute<sizeof(T), I...>>(v.reg());
  } else {
    return permute<I...>(v.reg(), Indices<reg::kWidth<R>>{});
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
    return {reg::reverse_bits(v.reg(), Indices<sizeof(v.reg())>{})};
  }
}

}  // namespace ks
