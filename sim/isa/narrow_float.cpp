#include "sim/isa/narrow_float.h"

#include <algorithm>
#include <cmath>

namespace ks::sim {
namespace {

struct Format {
  int exponent_bits;
  int fraction_bits;
  bool has_infinity = true;
};

constexpr Format kHalf{5, 10}, kBfloat{8, 7}, kTf32{8, 10}, kE4m3{4, 3, false}, kE5m2{5, 2};

template <Format kFormat>
u32 encode(double value, u32 mode, u32 finite) {
  constexpr u32 kSignBit = 1U << (kFormat.exponent_bits + kFormat.fraction_bits);
  constexpr u32 kNan = kSignBit - 1;
  constexpr u32 kOverflow = kFormat.has_infinity ? kSignBit - (1U << kFormat.fraction_bits) : kNan;
  constexpr int kLeastExponent = 2 - (1 << (kFormat.exponent_bits - 1));
  if (std::isnan(value)) return kNan;
  const bool negative = std::signbit(value);
  const u32 sign = negative ? kSignBit : 0;
  if (std::isinf(value)) return sign | (finite != 0 ? kOverflow - 1 : kOverflow);

  const u64 bits = std::bit_cast<u64>(std::fabs(value));
  const int exponent = static_cast<int>(bits >> 52) - 1023;
  const u64 significand = bits >> 52 == 0 ? bits : (bits & ((u64{1} << 52) - 1)) | u64{1} << 52;
  const int dropped =
      std::min(52 - kFormat.fraction_bits + std::max(kLeastExponent - exponent, 0), 60);
  const u64 rest = significand & ((u64{1} << dropped) - 1);
  const u64 half = u64{1} << (dropped - 1);
  u64 code = (static_cast<u64>(std::max(exponent - kLeastExponent, 0)) << kFormat.fraction_bits) +
             (significand >> dropped);

  const auto rounding = static_cast<Rounding>(mode);
  const bool outwards = rounding == (negative ? Rounding::Down : Rounding::Up);
  const bool to_nearest = rounding == Rounding::Nearest || rounding == Rounding::Away;
  const bool tie_goes_up = rounding == Rounding::Away || (code & 1) != 0;
  if (to_nearest ? rest > half || (rest == half && tie_goes_up) : outwards && rest != 0) ++code;
  const u32 limit = finite == 0 && (to_nearest || outwards) ? kOverflow : kOverflow - 1;
  return sign | static_cast<u32>(std::min<u64>(code, limit));
}

u32 encode_tf32(double value, u32 mode, u32 finite) {
  return encode<kTf32>(value, mode, finite) << 13;
}

float e5m2_to_float(u32 bits) { return half_to_float(bits << 8); }

u32 flush(u32 bits, u32 exponent_mask, u32 sign_mask) {
  return (bits & exponent_mask) == 0 ? bits & sign_mask : bits;
}

template <typename T>
T saturate(T value) {
  return value > 0 ? std::min(value, T{1}) : 0;
}

float rectify(float value) { return value <= 0 ? 0 : value; }

}  // namespace

Value element_of(Decoder& d, Value packed, Type element, unsigned index) {
  return index == 0 ? packed : d.apply(ops::shift_right, {packed, d.constant(element.bits)});
}

Value to_float(Decoder& d, Value value, Type element) {
  if (element == kF16) return d.apply(lanewise<half_to_float>, {value});
  if (element == kBf16) return d.apply(ops::shift_left, {value, d.constant(16)});
  if (element.kind == Type::E4m3) return d.apply(lanewise<e4m3_to_float>, {value});
  if (element.kind == Type::E5m2) return d.apply(lanewise<e5m2_to_float>, {value});
  return value;
}

Value from_float(Decoder& d, Value value, Type element) {
  if (element == kF32) return value;
  d.expect(element == kF16 || element == kBf16, "f16, bf16 or f32");
  return d.apply(element == kF16 ? lanewise<float_to_half> : lanewise<float_to_bfloat>, {value});
}

Value from_double(Decoder& d, Value value, Type element, Rounding rounding, bool finite) {
  static constexpr Op kEncoders[] = {lanewise<encode<kHalf>>, lanewise<encode<kBfloat>>,
                                     lanewise<encode_tf32>, lanewise<encode<kE4m3>>,
                                     lanewise<encode<kE5m2>>};
  return d.apply(kEncoders[element.kind - Type::Ieee],
                 {value, d.constant(static_cast<u32>(rounding)), d.constant(finite)});
}

Value flush_subnormal(Decoder& d, Value value, Type element) {
  if (element == kF16)
    return d.apply(lanewise<flush>, {value, d.constant(0x7c00), d.constant(0x8000)});
  if (element == kBf16)
    return d.apply(lanewise<flush>, {value, d.constant(0x7f80), d.constant(0x8000)});
  d.expect(element == kF32, "a type that .ftz applies to");
  return d.apply(lanewise<flush>, {value, d.constant(0x7f800000), d.constant(0x80000000)});
}

Value saturate_float(Decoder& d, Value value, Type type) {
  return d.apply(type.is_wide() ? lanewise<saturate<double>> : lanewise<saturate<float>>, {value});
}

Value rectify_float(Decoder& d, Value value) { return d.apply(lanewise<rectify>, {value}); }

}  // namespace ks::sim
