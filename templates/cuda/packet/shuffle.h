// Moves lanes within a packet, bits within lanes, and packets across a warp.
#pragma once

#include "cuda/packet/type.h"

namespace ks {
namespace detail {

// The word made of these four bytes of v, where -1 is any byte. One prmt draws on two registers.
template <int B0, int B1, int B2, int B3, class V>
KS_INLINE uint32 pick_bytes(const V& v) {
  constexpr auto kRegister = [](int byte) { return byte < 0 ? -1 : byte / 4; };
  constexpr int kR0 = kRegister(B0), kR1 = kRegister(B1), kR2 = kRegister(B2), kR3 = kRegister(B3);
  constexpr int kFirst = kR0 >= 0 ? kR0 : kR1 >= 0 ? kR1 : kR2 >= 0 ? kR2 : kR3 >= 0 ? kR3 : 0;
  constexpr int kSecond = kR1 >= 0 && kR1 != kFirst   ? kR1
                          : kR2 >= 0 && kR2 != kFirst ? kR2
                          : kR3 >= 0                  ? kR3
                                                      : kFirst;
  if constexpr (kR3 >= 0 && kR3 != kFirst && kR3 != kSecond ||
                kR2 >= 0 && kR2 != kFirst && kR2 != kSecond) {
    return __byte_perm(pick_bytes<B0, B1, -1, -1>(v), pick_bytes<-1, -1, B2, B3>(v), 0x7610);
  } else {
    constexpr auto kSlot = [](int byte, int place) {
      return (byte < 0 ? place : byte % 4 + (byte / 4 == kFirst ? 0 : 4)) << 4 * place;
    };
    constexpr int kSelector = kSlot(B0, 0) | kSlot(B1, 1) | kSlot(B2, 2) | kSlot(B3, 3);
    if constexpr (kSelector == 0x3210) return v.regs[kFirst];
    return __byte_perm(v.regs[kFirst], v.regs[kSecond], kSelector);
  }
}

// The byte of the source that goes to byte `at` of a shuffle of `Size`-byte lanes.
template <int Size, int... I>
struct ByteMap {
  static constexpr int kLanes[] = {I..., -1, -1, -1};
  KS_INLINE static constexpr int source(int at) {
    return kLanes[at / Size] < 0 ? -1 : kLanes[at / Size] * Size + at % Size;
  }
};

template <class Result, class Map, class V, int... R>
KS_INLINE Result shuffle_packed(const V& v, Sequence<R...>) {
  return {{typename Result::Register(
      pick_bytes<Map::source(4 * R), Map::source(4 * R + 1), Map::source(4 * R + 2),
                 Map::source(4 * R + 3)>(v))...}};
}

}  // namespace detail

// Lane i of the result is lane I[i] of v, or unspecified where that is -1.
template <int... I, class T, int N>
KS_INLINE Vec<T, sizeof...(I)> shuffle(const Vec<T, N>& v) {
  using Result = Vec<T, sizeof...(I)>;
  static_assert(((I < N) && ...));
  if constexpr (kIsPacked<T>) {
    return detail::shuffle_packed<Result, detail::ByteMap<sizeof(T), I...>>(
        v, typename Result::Registers{});
  } else {
    return {{v.regs[I < 0 ? 0 : I]...}};
  }
}

template <int N, int... R>
KS_INLINE Vec<uint32, N> reverse_bits(Operand<uint32, N, R...> v) {
  return {{__brev(v.regs[R])...}};
}

// All 32 threads of the warp must make the call.
#define KS_WARP_SHUFFLE(name, builtin)                                      \
  template <class T, int N, int... R>                                       \
  KS_INLINE Vec<T, N> name(Operand<T, N, R...> v, int other) {              \
    return {{RegisterOf<T, N>(builtin(0xffffffff, +v.regs[R], other))...}}; \
  }
KS_WARP_SHUFFLE(shuffle_xor, __shfl_xor_sync)  // From thread `this ^ other`.
KS_WARP_SHUFFLE(shuffle_up, __shfl_up_sync)    // From thread `this - other`, if there is one.
KS_WARP_SHUFFLE(shuffle_from, __shfl_sync)     // From thread `other`.
#undef KS_WARP_SHUFFLE

}  // namespace ks
