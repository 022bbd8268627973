// Comparisons, selection and bit logic.
#pragma once

#include "cuda/packet/type.h"

namespace ks {

template <class T, int N>
using MaskFor = Vec<Predicate, N>;

#define KS_COMPARISON(name, op)                                                 \
  template <class T, int N, int... R>                                           \
  KS_INLINE Vec<Predicate, N> name(Operand<T, N, R...> a, const Vec<T, N>& b) { \
    if constexpr (kIsPacked<T>) {                                               \
      return name(detail::widen(a), detail::widen(b));                          \
    } else {                                                                    \
      return {{(a.regs[R] op b.regs[R])...}};                                   \
    }                                                                           \
  }
KS_COMPARISON(eq, ==)
KS_COMPARISON(ne, !=)
KS_COMPARISON(lt, <)
KS_COMPARISON(le, <=)
#undef KS_COMPARISON

namespace detail {

template <class B, int N>
KS_INLINE Vec<Predicate, N> to_mask(const Vec<B, N>& v) {
  static_assert(kIsBoolean<B>, "a mask or a Vec of bool is needed");
  return generate<Predicate, N>([&](int i) KS_LAMBDA { return lane(v, i); });
}

// All ones where the mask is true, in lanes as wide as the packed type T.
template <class T, class B, int N>
KS_INLINE auto spread(const Vec<B, N>& mask) {
  return generate<Signed<sizeof(T)>, N>([&](int i) KS_LAMBDA { return lane(mask, i) ? -1 : 0; });
}

}  // namespace detail

#define KS_LOGIC(name, op)                                             \
  template <class A, class B, int N, int... R>                         \
  KS_INLINE auto name(Operand<A, N, R...> a, const Vec<B, N>& b) {     \
    if constexpr (kIsSame<A, B>) {                                     \
      return Vec<A, N>{{RegisterOf<A, N>(a.regs[R] op b.regs[R])...}}; \
    } else {                                                           \
      return name(detail::to_mask(a), detail::to_mask(b));             \
    }                                                                  \
  }
KS_LOGIC(bitwise_and, &)
KS_LOGIC(bitwise_or, |)
KS_LOGIC(bitwise_xor, ^)
#undef KS_LOGIC

template <class T, int N>
KS_INLINE Vec<T, N> bitwise_not(const Vec<T, N>& v) {
  return bitwise_xor(v, splat<T, N>(typename Vec<T, N>::Element(-1)));
}

template <class M, class A, class B, int N, int... R>
KS_INLINE auto where(const Vec<M, N>& mask, Operand<A, N, R...> a, const Vec<B, N>& b) {
  static_assert(kIsBoolean<M>);
  using Register = RegisterOf<A, N>;
  if constexpr (!kIsSame<A, B>) {
    return where(mask, detail::to_mask(a), detail::to_mask(b));
  } else if constexpr (sizeof...(R) == N) {
    return Vec<A, N>{{(lane(mask, R) ? Register(a.regs[R]) : Register(b.regs[R]))...}};
  } else {
    const auto bits = detail::spread<A>(mask);
    return Vec<A, N>{{Register((a.regs[R] & bits.regs[R]) | (b.regs[R] & ~bits.regs[R]))...}};
  }
}

template <class B, int N, int... R>
KS_INLINE bool any(Operand<B, N, R...> mask) {
  return (mask.regs[R] | ...) != 0;
}

template <class B, int N>
KS_INLINE bool all(const Vec<B, N>& mask) {
  return !any(bitwise_not(mask));
}

}  // namespace ks
