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
  if constexpr (kIsSame<To, int64>) {
    return x == x ? __float2ll_rz(x) : 0;
  } else if constexpr (kIsSame<To, uint64>) {
    return x == x ? __float2ull_rz(x) : 0;
  } else if constexpr (kIsSame<To, uint32>) {
    return __float2uint_rz(x);
  } else {
    return To(__float2int_rz(x));
  }
}

template <class To>
KS_INLINE To saturate(float64 x) {
  if constexpr (kIsSame<To, int64>) {
    return x == x ? __double2ll_rz(x) : 0;
  } else if constexpr (kIsSame<To, uint64>) {
    return x == x ? __double2ull_rz(x) : 0;
  } else if constexpr (kIsSame<To, uint32>) {
    return x == x ? __double2uint_rz(x) : 0;
  } else {
    return To(x == x ? __double2int_rz(x) : 0);
  }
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

KS_INLINE float32 half_to_float(uint16 bits) {
  float32 out;
  asm("cvt.f32.f16 %0, %1;" : "=f"(out) : "h"(bits));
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

template <class From, int N>
KS_INLINE Vec<float32, N> from_storage(const Vec<From, N>& v) {
  if constexpr (kIsSame<From, float16>) {
    KS_RETURN_REGISTERS(float32, N, half_to_float(uint16(v.regs[r / 2] >> r % 2 * 16)));
  } else if constexpr (kIsSame<From, bfloat16>) {
    KS_RETURN_REGISTERS(
        float32, N,
        __uint_as_float(r % 2 ? v.regs[r / 2] & 0xffff0000 : uint32(v.regs[r / 2]) << 16));
  } else if constexpr (kIsSame<From, float8_e5m2>) {  // The upper byte of a float16.
    KS_RETURN_REGISTERS(float32, N, half_to_float(uint16(lane(v, r).bits << 8)));
  } else {
    return decode<From>(generate<int32, N>([&](int i) KS_LAMBDA { return lane(v, i).bits; }));
  }
}

template <class To, int N>
KS_INLINE Vec<To, N> to_storage(const Vec<float32, N>& v) {
  if constexpr (sizeof(To) == 2) {
    KS_RETURN_REGISTERS(To, N,
                        round_pair<To>(v.regs[2 * r], N == 1 ? 0.0f : v.regs[(2 * r + 1) % N]));
  } else {
    const auto codes = encode<To>(v);
    KS_RETURN_LANES(To, N, To{uint8(codes.regs[i])});
  }
}

}  // namespace detail

template <class To, class From, int N>
KS_INLINE Vec<To, N> cast(const Vec<From, N>& v) {
  constexpr int kPer = Vec<From, N>::kPerRegister;
  if constexpr (kIsSame<To, From>) {
    return v;
  } else if constexpr (kIsStorage<From>) {
    return cast<To>(detail::from_storage(v));
  } else if constexpr (kIsStorage<To>) {
    return detail::to_storage<To>(cast<float32>(v));
  } else if constexpr (kIsFlag<From> || kIsSame<To, bool>) {
    KS_RETURN_LANES(To, N, To(lane(v, i)));
  } else if constexpr (kIsFloat<From> && !kIsFloat<To>) {
    KS_RETURN_LANES(To, N, detail::saturate<To>(v.regs[i]));
  } else if constexpr (kIsSame<To, float32> && sizeof(From) < 4) {
    KS_RETURN_REGISTERS(To, N, detail::packed_to_float<From>(v.regs[r / kPer], r % kPer));
  } else if constexpr (sizeof(To) == sizeof(From) && !kIsFloat<To>) {
    KS_RETURN_REGISTERS(To, N, v.regs[r]);
  } else {
    KS_RETURN_LANES(To, N, To(lane(v, i)));
  }
}

// cast<float32>(cast<Storage>(v)).
template <class Storage, int N>
KS_INLINE Vec<float32, N> round_to(const Vec<float32, N>& v) {
  return detail::from_storage(detail::to_storage<Storage>(v));
}

}  // namespace ks
