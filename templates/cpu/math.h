// Math functions for CPU kernels.
#pragma once

#include "cpu/vec.h"

namespace ks {

#define KS_LIBM(name)                                                                          \
  template <int N, class... More>                                                              \
  KS_INLINE Vec<float32, N> name(const Vec<float32, N>& x, const More&... more) {              \
    return detail::each_lane([](auto... a) KS_LAMBDA { return __builtin_##name##f(a...); }, x, \
                             more...);                                                         \
  }                                                                                            \
  template <int N, class... More>                                                              \
  KS_INLINE Vec<float64, N> name(const Vec<float64, N>& x, const More&... more) {              \
    return detail::each_lane([](auto... a) KS_LAMBDA { return __builtin_##name(a...); }, x,    \
                             more...);                                                         \
  }
#define KS_LIBM_BINARY(name)                                                             \
  template <int N>                                                                       \
  KS_INLINE Vec<float32, N> name(const Vec<float32, N>& x, const Vec<float32, N>& y) {   \
    return detail::each_lane(                                                            \
        [](float32 a, float32 b) KS_LAMBDA { return __builtin_##name##f(a, b); }, x, y); \
  }                                                                                      \
  template <int N>                                                                       \
  KS_INLINE Vec<float64, N> name(const Vec<float64, N>& x, const Vec<float64, N>& y) {   \
    return detail::each_lane(                                                            \
        [](float64 a, float64 b) KS_LAMBDA { return __builtin_##name(a, b); }, x, y);    \
  }
KS_LIBM(exp)
KS_LIBM(exp2)
KS_LIBM(expm1)
KS_LIBM(log)
KS_LIBM(log2)
KS_LIBM(log10)
KS_LIBM(log1p)
KS_LIBM(sin)
KS_LIBM(cos)
KS_LIBM(tan)
KS_LIBM(asin)
KS_LIBM(acos)
KS_LIBM(atan)
KS_LIBM(sinh)
KS_LIBM(cosh)
KS_LIBM(tanh)
KS_LIBM(asinh)
KS_LIBM(acosh)
KS_LIBM(atanh)
KS_LIBM(erf)
KS_LIBM(erfc)
KS_LIBM_BINARY(atan2)
KS_LIBM_BINARY(pow)
KS_LIBM_BINARY(fmod)

}  // namespace ks
