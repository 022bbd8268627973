// Pointwise arithmetic: first on one register, then on packets.
#pragma once

#include "common/scalar.h"
#include "cpu/packet/resize.h"

namespace ks {
namespace reg {

template <class R>
constexpr bool kHoldsFloats = kIsFloat<LaneOf<R>>;

template <class R>
using UnsignedLike = Register<Unsigned<sizeof(R{}[0])>, sizeof(R)>;

template <class R>
KS_INLINE UnsignedLike<R> sign_bit(R a) {
  return (UnsignedLike<R>)a & (UnsignedLike<R>)-R{};
}

template <class R>
KS_INLINE R abs(R a) {
  if constexpr (kHoldsFloats<R>) {
    return (R)((UnsignedLike<R>)a & ~(UnsignedLike<R>)-R{});
  } else {
    return a < 0 ? -a : a;
  }
}

// For a magnitude whose sign bit is clear.
template <class R>
KS_INLINE R with_sign_of(R sign, R magnitude) {
  return (R)((UnsignedLike<R>)magnitude | sign_bit(sign));
}

template <class R>
KS_INLINE R copysign(R magnitude, R sign) {
  return with_sign_of(sign, abs(magnitude));
}

// Both give b if either operand is NaN.
template <class R>
KS_INLINE R min(R a, R b) {
  if constexpr (kHoldsFloats<R> && x86::kFits<R>) return x86::min(a, b);
  return a < b ? a : b;
}
template <class R>
KS_INLINE R max(R a, R b) {
  if constexpr (kHoldsFloats<R> && x86::kFits<R>) return x86::max(a, b);
  return a > b ? a : b;
}

// `result`, but NaN wherever `a` is. A true comparison is all ones, which is a NaN.
template <class R>
KS_INLINE R keep_nan(R a, R result) {
  if constexpr (kHoldsFloats<R>) return (R)((UnsignedLike<R>)result | (UnsignedLike<R>)(a != a));
  return result;
}

// Defines `name` as an x86 instruction, or else as a C function on each lane.
#define KS_FLOAT_FUNCTION(name, instruction, function)                                   \
  template <class R, class... More>                                                      \
  KS_INLINE R name(R a, More... more) {                                                  \
    if constexpr (x86::kFits<R>) return x86::instruction(a, more...);                    \
    for (int i = 0; i < kWidth<R>; ++i) {                                                \
      if constexpr (sizeof(a[0]) == 4) a[i] = __builtin_##function##f(a[i], more[i]...); \
      if constexpr (sizeof(a[0]) == 8) a[i] = __builtin_##function(a[i], more[i]...);    \
    }                                                                                    \
    return a;                                                                            \
  }
KS_FLOAT_FUNCTION(round, round<0>, rint)
KS_FLOAT_FUNCTION(floor, round<1>, floor)
KS_FLOAT_FUNCTION(ceil, round<2>, ceil)
KS_FLOAT_FUNCTION(trunc, round<3>, trunc)
KS_FLOAT_FUNCTION(sqrt, sqrt, sqrt)
KS_FLOAT_FUNCTION(fma, fma, fma)
#undef KS_FLOAT_FUNCTION

// x86 has no product of bytes. Taking the even and the odd ones where they lie needs no shuffle.
template <class R>
KS_INLINE R mul(R a, R b) {
  if constexpr (sizeof(a[0]) == 1 && x86::kFits<R>) {
    using Words = Register<uint16, sizeof(R)>;
    const Words x = (Words)a, y = (Words)b;
    return (R)(((x * y) & 0xff) | ((x & 0xff00) * (y >> 8)));
  } else {
    return a * b;
  }
}

// Integer division never sees a divisor that traps. With a constant divisor the guards fold away.
template <class T, class R>
KS_INLINE R div(R a, R b) {
  if constexpr (kIsFloat<T>) {
    return a / b;
  } else if constexpr (kIsSignedInteger<T>) {
    const auto trivial = (b == 0) | (b == -1);
    return trivial ? a * b : a / (trivial ? R{} + 1 : b);
  } else {
    return b == 0 ? b : a / (b == 0 ? R{} + 1 : b);
  }
}

template <class T, class R>
KS_INLINE R fmod(R a, R b) {
  if constexpr (kIsSignedInteger<T>) {
    return a % (((b == 0) | (b == -1)) ? R{} + 1 : b);
  } else {
    return a % (b == 0 ? R{} + 1 : b);
  }
}

// A negative or oversized count shifts every bit out.
template <class T, class R>
KS_INLINE R shift_left(R a, R count) {
  constexpr T kLast = 8 * sizeof(T) - 1;
  return (count & T(~kLast)) == 0 ? (R)((UnsignedLike<R>)a << (UnsignedLike<R>)(count & kLast))
                                  : R{};
}

template <class T, class R>
KS_INLINE R shift_right(R a, R count) {
  constexpr T kLast = 8 * sizeof(T) - 1;
  if constexpr (kIsSignedInteger<T>) {
    return a >> ((count & T(~kLast)) == 0 ? count : R{} + kLast);
  } else {
    return (count & T(~kLast)) == 0 ? a >> (count & kLast) : R{};
  }
}

// Whether the compiler knows that all lanes hold the same constant.
template <class R, int... I>
KS_INLINE bool is_one_constant(R r, Sequence<I...>) {
  const auto words = as<uint64>(r ^ r[0]);
  const bool differ = (words[I] | ...) != 0;
  return __builtin_constant_p(differ) && !differ;
}

}  // namespace reg

KS_BINARY(add, a + b)
KS_BINARY(sub, a - b)
KS_BINARY(mul, reg::mul(a, b))
KS_BINARY(div, reg::div<T>(a, b))
KS_BINARY(fmod, reg::fmod<T>(a, b))
// The test for NaN falls on b, which is the operand that is often constant.
KS_BINARY(minimum, reg::keep_nan(b, reg::min(b, a)))
KS_BINARY(maximum, reg::keep_nan(b, reg::max(b, a)))
KS_BINARY(copysign, reg::copysign(a, b))
KS_UNARY(neg, -)
KS_UNARY(abs, reg::abs)
KS_UNARY(floor, reg::floor)
KS_UNARY(ceil, reg::ceil)
KS_UNARY(trunc, reg::trunc)
KS_UNARY(round, reg::round)
KS_UNARY(sqrt, reg::sqrt)

// Bytes, and on AVX2 16-bit lanes, shift only by a count that they all share. Otherwise they are
// widened.
#define KS_SHIFT(name, function)                                                                  \
  template <class T, int N>                                                                       \
  KS_INLINE Vec<T, N> name(const Vec<T, N>& a, const Vec<T, N>& count) {                          \
    if constexpr (Vec<T, N>::kSplit) {                                                            \
      return {name(a.low, count.low), name(a.high, count.high)};                                  \
    } else {                                                                                      \
      if constexpr (x86::kBytes > 0 && sizeof(T) < (x86::kMasks ? 2 : 4) && N > 1) {              \
        if (!reg::is_one_constant(count.reg(), Indices<sizeof(count) / 8>{})) {                   \
          return detail::resize<T>(name(detail::resize<int32>(a), detail::resize<int32>(count))); \
        }                                                                                         \
      }                                                                                           \
      return {reg::function<T>(a.reg(), count.reg())};                                            \
    }                                                                                             \
  }
KS_SHIFT(bitwise_left_shift, shift_left)
KS_SHIFT(bitwise_right_shift, shift_right)
#undef KS_SHIFT

template <class T, int N>
KS_INLINE Vec<T, N> fma(const Vec<T, N>& a, const Vec<T, N>& b, const Vec<T, N>& c) {
  if constexpr (Vec<T, N>::kSplit) {
    return {fma(a.low, b.low, c.low), fma(a.high, b.high, c.high)};
  } else {
    return {reg::fma(a.reg(), b.reg(), c.reg())};
  }
}

// For integers; math.h has pow and fmod for floats.
template <class T, int N>
KS_INLINE Vec<T, N> pow(const Vec<T, N>& base, const Vec<T, N>& exponent) {
  return detail::each_lane([](T a, T b) KS_LAMBDA { return scalar::pow(a, b); }, base, exponent);
}

}  // namespace ks
