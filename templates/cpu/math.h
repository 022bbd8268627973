// Math functions for CPU kernels. The common ones are vectorised for float32. The others, and all
// of float64, call the C library on each lane.
#pragma once

#include "cpu/packet/elementary.h"
#include "cpu/vec.h"

namespace ks {

#define KS_BY_LANE(name)                                                                         \
  template <class T, int N>                                                                      \
  KS_INLINE Vec<T, N> name(const Vec<T, N>& v) {                                                 \
    return detail::each_lane(                                                                    \
        [](T x)                                                                                  \
            KS_LAMBDA { return sizeof(T) == 4 ? __builtin_##name##f(x) : __builtin_##name(x); }, \
        v);                                                                                      \
  }

#define KS_BY_REGISTER(name, function)                       \
  KS_BY_LANE(name)                                           \
  template <int N>                                           \
  KS_INLINE Vec<float32, N> name(const Vec<float32, N>& v) { \
    if constexpr (Vec<float32, N>::kSplit) {                 \
      return {name(v.low), name(v.high)};                    \
    } else {                                                 \
      return {reg::function(v.reg())};                       \
    }                                                        \
  }

#define KS_BINARY_BY_LANE(name, T, function)                                           \
  template <int N>                                                                     \
  KS_INLINE Vec<T, N> name(const Vec<T, N>& a, const Vec<T, N>& b) {                   \
    return detail::each_lane([](T x, T y) KS_LAMBDA { return function(x, y); }, a, b); \
  }

KS_BY_REGISTER(exp, exp)
KS_BY_REGISTER(exp2, exp2)
KS_BY_REGISTER(expm1, expm1)
KS_BY_REGISTER(log, log)
KS_BY_REGISTER(log2, log2)
KS_BY_REGISTER(log10, log10)
KS_BY_REGISTER(log1p, log1p)
KS_BY_REGISTER(tanh, tanh)
KS_BY_REGISTER(erf, erf)
KS_BY_REGISTER(sin, sine_or_cosine<false>)
KS_BY_REGISTER(cos, sine_or_cosine<true>)
KS_BY_LANE(tan)
KS_BY_LANE(asin)
KS_BY_LANE(acos)
KS_BY_LANE(atan)
KS_BY_LANE(sinh)
KS_BY_LANE(cosh)
KS_BY_LANE(asinh)
KS_BY_LANE(acosh)
KS_BY_LANE(atanh)
KS_BY_LANE(erfc)
KS_BINARY_BY_LANE(atan2, float32, __builtin_atan2f)
KS_BINARY_BY_LANE(atan2, float64, __builtin_atan2)
KS_BINARY_BY_LANE(fmod, float32, __builtin_fmodf)
KS_BINARY_BY_LANE(fmod, float64, __builtin_fmod)
KS_BINARY_BY_LANE(pow, float32, __builtin_powf)
KS_BINARY_BY_LANE(pow, float64, __builtin_pow)
#undef KS_BINARY_BY_LANE
#undef KS_BY_REGISTER
#undef KS_BY_LANE

// The C library has none. Winitzki's approximation has three digits, and each of Halley's steps
// triples them.
inline float64 erfinv(float64 x) {
  const float64 size = __builtin_fabs(x);
  if (!(size < 1)) return __builtin_atanh(x);  // The same infinities, and NaN beyond them.
  const float64 logarithm = __builtin_log1p(-size * size), middle = 4.3307 + logarithm / 2;
  float64 y = __builtin_sqrt(__builtin_sqrt(middle * middle - logarithm / 0.147) - middle);
  for (int i = 0; i < 3; ++i) {
    const float64 excess = size < 0.5 ? __builtin_erf(y) - size : 1 - size - __builtin_erfc(y);
    y -= excess / (1.1283791670955126 * __builtin_exp(-y * y) + y * excess);
  }
  return __builtin_copysign(y, x);
}

template <class T, int N>
KS_INLINE Vec<T, N> erfinv(const Vec<T, N>& v) {
  return detail::each_lane([](T x) KS_LAMBDA { return T(erfinv(x)); }, v);
}

}  // namespace ks
