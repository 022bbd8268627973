// Math functions for CUDA kernels: NVRTC's own but for erf, on each lane.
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
KS_FLOAT_FUNCTION(erfc, erfc)
KS_FLOAT_FUNCTION(erfinv, erfinv)

namespace scalar {

// The built-in pow does not promise exact powers of two.
template <class T>
KS_INLINE T float_pow(T base, T exponent) {
  return base == 2 ? ::exp2(exponent) : ::pow(base, exponent);
}

template <class... Rest>
KS_INLINE float32 polynomial(float32 x, float32 highest, Rest... rest) {
  ((highest = ::fmaf(highest, x, rest)), ...);
  return highest;
}

// Two minimax fits, within 2 ulps. The built-in selects each of its coefficients, which takes a
// quarter more instructions than working out both.
KS_INLINE float32 erf(float32 x) {
  const float32 near_zero =
      ::fmaf(polynomial(x * x, -0.000591937336f, 0.0049791215f, -0.0267570298f, 0.112815522f,
                        -0.37612468f, 0.128379151f),
             x, x);
  const float32 log2_erfc =
      polynomial(::fabsf(x), -3.05333742e-05f, 0.000627924048f, -0.0060229064f, 0.0362533778f,
                 -0.156235799f, -0.91370815f, -1.62955439f, 0.000253792299f);
  float32 erfc;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(erfc) : "f"(log2_erfc));
  return ::fabsf(x) < 0.9375f ? near_zero : ::copysignf(1 - erfc, x);
}

KS_INLINE float64 erf(float64 x) { return ::erf(x); }

}  // namespace scalar

KS_FLOAT_FUNCTION(erf, ks::scalar::erf)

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
