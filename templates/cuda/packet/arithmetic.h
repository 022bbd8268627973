// Pointwise arithmetic. Packed lanes are worked on a word at a time where that is cheaper, and
// otherwise as 32-bit integers.
#pragma once

#include "common/scalar.h"
#include "cuda/packet/mask.h"

namespace ks {
namespace scalar {

// A type in which arithmetic on T does not overflow.
template <class T>
using Arithmetic = If<kIsFloat<T>, T, Wrapping<T>>;

// A negative or oversized count shifts every bit out.
template <class T>
KS_INLINE T shift_left(T a, T count) {
  return Wrapping<T>(count) < 8 * sizeof(T) ? Wrapping<T>(a) << count : 0;
}

template <class T>
KS_INLINE T shift_right(T a, T count) {
  constexpr int kLast = 8 * sizeof(T) - 1;
  return Wrapping<T>(count) <= kLast ? a >> count : a >> kLast >> 1;
}

template <bool Greater, class T>
KS_INLINE T extreme(T a, T b) {
#if __CUDA_ARCH__ >= 800
  if constexpr (kIsSame<T, float32>) {
    T out;
    if constexpr (Greater) asm("max.NaN.f32 %0, %1, %2;" : "=f"(out) : "f"(a), "f"(b));
    if constexpr (!Greater) asm("min.NaN.f32 %0, %1, %2;" : "=f"(out) : "f"(a), "f"(b));
    return out;
  }
#endif
  return (Greater ? a > b : a < b) | (a != a) ? a : b;
}

}  // namespace scalar

namespace detail {

// The top bit of each lane is set aside, so that no carry crosses into the next.
template <class T>
constexpr uint32 kTops = kOnes<T> << (8 * sizeof(T) - 1);

template <class T>
KS_INLINE uint32 add_packed(uint32 a, uint32 b) {
  return ((a & ~kTops<T>)+(b & ~kTops<T>)) ^ ((a ^ b) & kTops<T>);
}

template <class T>
KS_INLINE uint32 sub_packed(uint32 a, uint32 b) {
  return ((a | kTops<T>)-(b & ~kTops<T>)) ^ ((a ^ ~b) & kTops<T>);
}

// Lanes that share a count shift as words. With constant counts only one branch is left.
template <bool Left, class T, int N, int... R>
KS_INLINE Vec<T, N> shift_packed(Operand<T, N, R...> a, const Vec<T, N>& counts) {
  using Register = RegisterOf<T, N>;
  constexpr uint32 kBits = 8 * sizeof(T), kLane = (1u << kBits) - 1;
  const uint32 count = counts.regs[0] & kLane;
  if (N > 1 && count < kBits && (... & (counts.regs[R] == Register(count * kOnes<T>)))) {
    const uint32 kept = (kLane >> count) * kOnes<T>;
    const uint32 fill = kIsSignedInteger<T> ? kLane & ~kept : 0;
    if constexpr (Left) return {{Register((a.regs[R] & kept) << count)...}};
    return {
        {Register((a.regs[R] >> count & kept) | (a.regs[R] >> (kBits - 1) & kOnes<T>)*fill)...}};
  }
  if constexpr (Left) return narrow<T>(bitwise_left_shift(widen(a), widen(counts)));
  return narrow<T>(bitwise_right_shift(widen(a), widen(counts)));
}

}  // namespace detail

// Defines `name` by a whole packed result, and otherwise by register R of the result.
#define KS_BINARY(name, packed, ...)                                    \
  template <class T, int N, int... R>                                   \
  KS_INLINE Vec<T, N> name(Operand<T, N, R...> a, const Vec<T, N>& b) { \
    if constexpr (kIsPacked<T>) {                                       \
      return packed;                                                    \
    } else {                                                            \
      return {{T(__VA_ARGS__)...}};                                     \
    }                                                                   \
  }
#define KS_BY_WORDS(function)                                        \
  {                                                                  \
    {                                                                \
      RegisterOf<T, N>(detail::function<T>(a.regs[R], b.regs[R]))... \
    }                                                                \
  }
#define KS_WIDENED(name) detail::narrow<T>(name(detail::widen(a), detail::widen(b)))

KS_BINARY(add, KS_BY_WORDS(add_packed), scalar::Arithmetic<T>(a.regs[R]) + b.regs[R])
KS_BINARY(sub, KS_BY_WORDS(sub_packed), scalar::Arithmetic<T>(a.regs[R]) - b.regs[R])
KS_BINARY(mul, KS_WIDENED(mul), scalar::Arithmetic<T>(a.regs[R]) * b.regs[R])
KS_BINARY(div, KS_WIDENED(div), scalar::div(a.regs[R], b.regs[R]))
KS_BINARY(minimum, KS_WIDENED(minimum), scalar::extreme<false>(a.regs[R], b.regs[R]))
KS_BINARY(maximum, KS_WIDENED(maximum), scalar::extreme<true>(a.regs[R], b.regs[R]))
KS_BINARY(bitwise_left_shift, detail::shift_packed<true>(a, b),
          scalar::shift_left(a.regs[R], b.regs[R]))
KS_BINARY(bitwise_right_shift, detail::shift_packed<false>(a, b),
          scalar::shift_right(a.regs[R], b.regs[R]))
// For integers; math.h has these two for floats.
KS_BINARY(fmod, KS_WIDENED(fmod), scalar::fmod(a.regs[R], b.regs[R]))
KS_BINARY(pow, KS_WIDENED(pow), scalar::pow(a.regs[R], b.regs[R]))
#undef KS_WIDENED
#undef KS_BY_WORDS
#undef KS_BINARY

template <class T, int N, int... R>
KS_INLINE Vec<T, N> neg(Operand<T, N, R...> a) {
  if constexpr (kIsFloat<T>) {
    return {{-a.regs[R]...}};
  } else {
    return sub(Vec<T, N>{}, a);
  }
}

template <class T, int N, int... R>
KS_INLINE Vec<T, N> abs(Operand<T, N, R...> a) {
  if constexpr (kIsFloat<T>) {
    return {{::fabs(a.regs[R])...}};
  } else if constexpr (kIsSignedInteger<T>) {
    return maximum(a, neg(a));
  } else {
    return a;
  }
}

// Defines `name` for floats as a built-in function on each lane.
#define KS_FLOAT_FUNCTION(name, function)           \
  template <class T, int N, int... R>               \
  KS_INLINE Vec<T, N> name(Operand<T, N, R...> a) { \
    return {{::function(a.regs[R])...}};            \
  }
KS_FLOAT_FUNCTION(floor, floor)
KS_FLOAT_FUNCTION(ceil, ceil)
KS_FLOAT_FUNCTION(trunc, trunc)
KS_FLOAT_FUNCTION(round, rint)
KS_FLOAT_FUNCTION(sqrt, sqrt)

template <class T, int N, int... R>
KS_INLINE Vec<T, N> copysign(Operand<T, N, R...> magnitude, const Vec<T, N>& sign) {
  return {{::copysign(magnitude.regs[R], sign.regs[R])...}};
}

template <class T, int N, int... R>
KS_INLINE Vec<T, N> fma(Operand<T, N, R...> a, const Vec<T, N>& b, const Vec<T, N>& c) {
  return {{::fma(a.regs[R], b.regs[R], c.regs[R])...}};
}

}  // namespace ks
