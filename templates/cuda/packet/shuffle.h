// Moves lanes within a packet, bits within lanes, and packets across a warp.
#pragma once

#include "cuda/packet/type.h"

namespace ks {
namespace detail {

// One prmt: four bytes chosen from two registers.
struct Pick {
  int first = -1, second = -1, selector = 0;
  bool is_enough = true;
};

// Bytes [begin, end) of word w of a shuffle of `count` lanes of `size` bytes.
KS_INLINE constexpr Pick plan_pick(const int* lanes, int count, int size, int w, int begin,
                                   int end) {
  Pick pick;
  for (int place = 0; place < 4; ++place) {
    const int at = 4 * w + place;
    int slot = place;
    if (place >= begin && place < end && at / size < count && lanes[at / size] >= 0) {
      const int byte = lanes[at / size] * size + at % size;
      int& source = pick.first < 0 || pick.first == byte / 4 ? pick.first : pick.second;
      pick.is_enough &= source < 0 || source == byte / 4;
      source = byte / 4;
      slot = byte % 4 + (source == pick.first ? 0 : 4);
    }
    pick.selector |= slot << 4 * place;
  }
  if (pick.first < 0) pick.first = 0;
  if (pick.second < 0) pick.second = pick.first;
  return pick;
}

template <int... I>
struct Lanes {
  static constexpr int kCount = sizeof...(I);
  static constexpr int kList[] = {I...};
};

template <class Sources, int Size, int W, int Begin = 0, int End = 4, class Register>
KS_INLINE uint32 pick_word(const Register* regs) {
  constexpr Pick kPick = plan_pick(Sources::kList, Sources::kCount, Size, W, Begin, End);
  if constexpr (!kPick.is_enough) {
    return __byte_perm(pick_word<Sources, Size, W, 0, 2>(regs),
                       pick_word<Sources, Size, W, 2, 4>(regs), 0x7610);
  } else if constexpr (kPick.selector == 0x3210) {
    return regs[kPick.first];
  } else {
    return __byte_perm(regs[kPick.first], regs[kPick.second], kPick.selector);
  }
}

template <class T, class Sources, class V, int... R>
KS_INLINE Vec<T, Sources::kCount> shuffle_packed(const V& v, Sequence<R...>) {
  return {{RegisterOf<T, Sources::kCount>(pick_word<Sources, sizeof(T), R>(v.regs))...}};
}

}  // namespace detail

// Lane i of the result is lane I[i] of v, or unspecified where that is -1.
template <int... I, class T, int N>
KS_INLINE Vec<T, sizeof...(I)> shuffle(const Vec<T, N>& v) {
  static_assert(((I < N) && ...));
  if constexpr (kIsPacked<T>) {
    return detail::shuffle_packed<T, detail::Lanes<I...>>(v, Registers<T, sizeof...(I)>{});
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
