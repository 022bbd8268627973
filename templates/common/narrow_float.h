// Conversions between float32 and the storage types in integer arithmetic, for machines that have
// no instruction for them. Codes travel in 32-bit lanes. Included after a target's pointwise ops.
#pragma once

#include "common/types.h"

namespace ks::detail {

// Codes are magnitudes: kOverflow is what too large a number becomes, and codes from kNotFinite
// upward are infinite or NaN.
template <class T>
struct Format;
template <>
struct Format<float16> {
  enum { kMantissa = 10, kBias = 15, kOverflow = 0x7c00, kNotFinite = 0x7c00, kNan = 0x7e00 };
};
template <>
struct Format<float8_e5m2> {
  enum { kMantissa = 2, kBias = 15, kOverflow = 0x7c, kNotFinite = 0x7c, kNan = 0x7f };
};
template <>
struct Format<float8_e4m3fn> {
  enum { kMantissa = 3, kBias = 7, kOverflow = 0x7e, kNotFinite = 0x7f, kNan = 0x7f };
};

// Adds what makes dropping the low `Dropped` bits round to the nearest, ties to even.
template <int Dropped, int N>
KS_INLINE Vec<int32, N> add_rounding_bias(Vec<int32, N> bits) {
  const auto kept = bitwise_right_shift(bits, splat<int32, N>(Dropped));
  const auto odd = bitwise_and(kept, splat<int32, N>(1));
  return add(add(bits, splat<int32, N>((1 << (Dropped - 1)) - 1)), odd);
}

// The bfloat16 code is the upper half of each lane; the lower half is unspecified.
template <int N>
KS_INLINE Vec<int32, N> encode_bfloat16(Vec<float32, N> x) {
  return where(ne(x, x), splat<int32, N>(-1), add_rounding_bias<16>(bitcast<int32>(x)));
}

template <class To, int N>
KS_INLINE Vec<int32, N> encode(Vec<float32, N> x) {
  using F = Format<To>;
  constexpr int kDropped = 23 - F::kMantissa, kSignBit = 8 * sizeof(To) - 1;
  constexpr int kRebias = (127 - F::kBias) << 23, kLeastNormal = kRebias + (1 << 23);
  const auto all = [](int32 value) KS_LAMBDA { return splat<int32, N>(value); };

  const auto magnitude = bitcast<int32>(abs(x));
  const auto rounded = add_rounding_bias<kDropped>(sub(magnitude, all(kRebias)));
  const auto normal = minimum(bitwise_right_shift(rounded, all(kDropped)), all(F::kOverflow));
  // Adding a number whose last place is one subnormal step lets the adder do the rounding.
  const auto anchor = all(kLeastNormal + (kDropped << 23));
  const auto subnormal = sub(bitcast<int32>(add(abs(x), bitcast<float32>(anchor))), anchor);
  const auto number = where(lt(magnitude, all(kLeastNormal)), subnormal, normal);
  const auto sign = bitwise_right_shift(bitcast<int32>(x), all(31 - kSignBit));
  return bitwise_or(where(ne(x, x), all(F::kNan), number), bitwise_and(sign, all(1 << kSignBit)));
}

template <class From, int N>
KS_INLINE Vec<float32, N> decode(Vec<int32, N> code) {
  using F = Format<From>;
  constexpr int kDropped = 23 - F::kMantissa, kSignBit = 8 * sizeof(From) - 1;
  constexpr int kRebias = (127 - F::kBias) << 23, kLeastNormal = kRebias + (1 << 23);
  const auto all = [](int32 value) KS_LAMBDA { return splat<int32, N>(value); };

  const auto magnitude = bitwise_and(code, all((1 << kSignBit) - 1));
  const auto aligned = bitwise_left_shift(magnitude, all(kDropped));
  const auto normal = where(lt(magnitude, all(F::kNotFinite)), add(aligned, all(kRebias)),
                            bitwise_or(aligned, all(0x7f800000)));
  // Give a subnormal the leading one that it lacks, then subtract that.
  const auto subnormal =
      sub(bitcast<float32>(add(aligned, all(kLeastNormal))), bitcast<float32>(all(kLeastNormal)));
  const auto number =
      where(lt(magnitude, all(1 << F::kMantissa)), subnormal, bitcast<float32>(normal));
  return copysign(number, bitcast<float32>(bitwise_left_shift(code, all(31 - kSignBit))));
}

// A float8_e8m0fnu is a float32's exponent field, except that 0 stands for the subnormal 2^-127.
template <int N>
KS_INLINE Vec<int32, N> encode_exponent(Vec<float32, N> x) {
  const auto all = [](int32 value) KS_LAMBDA { return splat<int32, N>(value); };
  const auto magnitude = minimum(bitcast<int32>(abs(x)), all(0x7f800000));
  const auto nearest = bitwise_right_shift(add(magnitude, all(0x400000)), all(23));
  return where(lt(magnitude, all(0x600000)), all(0), nearest);
}

template <int N>
KS_INLINE Vec<float32, N> decode_exponent(Vec<int32, N> code) {
  const auto all = [](int32 value) KS_LAMBDA { return splat<int32, N>(value); };
  const auto power = maximum(bitwise_left_shift(code, all(23)), all(0x400000));
  return bitcast<float32>(where(eq(code, all(255)), all(0x7fc00000), power));
}

}  // namespace ks::detail
