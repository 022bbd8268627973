#pragma once

// The storage types' encodings.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace ks {

// A float32 that has lost anything is made odd, and so is never a tie: rounding it again gives what
// rounding `value` would.
inline float narrow_to_odd(double value) {
  const auto near = static_cast<float>(value);
  if (near == value || std::bit_cast<std::uint32_t>(near) % 2 != 0) return near;
  return std::nextafter(near, value < near ? -HUGE_VALF : HUGE_VALF);
}

// Without infinities, the top exponent holds numbers too, and only its last code is NaN.
template <class Word, int kFractionBits, bool kHasInfinity>
struct NarrowFloat {
  static constexpr int kSignBit = 8 * sizeof(Word) - 1;
  static constexpr int kBias = (1 << (kSignBit - kFractionBits - 1)) - 1;
  static constexpr int kExtraBits = 23 - kFractionBits;  // That float32 has.
  static constexpr std::uint32_t kNaN = (1U << kSignBit) - 1;
  static constexpr std::uint32_t kGreatest =
      kHasInfinity ? kNaN >> kFractionBits << kFractionBits : kNaN - 1;

  Word bits;

  // Rounds to nearest, ties to even. Overflow gives the greatest code: infinity, if there is one.
  static NarrowFloat from(float value) {
    const auto word = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t sign = word >> 31 << kSignBit;
    const std::uint32_t magnitude = word & 0x7fffffff;
    if (magnitude > 0x7f800000) return {static_cast<Word>(sign | kNaN)};

    const int wide_exponent = std::max(static_cast<int>(magnitude >> 23), 1);
    const std::uint32_t significand = magnitude - ((wide_exponent - 1U) << 23);
    const int exponent = wide_exponent - 127 + kBias;
    const int dropped = std::min(kExtraBits + std::max(1 - exponent, 0), 31);
    const std::uint32_t nudge = (1U << (dropped - 1)) - 1 + ((significand >> dropped) & 1);
    const std::uint32_t code =
        ((std::max(exponent, 1) - 1U) << kFractionBits) + ((significand + nudge) >> dropped);
    return {static_cast<Word>(sign | std::min(code, kGreatest))};
  }

  static NarrowFloat from(double value) { return from(narrow_to_odd(value)); }

  float widen() const {
    using Limits = std::numeric_limits<float>;
    constexpr auto kRebias = std::bit_cast<float>((254U - kBias) << 23);
    const std::uint32_t code = bits & kNaN;
    float magnitude = std::bit_cast<float>(code << kExtraBits) * kRebias;
    if (kHasInfinity && code == kGreatest) magnitude = Limits::infinity();
    if (code > kGreatest) magnitude = Limits::quiet_NaN();
    const auto sign = static_cast<std::uint32_t>(bits >> kSignBit) << 31;
    return std::bit_cast<float>(std::bit_cast<std::uint32_t>(magnitude) | sign);
  }
};

// Only an exponent.
struct Float8E8M0 {
  static constexpr std::uint8_t kNaN = 255;

  std::uint8_t bits;

  // The power of two that is nearest to the magnitude, and of two the greater. Overflow gives NaN.
  static Float8E8M0 from(float value) {
    if (!std::isfinite(value)) return {kNaN};
    if (value == 0) return {0};
    int exponent = 0;
    const float fraction = std::frexp(std::abs(value), &exponent);
    return {static_cast<std::uint8_t>(std::max(exponent + (fraction < 0.75F ? 126 : 127), 0))};
  }

  static Float8E8M0 from(double value) { return from(narrow_to_odd(value)); }

  float widen() const {
    return bits == kNaN ? std::numeric_limits<float>::quiet_NaN() : std::ldexp(1.0F, bits - 127);
  }
};

using Float8E4M3 = NarrowFloat<std::uint8_t, 3, false>;
using Float8E5M2 = NarrowFloat<std::uint8_t, 2, true>;
using Float16 = NarrowFloat<std::uint16_t, 10, true>;
using BFloat16 = NarrowFloat<std::uint16_t, 7, true>;

}  // namespace ks
