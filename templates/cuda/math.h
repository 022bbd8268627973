// Math functions for CUDA kernels: NVRTC's own, on each lane.
#pragma once

#include "cuda/vec.h"

namespace ks {

KS_FLOAT_FUNCTION(exp, exp)
KS_FLOAT_FUNCTION(exp2, exp2)
KS_FLOAT_FUNCTION(expm1, expm1)
KS_FLOAT_FUNCTION(log, log)
KS_FLOAT_FUNCTION(log2, log2)
KS_FLOAT_FUNCTION(log10, log10)
KS_FLOAT_FUNCTION(log1p, log1p)
KS_FLOAT_FUNCTION(sin, sin)
KS_FLOAT_FUNCTION(cos, cos)
KS_FLOAT_FUNCTION(tan, tan)
KS_FLOAT_FUNCTION(asin, asin)
KS_FLOAT_FUNCTION(acos, acos)
KS_FLOAT_FUNCTION(atan, atan)
KS_FLOAT_FUNCTION(sinh, sinh)
KS_FLOAT_FUNCTION(cosh, cosh)
KS_FLOAT_FUNCTION(tanh, tanh)
KS_FLOAT_FUNCTION(asinh, asinh)
KS_FLOAT_FUNCTION(acosh, acosh)
KS_FLOAT_FUNCTION(atanh, atanh)
KS_FLOAT_FUNCTION(erf, erf)
KS_FLOAT_FUNCTION(erfc, erfc)

namespace scalar {

// The built-in pow does not promise exact powers of two.
template <class T>
KS_INLINE T float_pow(T base, T exponent) {
  return base == 2 ? ::exp2(exponent) : ::pow(base, exponent);
}

}  // namespace scalar

#define KS_FLOAT_BINARY(T, name, function)                              \
  template <int N, int... R>                                            \
  KS_INLINE Vec<T, N> name(Operand<T, N, R...> a, const Vec<T, N>& b) { \
    return {{function(a.regs[R], b.regs[R])...}};                       \
  }
KS_FLOAT_BINARY(float32, atan2, ::atan2f)
KS_FLOAT_BINARY(float64, atan2, ::atan2)
KS_FLOAT_BINARY(float32, fmod, ::fmodf)
KS_FLOAT_BINARY(float64, fmod, ::fmod)
KS_FLOAT_BINARY(float32, pow, scalar::float_pow)
KS_FLOAT_BINARY(float64, pow, scalar::float_pow)
#undef KS_FLOAT_BINARY

}  // namespace ks
