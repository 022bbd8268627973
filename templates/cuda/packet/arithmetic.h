// Pointwise arithmetic. Packed lanes are worked on a word at a time where that is cheaper.
#pragma once

#include "common/scalar.h"
#include "cuda/packet/type.h"

namespace ks {
namespace scalar {

// A type in which arithmetic on T neither overflows nor promotes.
template <class T>
using Arithmetic = If<kIsFloat<T>, T, Wrapping<T>>;

// A negative or oversized count shifts every bit out.
template <class T>
KS_INLINE T shift_left(T a, T count) {
  return Wrapping<T>(count) < 8 * sizeof(T) ? T(Wrapping<T>(a) << count) : T(0);
}

template <class T>
KS_INLINE T shift_right(T a, T count) {
  constexpr int kLast = 8 * sizeof(T) - 1;
  if (Wrapping<T>(count) <= kLast) return T(a >> count);
  return kIsSignedInteger<T> ? T(a >> kLast) : T(0);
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
  return (Greater ? a > b : a < b) || a != a ? a : b;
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

// Lanes that share a count shift as one word. With constant counts only one branch is left.
template <bool Left, class T, int Lanes>
KS_INLINE uint32 shift_packed(RegisterOf<T, Lanes> a, RegisterOf<T, Lanes> counts) {
  constexpr uint32 kBits = 8 * sizeof(T), kLane = (1u << kBits) - 1;
  const uint32 count = counts & kLane;
  if (count < kBits && counts == RegisterOf<T, Lanes>(count * kOnes<T>)) {
    const uint32 kept = (kLane >> count) * kOnes<T>;
    if constexpr (Left) {
      return (a & kept) << count;
    } else {
      const uint32 signs = kIsSignedInteger<T> ? (a & kTops<T>) >> (kBits - 1) : 0;
      return (a >> count & kept) | signs * (kLane & ~kept);
    }
  }
  uint32 word = 0;
  KS_UNROLL
  for (int at = 0; at < Lanes * kBits; at += kBits) {
    const T value = T(a >> at), by = T(counts >> at);
    word |= narrow_bits(Left ? scalar::shift_left(value, by) : scalar::shift_right(value, by))
            << at;
  }
  return word;
}

}  // namespace detail

// Defines `name` by what it does to lanes a and b.
#define KS_BINARY(name, ...)                                         \
  template <class T, int N>                                          \
  KS_INLINE Vec<T, N> name(const Vec<T, N>& a, const Vec<T, N>& b) { \
    KS_RETURN_LANES(T, N, T(__VA_ARGS__));                           \
  }

// The same, with another form for registers that hold several lanes.
#define KS_PACKED_BINARY(name, on_words, on_lanes)                   \
  template <class T, int N>                                          \
  KS_INLINE Vec<T, N> name(const Vec<T, N>& a, const Vec<T, N>& b) { \
    if constexpr (Vec<T, N>::kPerRegister > 1) {                     \
      KS_RETURN_REGISTERS(T, N, on_words(a.regs[r], b.regs[r]));     \
    } else {                                                         \
      KS_RETURN_REGISTERS(T, N, on_lanes);                           \
    }                                                                \
  }

KS_PACKED_BINARY(add, detail::add_packed<T>, scalar::Arithmetic<T>(a.regs[r]) + b.regs[r])
KS_PACKED_BINARY(sub, detail::sub_packed<T>, scalar::Arithmetic<T>(a.regs[r]) - b.regs[r])
KS_PACKED_BINARY(bitwise_left_shift, (detail::shift_packed<true, T, Vec<T, N>::kPerRegister>),
                 scalar::shift_left<T>(a.regs[r], b.regs[r]))
KS_PACKED_BINARY(bitwise_right_shift, (detail::shift_packed<false, T, Vec<T, N>::kPerRegister>),
                 scalar::shift_right<T>(a.regs[r], b.regs[r]))
KS_BINARY(mul, scalar::Arithmetic<T>(lane(a, i)) * lane(b, i))
KS_BINARY(minimum, scalar::extreme<false>(lane(a, i), lane(b, i)))
KS_BINARY(maximum, scalar::extreme<true>(lane(a, i), lane(b, i)))
KS_BINARY(copysign, ::copysign(a.regs[i], b.regs[i]))
// For integers; math.h has these two for floats.
KS_BINARY(fmod, scalar::fmod(lane(a, i), lane(b, i)))
KS_BINARY(pow, scalar::pow(lane(a, i), lane(b, i)))
#undef KS_BINARY
#undef KS_PACKED_BINARY

template <class T, int N>
KS_INLINE Vec<T, N> div(const Vec<T, N>& a, const Vec<T, N>& b) {
  if constexpr (kIsFloat<T>) {
    KS_RETURN_REGISTERS(T, N, a.regs[r] / b.regs[r]);
  } else {
    KS_RETURN_LANES(T, N, scalar::div(lane(a, i), lane(b, i)));
  }
}

template <class T, int N>
KS_INLINE Vec<T, N> neg(const Vec<T, N>& a) {
  if constexpr (kIsFloat<T>) {
    KS_RETURN_REGISTERS(T, N, -a.regs[r]);
  } else {
    return sub(Vec<T, N>{}, a);
  }
}

template <class T, int N>
KS_INLINE Vec<T, N> abs(const Vec<T, N>& a) {
  if constexpr (kIsFloat<T>) {
    KS_RETURN_REGISTERS(T, N, ::fabs(a.regs[r]));
  } else if constexpr (kIsSignedInteger<T>) {
    return maximum(a, neg(a));
  } else {
    return a;
  }
}

// Defines `name` for floats as a built-in function on each lane.
#define KS_FLOAT_FUNCTION(name, function)             \
  template <class T, int N>                           \
  KS_INLINE Vec<T, N> name(const Vec<T, N>& a) {      \
    KS_RETURN_REGISTERS(T, N, ::function(a.regs[r])); \
  }
KS_FLOAT_FUNCTION(floor, floor)
KS_FLOAT_FUNCTION(ceil, ceil)
KS_FLOAT_FUNCTION(trunc, trunc)
KS_FLOAT_FUNCTION(round, rint)
KS_FLOAT_FUNCTION(sqrt, sqrt)

template <class T, int N>
KS_INLINE Vec<T, N> fma(const Vec<T, N>& a, const Vec<T, N>& b, const Vec<T, N>& c) {
  KS_RETURN_REGISTERS(T, N, ::fma(a.regs[r], b.regs[r], c.regs[r]));
}

}  // namespace ks
