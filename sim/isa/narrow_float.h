// Floating-point formats narrower than float.
#pragma once

#include "sim/isa/decoder.h"

namespace ks::sim {

// These are written without branches, so that loops over lanes vectorise.
inline float half_to_float(u32 bits) {
  const u32 magnitude = bits & 0x7fff;
  const u32 normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 0x70000000 : 0x38000000);
  const u32 subnormal =
      std::bit_cast<u32>(static_cast<float>(static_cast<s32>(magnitude)) * 0x1p-24F);
  return std::bit_cast<float>((bits & 0x8000) << 16 | (magnitude < 0x400 ? subnormal : normal));
}

inline u32 float_to_half(float value) {
  const u32 magnitude = std::bit_cast<u32>(value) & 0x7fffffff;
  // Adding 0.5 leaves a subnormal half in the low bits, rounded by the host.
  const u32 subnormal = std::bit_cast<u32>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3f000000;
  const u32 normal = (magnitude - 0x38000000 + 0xfff + (magnitude >> 13 & 1)) >> 13;
  const u32 finite = magnitude < 0x38800000 ? subnormal : normal;
  const u32 sign = std::bit_cast<u32>(value) >> 16 & 0x8000;
  return magnitude > 0x7f800000 ? 0x7fff : sign | (finite < 0x7c00 ? finite : 0x7c00);
}

inline u32 float_to_bfloat(float value) {
  const u32 bits = std::bit_cast<u32>(value);
  return (bits & 0x7fffffff) > 0x7f800000 ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

inline float e4m3_to_float(u32 bits) {
  const float value = half_to_float((bits & 0x80) << 8 | (bits & 0x7f) << 7) * 256;
  return (bits & 0x7f) == 0x7f ? std::bit_cast<float>(kCanonicalNan) : value;
}

// The helpers below take the type of one element, and emit steps.

// Element `index` of a packed operand, in the low bits.
Value element_of(Decoder& d, Value packed, Type element, unsigned index);
// Exact. A float is returned as it is.
Value to_float(Decoder& d, Value value, Type element);
// To nearest, for f16, bf16 and f32.
Value from_float(Decoder& d, Value value, Type element);
// With `finite`, overflow gives the largest finite number.
Value from_double(Decoder& d, Value value, Type element, Rounding rounding, bool finite);
// Replaces a subnormal f16 or f32 by a zero of its sign.
Value flush_subnormal(Decoder& d, Value value, Type element);
// On f32 or f64: .sat clamps to [0, 1] and makes NaN 0; .relu clamps at 0 and keeps NaN.
Value saturate_float(Decoder& d, Value value, Type type);
Value rectify_float(Decoder& d, Value value);

}  // namespace ks::sim
