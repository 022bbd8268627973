// The common float32 functions on one register, each within 4 ulp. The polynomials are minimax fits
// of the relative error of the final result.
#pragma once

#include "cpu/packet/arithmetic.h"

namespace ks::reg {

constexpr float32 kInfinity = __builtin_inff();
constexpr float32 kLog2OfE = 1.44269504f;
// ln 2 in two parts. The first is short enough that its small multiples are exact.
constexpr float32 kLn2High = 0.693145751953125f, kLn2Low = 1.42860677e-6f;
// Adding this rounds a small number to an integer, and leaves that in the sum's low bits.
constexpr float32 kRounder = 0x1.8p23f;

// a * b + c, fused where that is an instruction. b and c may be scalars.
template <class R, class B, class C>
KS_INLINE R mad(R a, B b, C c) {
  if constexpr (x86::kBytes > 0) return fma(a, splat<R>(b), splat<R>(c));
  return a * b + c;
}

// Coefficients run from the highest power down.
template <class R, class... Rest>
KS_INLINE R polynomial(R x, float32 first, Rest... rest) {
  R sum = splat<R>(first);
  ((sum = mad(sum, x, rest)), ...);
  return sum;
}

// NaN passes through.
template <class R>
KS_INLINE R clamp(R x, float32 low, float32 high) {
  return min(splat<R>(high), max(splat<R>(low), x));
}

// 2^n, from kRounder + 127 + n.
template <class R>
KS_INLINE R power_of_two(R rounded) {
  return (R)(as<uint32>(rounded) << 23);
}

// x * 2^n, from kRounder + 254 + n. Two factors reach both subnormals and infinity. At n = -254
// they are zeros, which spares exp(-inf) the slow path that an underflow takes on some processors.
// AVX-512 scales in one instruction.
template <class R>
KS_INLINE R scale(R x, R rounded) {
  if constexpr (x86::kMasks && x86::kFits<R>) return x86::scale(x, rounded - (kRounder + 254));
  const auto half = as<uint32>(rounded) >> 1 << 23;
  return x * (R)half * (R)((as<uint32>(rounded) << 23) - half);
}

// x - n ln 2.
template <class R>
KS_INLINE R reduce_by_ln2(R x, R n) {
  return mad(n, -kLn2Low, mad(n, -kLn2High, x));
}

template <class R>
KS_INLINE R exp(R x) {
  x = clamp(x, -176, 89);
  const R rounded = mad(x, kLog2OfE, kRounder + 254);
  const R r = reduce_by_ln2(x, rounded - (kRounder + 254));
  return scale(
      polynomial(r, 8.289837e-3f, 4.189853e-2f, 0.16667648f, 0.49999145f, 0.9999997f, 1.0f),
      rounded);
}

template <class R>
KS_INLINE R exp2(R x) {
  x = clamp(x, -254, 129);
  const R rounded = x + (kRounder + 254);
  const R r = x - (rounded - (kRounder + 254));
  return scale(
      polynomial(r, 1.3269406e-3f, 9.671294e-3f, 5.5507112e-2f, 0.24022247f, 0.693147f, 1.0f),
      rounded);
}

// (e^x - 1) / 2, for x from -80 to 89. The whole could overflow in a step before the last.
template <class R>
KS_INLINE R half_expm1(R x) {
  const R rounded = mad(x, kLog2OfE, kRounder + 126);
  const R r = reduce_by_ln2(x, rounded - (kRounder + 126));
  const R p = polynomial(r, 1.3870696e-3f, 8.366272e-3f, 4.1667435e-2f, 0.16666546f, 0.49999997f);
  const R half_power = power_of_two(rounded);
  return mad(mad(r * r, p, r), half_power, half_power - 0.5f);
}

template <class R>
KS_INLINE R expm1(R x) {
  return abs(x) < 0x1p-25f ? x : half_expm1(clamp(x, -20, 89)) * 2;
}

template <class R>
KS_INLINE R tanh(R x) {
  const R magnitude = min(splat<R>(10.0f), abs(x));
  const R half = half_expm1(magnitude + magnitude);
  return with_sign_of(x, half / (half + 1));
}

// The eighth root of erfc is nearly a polynomial, 1 - w/8. Each step squares it, but keeps only its
// distance from 1, so that small results keep their precision. There is no branch or division.
template <class R>
KS_INLINE R erf(R x) {
  const R a = min(splat<R>(4.0f), abs(x));
  R w = mad(a,
            polynomial(a, 3.8341233e-5f, -7.104456e-4f, 4.100918e-3f, -1.4890668e-3f,
                       -5.2716535e-2f, 1.6713314e-2f, 0.5570428f, 0.12837917f),
            a);
  w = mad(w * -0.0625f, w, w);
  w = mad(w * -0.125f, w, w);
  return with_sign_of(x, mad(w * -0.25f, w, w));
}

// For positive, finite x = 2^exponent * m, with m within a factor of sqrt(2) of 1.
template <class R>
struct Logarithm {
  R exponent;
  R fraction;  // ln m.
};

template <class R>
KS_INLINE Logarithm<R> split_logarithm(R x) {
  constexpr int32 kRootHalf = 0x3f3504f3;
  // A subnormal's bits, read as an integer, are its value times 2^149.
  const auto scaled = as<int32>(__builtin_convertvector(as<int32>(x), R)) - (149 << 23);
  const auto offset = (as<int32>(x) < 1 << 23 ? scaled : as<int32>(x)) - kRootHalf;
  const R f = (R)((offset & 0x7fffff) + kRootHalf) - 1;
  const R p = polynomial(f, 8.7405376e-2f, -0.14309868f, 0.14916763f, -0.1657003f, 0.19962157f,
                         -0.25001785f, 0.33333948f, -0.4999999f);
  return {__builtin_convertvector(offset >> 23, R), mad(f * f, p, f)};
}

// `result` where x is positive and finite, and elsewhere what every logarithm of x is.
template <class R>
KS_INLINE R logarithm_or_limit(R x, R result) {
  const R limit = x == 0 ? splat<R>(-kInfinity) : (R)(as<int32>(x) | (x < 0));
  return ((x > 0) & (x < kInfinity)) ? result : limit;
}

template <class R>
KS_INLINE R log(R x) {
  auto [exponent, fraction] = split_logarithm(x);
  return logarithm_or_limit(x, mad(exponent, kLn2High, mad(exponent, kLn2Low, fraction)));
}

template <class R>
KS_INLINE R log2(R x) {
  auto [exponent, fraction] = split_logarithm(x);
  return logarithm_or_limit(x, mad(fraction, kLog2OfE, exponent));
}

template <class R>
KS_INLINE R log10(R x) {
  auto [exponent, fraction] = split_logarithm(x);
  const R low = mad(fraction, 0.434294482f, exponent * 4.60503898e-6f);
  return logarithm_or_limit(x, mad(exponent, 0.301025390625f, low));
}

template <class R>
KS_INLINE R log1p(R x) {
  const R sum = x + 1;
  auto [exponent, fraction] = split_logarithm(sum);
  const R low = mad(exponent, kLn2Low, fraction + (x - (sum - 1)) / sum);  // With what sum lost.
  return logarithm_or_limit(sum, copysign(mad(exponent, kLn2High, low), x));
}

// Beyond this, three floats do not hold enough of pi.
constexpr float32 kLargestAngle = 0x1p20f;

// x - n pi.
template <class R>
KS_INLINE R reduce_by_pi(R x, R n) {
  if constexpr (x86::kBytes > 0) {
    return mad(n, 0x1.ee59dap-49f, mad(n, 0x1.777a5cp-24f, mad(n, -0x1.921fb6p1f, x)));
  } else {
    using Wide = Register<float64, 2 * sizeof(R)>;
    const Wide turns = __builtin_convertvector(n, Wide);
    const Wide near = __builtin_convertvector(x, Wide) - turns * 0x1.921fb544p1;
    return __builtin_convertvector(near - turns * 0x1.0b4611a626331p-33, R);
  }
}

template <bool Cosine, class R>
__attribute__((noinline, cold)) R mend_large_angles(R x, R result) {
  for (int i = 0; i < kWidth<R>; ++i) {
    if (__builtin_fabsf(x[i]) > kLargestAngle) {
      result[i] = Cosine ? __builtin_cosf(x[i]) : __builtin_sinf(x[i]);
    }
  }
  return result;
}

// Both are plus or minus the sine of the distance to their nearest zero.
template <bool Cosine, class R>
KS_INLINE R sine_or_cosine(R x) {
  constexpr float32 kOverPi = 0.318309886f;
  const R a = abs(x);
  const R rounded = Cosine ? mad(a, kOverPi, 0.5f) + kRounder : mad(a, kOverPi, kRounder);
  const R r = reduce_by_pi(a, Cosine ? rounded - kRounder - 0.5f : rounded - kRounder);
  const R square = r * r;
  const R p = polynomial(square, 2.5824945e-6f, -1.9798845e-4f, 8.3329175e-3f, -0.16666654f);
  auto bits = as<uint32>(mad(r * square, p, r)) ^ as<uint32>(rounded) << 31;
  if constexpr (!Cosine) bits ^= sign_bit(x);
  return any(a > kLargestAngle) ? mend_large_angles<Cosine>(x, (R)bits) : (R)bits;
}

}  // namespace ks::reg
