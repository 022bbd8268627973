// One machine register, as the compilers' vector extension knows it.
#pragma once

#include "common/types.h"

// KS_X86_BYTES is the widest operand of the instructions in x86.h; 0 selects portable code.
#if defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512VL__) && defined(__FMA__) && \
    defined(__F16C__)
#define KS_X86_BYTES 64
#elif defined(__AVX2__) && defined(__FMA__) && defined(__F16C__)
#define KS_X86_BYTES 32
#else
#define KS_X86_BYTES 0
#endif

// Any of 16, 32 and 64 is correct on any machine.
#ifndef KS_REGISTER_BYTES
#define KS_REGISTER_BYTES (KS_X86_BYTES ? KS_X86_BYTES : 16)
#endif

namespace ks {

constexpr int kRegisterBytes = KS_REGISTER_BYTES;

namespace reg {

template <class Lane, int Bytes>
struct Declare {
  typedef Lane Type __attribute__((vector_size(Bytes)));
};
template <class Lane, int Bytes>
using Register = typename Declare<Lane, Bytes>::Type;

template <class Lane>
Lane by_value(Lane);
template <class R>
using LaneOf = decltype(by_value(R{}[0]));
template <class R>
constexpr int kWidth = sizeof(R) / sizeof(R{}[0]);

// The same bits as lanes of another type.
template <class Lane, class R>
KS_INLINE Register<Lane, sizeof(R)> as(R r) {
  return (Register<Lane, sizeof(R)>)r;
}

// Lanes First, First + Step, ... of a followed by b.
template <int First, int Step, class R, int... I>
KS_INLINE auto slice(R a, R b, Sequence<I...>) {
  return __builtin_shufflevector(a, b, (First + Step * I)...);
}

// a[First], b[First], a[First + 1], b[First + 1], ... within each group of `Group` lanes.
template <int First, int Group, class R, int... I>
KS_INLINE R interleave(R a, R b, Sequence<I...>) {
  return __builtin_shufflevector(
      a, b, (I / Group * Group + First + I % Group / 2 + I % 2 * sizeof...(I))...);
}

// Half 0 or 1 of a register of 32 bytes or more. g++ sees through these forms of half and concat:
// they cancel each other, and half of a load is a narrower load.
template <int Half, class R>
KS_INLINE Register<LaneOf<R>, sizeof(R) / 2> half(R r) {
  Register<LaneOf<R>, sizeof(R) / 2> part;
  __builtin_memcpy(&part, reinterpret_cast<char*>(&r) + Half * sizeof(part), sizeof(part));
  return part;
}

template <class R>
KS_INLINE Register<LaneOf<R>, 2 * sizeof(R)> concat(R low, R high) {
#if KS_X86_BYTES && !defined(__clang__)
  if constexpr (sizeof(R) == 16) {
    return (Register<LaneOf<R>, 32>)Register<__int128, 32>{(__int128)low, (__int128)high};
  }
#endif
  return slice<0, 1>(low, high, Indices<2 * kWidth<R>>{});
}

// Whether a comparison holds in any lane.
template <class R>
KS_INLINE bool any(R mask) {
  if constexpr (sizeof(R) > 16) {
    return any(half<0>(mask) | half<1>(mask));
  } else if constexpr (sizeof(R) == 16) {
#ifdef __SSE2__
    return __builtin_ia32_pmovmskb128(as<char>(mask)) != 0;
#else
    return (as<uint64>(mask)[0] | as<uint64>(mask)[1]) != 0;
#endif
  } else {
    return mask[0] != 0;
  }
}

// Subtracting zero is the one operation that keeps every value, -0.0 included.
template <class R, class Lane>
KS_INLINE R splat(Lane value) {
  return value - R{};
}

}  // namespace reg
}  // namespace ks
