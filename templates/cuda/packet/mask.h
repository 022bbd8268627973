// Comparisons, selection and bit logic.
#pragma once

#include "cuda/packet/type.h"

namespace ks {

template <class T, int N>
using MaskFor = Vec<Predicate, N>;

#define KS_COMPARISON(name, op)                                              \
  template <class T, int N>                                                  \
  KS_INLINE Vec<Predicate, N> name(const Vec<T, N>& a, const Vec<T, N>& b) { \
    KS_RETURN_REGISTERS(Predicate, N, lane(a, r) op lane(b, r));             \
  }
KS_COMPARISON(eq, ==)
KS_COMPARISON(ne, !=)
KS_COMPARISON(lt, <)
KS_COMPARISON(le, <=)
#undef KS_COMPARISON

// Operands of different types are a mask and a Vec of bool.
#define KS_LOGIC(name, op)                                         \
  template <class A, class B, int N>                               \
  KS_INLINE auto name(const Vec<A, N>& a, const Vec<B, N>& b) {    \
    if constexpr (kIsSame<A, B>) {                                 \
      KS_RETURN_REGISTERS(A, N, a.regs[r] op b.regs[r]);           \
    } else {                                                       \
      static_assert(kIsBoolean<A> && kIsBoolean<B>);               \
      KS_RETURN_REGISTERS(Predicate, N, lane(a, r) op lane(b, r)); \
    }                                                              \
  }
KS_LOGIC(bitwise_and, &)
KS_LOGIC(bitwise_or, |)
KS_LOGIC(bitwise_xor, ^)
#undef KS_LOGIC

template <class T, int N>
KS_INLINE Vec<T, N> bitwise_not(const Vec<T, N>& v) {
  return bitwise_xor(v, splat<T, N>(static_cast<typename Vec<T, N>::Element>(-1)));
}

namespace detail {

// Register r of a packed Vec<T, N> that is all ones where the mask is true.
template <class T, class M, int N>
KS_INLINE uint32 mask_word(const Vec<M, N>& mask, int r) {
  if constexpr (kIsSame<M, bool> && sizeof(T) == 1) return mask.regs[r] * 0xffu;
  constexpr int kPer = Vec<T, N>::kPerRegister;
  constexpr uint32 kLane = kMaxInteger<Unsigned<sizeof(T)>>;
  uint32 bits = 0;
  KS_UNROLL
  for (int k = 0; k < kPer; ++k) bits |= lane(mask, r * kPer + k) ? kLane << k * 8 * sizeof(T) : 0;
  return bits;
}

}  // namespace detail

template <class M, class A, class B, int N>
KS_INLINE auto where(const Vec<M, N>& mask, const Vec<A, N>& a, const Vec<B, N>& b) {
  static_assert(kIsBoolean<M>);
  if constexpr (!kIsSame<A, B>) {
    static_assert(kIsBoolean<A> && kIsBoolean<B>);
    KS_RETURN_REGISTERS(Predicate, N, lane(mask, r) ? lane(a, r) : lane(b, r));
  } else if constexpr (Vec<A, N>::kPerRegister == 1) {
    KS_RETURN_REGISTERS(A, N, lane(mask, r) ? +a.regs[r] : +b.regs[r]);
  } else {
    KS_RETURN_REGISTERS(A, N,
                        b.regs[r] ^ ((a.regs[r] ^ b.regs[r]) & detail::mask_word<A>(mask, r)));
  }
}

template <class B, int N>
KS_INLINE bool any(const Vec<B, N>& mask) {
  uint32 bits = 0;
  KS_UNROLL
  for (int r = 0; r < Vec<B, N>::kRegisters; ++r) bits |= mask.regs[r];
  return bits != 0;
}

template <class B, int N>
KS_INLINE bool all(const Vec<B, N>& mask) {
  return !any(bitwise_not(mask));
}

}  // namespace ks
