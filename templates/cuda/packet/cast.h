// Conversions between element types.
#pragma once

#include "cuda/packet/arithmetic.h"
#include "cuda/packet/mask.h"

#include "common/narrow_float.h"

namespace ks {
namespace detail {

// The hardware truncates and saturates, but gives 0 for NaN only from float32 to 32 bits.
template <class To>
KS_INLINE To saturate(float32 x) {
  if constexpr (kIsSame<To, int32>) return __float2int_rz(x);
  if constexpr (kIsSame<To, uint32>) return __float2uint_rz(x);
  return x != x ? 0 : kIsSame<To, int64> ? __float2ll_rz(x) : __float2ull_rz(x);
}

template <class To>
KS_INLINE To saturate(float64 x) {
  if (x != x) return 0;
  if constexpr (kIsSame<To, int32>) return __double2int_rz(x);
  if constexpr (kIsSame<To, uint32>) return __double2uint_rz(x);
  return kIsSame<To, int64> ? __double2ll_rz(x) : __double2ull_rz(x);
}

// Lane k of a word of 8- or 16-bit integers. The conversion unit is several times slower than
// placing the lane in the mantissa of 2^23 and subtracting that.
template <class From>
KS_INLINE float32 packed_to_float(uint32 word, int k) {
  constexpr uint32 kOffset = kIsSignedInteger<From> ? 1u << (8 * sizeof(From) - 1) : 0;
  const uint32 selector = sizeof(From) == 1 ? 0x7440 + k : 0x7410 + 0x22 * k;
  const uint32 bits = __byte_perm(word ^ kOffset * kOnes<From>, 0x4b000000, selector);
  return __uint_as_float(bits) - float32(0x800000 + kOffset);
}

// The float16 in half 0 or 1 of a word.
template <int Half>
KS_INLINE float32 half_to_float(uint32 word) {
  float32 out;
  if constexpr (Half == 0) {
    asm("{ .reg .b16 l, h; mov.b32 {l, h}, %1; cvt.f32.f16 %0, l; }" : "=f"(out) : "r"(word));
  } else {
    asm("{ .reg .b16 l, h; mov.b32 {l, h}, %1; cvt.f32.f16 %0, h; }" : "=f"(out) : "r"(word));
  }
  return out;
}

// Byte K of a word, as e4m3.
template <int K>
KS_INLINE float32 e4m3_to_float(uint32 word) {
#if __CUDA_ARCH__ >= 890
  uint32 halves;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(uint16(word >> K / 2 * 16)));
  return half_to_float<K % 2>(halves);
#else
  // Moved into a float16's fields, the code stands for its value over 2^8, subnormals included.
  const uint32 code = word >> 8 * K, magnitude = code & 0x7f;
  return half_to_float<0>((code & 0x80) << 8 | (magnitude == 0x7f ? 0x7e00 : magnitude << 7)) * 256;
#endif
}

KS_INLINE uint32 round_pair_to_e4m3(float32 low, float32 high) {
  uint16 out;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %2, %1;" : "=h"(out) : "f"(low), "f"(high));
  return out;
}

// Two float16 or bfloat16 codes in a word.
template <class To>
KS_INLINE uint32 round_pair(float32 low, float32 high) {
  uint32 out;
#if __CUDA_ARCH__ >= 800
  if constexpr (kIsSame<To, float16>) {
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(out) : "f"(low), "f"(high));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(out) : "f"(low), "f"(high));
  }
#else
  if constexpr (kIsSame<To, float16>) {
    asm("{ .reg .b16 l, h; cvt.rn.f16.f32 l, %1; cvt.rn.f16.f32 h, %2; mov.b32 %0, {l, h}; }"
        : "=r"(out)
        : "f"(low), "f"(high));
  } else {
    const auto codes = encode_bfloat16(Vec<float32, 2>{{low, high}});
    out = __byte_perm(codes.regs[0], codes.regs[1], 0x7632);
  }
#endif
  return out;
}

template <class From, int N, int... I>
KS_INLINE Vec<float32, N> to_float32(const Vec<From, N>& v, Sequence<I...>) {
  if constexpr (kIsSame<From, float16>) {
    return {{half_to_float<I % 2>(v.regs[I / 2])...}};
  } else if constexpr (kIsSame<From, bfloat16>) {
    return {{__uint_as_float(I % 2 ? v.regs[I / 2] & 0xffff0000 : uint32(v.regs[I / 2]) << 16)...}};
  } else if constexpr (kIsSame<From, float8_e5m2>) {  // The upper byte of a float16.
    return {{half_to_float<I % 2>(__byte_perm(v.regs[I / 4], 0, I % 4 < 2 ? 0x1404 : 0x3424))...}};
  } else if constexpr (kIsSame<From, float8_e4m3fn>) {
    return {{e4m3_to_float<I % 4>(v.regs[I / 4])...}};
  } else if constexpr (kIsSame<From, float8_e8m0fnu>) {
    return decode_exponent(Vec<int32, N>{{lane(v, I).bits...}});
  } else {
    constexpr int kPer = 4 / sizeof(From);
    return {{packed_to_float<From>(v.regs[I / kPer], I % kPer)...}};
  }
}

template <class To, int N, int... R>
KS_INLINE Vec<To, N> to_storage(const Vec<float32, N>& v, Sequence<R...>) {
  if constexpr (kIsSame<To, float8_e4m3fn> && N >= 4 && __CUDA_ARCH__ >= 890) {
    return {{(round_pair_to_e4m3(v.regs[4 * R], v.regs[4 * R + 1]) |
              round_pair_to_e4m3(v.regs[4 * R + 2], v.regs[4 * R + 3]) << 16)...}};
  } else if constexpr (kIsSame<To, float8_e8m0fnu>) {
    return narrow<To>(encode_exponent(v));
  } else if constexpr (sizeof(To) == 1) {
    return narrow<To>(encode<To>(v));
  } else if constexpr (N == 1) {
    return {{uint16(round_pair<To>(v.regs[0], 0))}};
  } else {
    return {{round_pair<To>(v.regs[2 * R], v.regs[2 * R + 1])...}};
  }
}

}  // namespace detail

template <class To, class From, int N, int... R>
KS_INLINE Vec<To, N> cast(Operand<From, N, R...> v) {
  if constexpr (kIsSame<To, From>) {
    return v;
  } else if constexpr (kIsSame<To, float32> && kIsPacked<From>) {
    return detail::to_float32(v, Indices<N>{});
  } else if constexpr (kIsStorage<To> && kIsSame<From, float32>) {
    return detail::to_storage<To>(v, Registers<To, N>{});
  } else if constexpr (kIsStorage<To> || kIsStorage<From>) {
    return cast<To>(cast<float32>(v));
  } else if constexpr (kIsSame<To, bool> || kIsFlag<From>) {
    return generate<To, N>([&](int i) KS_LAMBDA { return To(lane(v, i)); });
  } else if constexpr (kIsPacked<From> && sizeof(To) == sizeof(From)) {
    return {{v.regs[R]...}};
  } else if constexpr (kIsPacked<From>) {
    return cast<To>(detail::widen(v));
  } else if constexpr (kIsPacked<To>) {
    return detail::narrow<To>(cast<int32>(v));
  } else if constexpr (kIsFloat<From> && !kIsFloat<To>) {
    return {{detail::saturate<To>(v.regs[R])...}};
  } else {
    return {{To(v.regs[R])...}};
  }
}

// cast<float32>(cast<Storage>(v)).
template <class Storage, int N>
KS_INLINE Vec<float32, N> round_to(const Vec<float32, N>& v) {
  return cast<float32>(cast<Storage>(v));
}

}  // namespace ks
