// Comparisons, selection and bit logic. A comparison's flags are as wide as its operands.
#pragma once

#include "cpu/packet/resize.h"

namespace ks {

template <class T, int N>
using MaskFor = Vec<Flag<sizeof(T)>, N>;

#define KS_COMPARISON(name, op)                                          \
  template <class T, int N>                                              \
  KS_INLINE MaskFor<T, N> name(const Vec<T, N>& a, const Vec<T, N>& b) { \
    if constexpr (Vec<T, N>::kSplit) {                                   \
      return {name(a.low, b.low), name(a.high, b.high)};                 \
    } else {                                                             \
      return {(typename MaskFor<T, N>::Register)(a.reg() op b.reg())};   \
    }                                                                    \
  }
KS_COMPARISON(eq, ==)
KS_COMPARISON(ne, !=)
KS_COMPARISON(lt, <)
KS_COMPARISON(le, <=)
#undef KS_COMPARISON

namespace detail {

// Bools or flags of any width, as flags of this width.
template <int Bytes, class B, int N>
KS_INLINE Vec<Flag<Bytes>, N> to_mask(const Vec<B, N>& v) {
  static_assert(kIsBoolean<B>, "a mask or a Vec of bool is needed");
  if constexpr (kIsSame<B, Flag<Bytes>>) {
    return v;
  } else if constexpr (kIsFlag<B>) {
    return bitcast<Flag<Bytes>>(resize<Signed<Bytes>>(bitcast<Lane<B>>(v)));
  } else {
    return lt(Vec<Signed<Bytes>, N>{}, resize<Signed<Bytes>>(bitcast<uint8>(v)));
  }
}

// The width at which two kinds of boolean meet.
template <class A, class B>
constexpr int kMeetingBytes = sizeof(A) > sizeof(B) ? sizeof(A) : sizeof(B);

}  // namespace detail

#define KS_LOGIC(name, op)                                                 \
  template <class A, class B, int N>                                       \
  KS_INLINE auto name(const Vec<A, N>& a, const Vec<B, N>& b) {            \
    if constexpr (!kIsSame<A, B>) {                                        \
      constexpr int kBytes = detail::kMeetingBytes<A, B>;                  \
      return name(detail::to_mask<kBytes>(a), detail::to_mask<kBytes>(b)); \
    } else if constexpr (Vec<A, N>::kSplit) {                              \
      return Vec<A, N>{name(a.low, b.low), name(a.high, b.high)};          \
    } else {                                                               \
      return Vec<A, N>{a.reg() op b.reg()};                                \
    }                                                                      \
  }
KS_LOGIC(bitwise_and, &)
KS_LOGIC(bitwise_or, |)
KS_LOGIC(bitwise_xor, ^)
#undef KS_LOGIC

template <class T, int N>
KS_INLINE Vec<T, N> bitwise_not(const Vec<T, N>& v) {
  return bitwise_xor(v, splat<T, N>(static_cast<typename Vec<T, N>::Element>(-1)));
}

template <class M, class A, class B, int N>
KS_INLINE auto where(const Vec<M, N>& mask, const Vec<A, N>& a, const Vec<B, N>& b) {
  if constexpr (!kIsSame<A, B>) {
    constexpr int kBytes = detail::kMeetingBytes<A, B>;
    return where(mask, detail::to_mask<kBytes>(a), detail::to_mask<kBytes>(b));
  } else if constexpr (!kIsSame<M, Flag<sizeof(A)>>) {
    return where(detail::to_mask<sizeof(A)>(mask), a, b);
  } else if constexpr (Vec<A, N>::kSplit) {
    return Vec<A, N>{where(mask.low, a.low, b.low), where(mask.high, a.high, b.high)};
  } else {
    return Vec<A, N>{mask.reg() < 0 ? a.reg() : b.reg()};
  }
}

template <class B, int N>
KS_INLINE bool any(const Vec<B, N>& mask) {
  if constexpr (Vec<B, N>::kSplit) {
    return any(bitwise_or(mask.low, mask.high));
  } else if constexpr (N * sizeof(B) >= 16) {
    return reg::any(detail::to_mask<sizeof(B)>(mask).reg());
  } else {
    return reg::as<Unsigned<N * sizeof(B)>>(mask.reg())[0] != 0;
  }
}

template <class B, int N>
KS_INLINE bool all(const Vec<B, N>& mask) {
  return !any(bitwise_not(mask));
}

}  // namespace ks
