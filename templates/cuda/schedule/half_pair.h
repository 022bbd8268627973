// Arithmetic on two values of a half type, in one register.
#pragma once

#include "cuda/schedule/kernel.h"

namespace ks {

template <class T>
struct HalfPair {
  static constexpr bool kIsFloat16 = kIsSame<T, float16>;
  static constexpr int kMantissaBits = kIsFloat16 ? 10 : 7;

  static KS_INLINE constexpr uint32 power_of_two(int exponent) {
    return uint32(exponent + (kIsFloat16 ? 15 : 127)) * 0x10001 << kMantissaBits;
  }
  // whole * 2^exponent, which must be exact.
  static KS_INLINE constexpr uint32 constant(int whole, int exponent) {
    if (whole <= 0) return whole == 0 ? 0 : constant(-whole, exponent) | kSigns;
    int top = 0;
    while (whole >> (top + 1) != 0) ++top;
    return power_of_two(top + exponent) + ((whole - (1 << top)) << kMantissaBits >> top) * 0x10001;
  }
  static KS_INLINE uint32 of(float32 low, float32 high) { return detail::round_pair<T>(low, high); }
  static KS_INLINE uint32 twice(float32 value) { return of(value, value); }
  static KS_INLINE uint32 twice(T value) {
    uint32 pair;
    asm("mov.b32 %0, {%1, %1};" : "=r"(pair) : "h"(value.bits));
    return pair;
  }

  // sm_80 has no other arithmetic on bfloat16.
  static KS_INLINE uint32 fma(uint32 a, uint32 b, uint32 c) {
    if constexpr (kIsFloat16) {
      asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
    } else {
      asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
    }
    return a;
  }
  static KS_INLINE uint32 multiply(uint32 a, uint32 b) { return fma(a, b, kSigns); }
  static KS_INLINE uint32 add(uint32 a, uint32 b) { return fma(a, power_of_two(0), b); }
  static KS_INLINE uint32 subtract(uint32 a, uint32 b) {
    return fma(b, power_of_two(0) | kSigns, a);
  }

  static constexpr uint32 kSigns = 0x80008000;  // Alone, they are the zeros that add nothing.
};

}  // namespace ks
