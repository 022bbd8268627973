// Codes as a half type, two in each instruction. The bits are those that float32 and one rounding
// would give.
#pragma once

#include "cuda/schedule/half_pair.h"

namespace ks {

// (codes - zeros) * scales. For bfloat16, the bytes are below 128.
template <class T, int N>
KS_INLINE Vec<T, N> dequantized(const Vec<uint8, N>& codes, const Vec<uint8, N>& zeros,
                                const Vec<T, N>& scales) {
  // A byte in the mantissa of 1024, or of 128, is added to it. A zero point gets the negative.
  constexpr uint32 kAnchors = kIsSame<T, float16> ? 0xe464 : 0xc343;
  return bitcast<T>(generate<uint32, N / 2>([&](int i) KS_LAMBDA {
    const uint32 code = __byte_perm(codes.regs[i / 2], kAnchors, 0x4140 + i % 2 * 0x202);
    const uint32 zero = __byte_perm(zeros.regs[i / 2], kAnchors, 0x5150 + i % 2 * 0x202);
    return HalfPair<T>::multiply(HalfPair<T>::add(code, zero), scales.regs[i]);
  }));
}

// float8 as float16, for the cards that have no tensor cores for it.
template <class T, int N>
KS_INLINE Vec<float16, N> widened(const Vec<T, N>& codes) {
  return bitcast<float16>(generate<uint32, N / 2>([&](int i) KS_LAMBDA {
    const uint32 upper = __byte_perm(codes.regs[i / 2], 0, i % 2 == 0 ? 0x1404 : 0x3424);
    if constexpr (kIsSame<T, float8_e5m2>) return upper;
    // In a float16's fields, a code stands for its value over 2^8. Only NaN's carries into bit 14.
    const uint32 magnitudes = upper >> 1 & 0x3f803f80;
    const uint32 nans = (magnitudes + 0x00800080) & 0x40004000;
    return HalfPair<float16>::multiply((upper & 0x80008000) | magnitudes | nans, 0x5c005c00);
  }));
}

}  // namespace ks
