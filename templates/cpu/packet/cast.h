// Conversions between element types.
#pragma once

#include "cpu/packet/arithmetic.h"
#include "cpu/packet/mask.h"

#include "common/narrow_float.h"

namespace ks {
namespace detail {

// As a C++ conversion, for values that are in range.
template <class To, class From, int N>
KS_INLINE Vec<To, N> convert(const Vec<From, N>& v) {
  if constexpr (Vec<To, N>::kSplit || Vec<From, N>::kSplit) {
    return join(convert<To>(low_half(v)), convert<To>(high_half(v)));
  } else if constexpr (kIsSame<To, float64> && sizeof(From) == 4 && !kIsSame<From, uint32> &&
                       x86::kFits<RegisterOf<To, N>>) {
    return {x86::to_float64<RegisterOf<To, N>>(v.reg())};
  } else if constexpr (reg::kWidth<RegisterOf<To, N>> == reg::kWidth<RegisterOf<From, N>>) {
    return {__builtin_convertvector(v.reg(), RegisterOf<To, N>)};
  } else {
    return {RegisterOf<To, 2>{To(v.reg()[0]), To(v.reg()[1])}};
  }
}

// To a 32- or 64-bit integer: truncates, saturates, and gives 0 for NaN.
template <class To, class From, int N>
KS_INLINE Vec<To, N> saturate(const Vec<From, N>& v) {
  constexpr From kAboveMax = From(kMaxInteger<To> / 2 + 1) * 2;
  if constexpr (Vec<To, N>::kSplit && Vec<From, N>::kSplit) {
    return {saturate<To>(v.low), saturate<To>(v.high)};
  } else if constexpr (kIsSame<From, float32> && kIsSame<To, int32> && N > 1 &&
                       N * 4 <= x86::kBytes) {
    return {(x86::truncate_to_int32(v.reg()) ^ (v.reg() >= kAboveMax)) & (v.reg() == v.reg())};
  } else {
    const auto above = le(splat<From, N>(kAboveMax), v);
    const auto below = le(v, splat<From, N>(From(kMinInteger<To>)));
    const auto outside = bitwise_or(bitwise_or(above, below), ne(v, v));
    const auto inside = convert<To>(where(outside, Vec<From, N>{}, v));
    return where(above, splat<To, N>(kMaxInteger<To>),
                 where(below, splat<To, N>(kMinInteger<To>), inside));
  }
}

template <class T, int N>
constexpr bool kIsFullBfloat16Register =
    kIsSame<T, bfloat16> && N == 32 && x86::kBytes == 64 && kRegisterBytes == 64;

// Whether one instruction rounds this packet, which it does wrongly only for subnormals.
template <class To, int N>
constexpr bool kRoundsInOne = x86::kBfloat16 && kIsFullBfloat16Register<To, N>;

// Each half of the codes as float32, by putting zeros between them.
template <class R, int... I>
KS_INLINE Vec<float32, 32> spread_bfloat16(R codes, Sequence<I...>) {
  using Floats = reg::Register<float32, sizeof(R)>;
  return {{(Floats)x86::look_up_odd_16(R{uint16(I / 2)...}, codes)},
          {(Floats)x86::look_up_odd_16(R{uint16(16 + I / 2)...}, codes)}};
}

template <class From, int N>
KS_INLINE Vec<float32, N> from_storage(const Vec<From, N>& v) {
  if constexpr (kIsFullBfloat16Register<From, N>) {
    return spread_bfloat16(v.reg(), Indices<N>{});
  } else if constexpr (Vec<float32, N>::kSplit || (x86::kBytes > 0 && N * 4 > x86::kBytes)) {
    return join(from_storage(low_half(v)), from_storage(high_half(v)));
  } else if constexpr (kIsSame<From, bfloat16>) {
    return {(RegisterOf<float32, N>)(resize<uint32>(bitcast<uint16>(v)).reg() << 16)};
  } else if constexpr (kIsSame<From, float8_e8m0fnu>) {
    return decode_exponent(resize<int32>(bitcast<uint8>(v)));
  } else if constexpr (x86::kBytes == 0) {
    return decode<From>(resize<int32>(bitcast<Lane<From>>(v)));
  } else if constexpr (kIsSame<From, float8_e4m3fn>) {
    // Moved into a float16's fields, a code stands for its value over 2^8, subnormals included.
    const auto code = resize<int16>(bitcast<int8>(v)).reg();
    const auto half = (code << 7 & int16(0xbfff)) | ((code & 0x7f) == 0x7f);
    return {from_storage(Vec<float16, N>{(RegisterOf<float16, N>)half}).reg() * 256};
  } else if constexpr (kIsSame<From, float8_e5m2>) {  // The upper byte of a float16.
    return from_storage(Vec<float16, N>{resize<uint16>(bitcast<uint8>(v)).reg() << 8});
  } else if constexpr (N == 1) {
    return low_half(from_storage(join(v, Vec<From, 1>{})));
  } else {
    return {x86::half_to_float<RegisterOf<float32, N>>(v.reg())};
  }
}

template <class To, int N>
KS_INLINE Vec<To, N> to_storage(const Vec<float32, N>& v) {
  if constexpr (Vec<To, N>::kSplit) {
    return {to_storage<To>(v.low), to_storage<To>(v.high)};
  } else if constexpr (kIsSame<To, bfloat16>) {
    if constexpr (kRoundsInOne<To, N>) {
      if (__builtin_expect(!x86::has_subnormal(v.low.reg(), v.high.reg()), 1))
        return {x86::floats_to_bfloat16(v.low.reg(), v.high.reg())};
    }
    const auto codes =
        bitwise_right_shift(bitcast<uint32>(encode_bfloat16(v)), splat<uint32, N>(16));
    return bitcast<To>(resize<uint16, true>(codes));
  } else if constexpr (kIsSame<To, float8_e8m0fnu>) {
    return bitcast<To>(resize<uint8, true>(encode_exponent(v)));
  } else if constexpr (x86::kBytes == 0 || !kIsSame<To, float16>) {
    return bitcast<To>(resize<Lane<To>, true>(encode<To>(v)));
  } else if constexpr (Vec<float32, N>::kSplit || N * 4 > x86::kBytes) {
    return join(to_storage<To>(low_half(v)), to_storage<To>(high_half(v)));
  } else if constexpr (N == 1) {
    return low_half(to_storage<To>(join(v, v)));
  } else {
    return {x86::float_to_half<RegisterOf<To, N>>(v.reg())};
  }
}

}  // namespace detail

template <class To, class From, int N>
KS_INLINE Vec<To, N> cast(const Vec<From, N>& v) {
  if constexpr (kIsSame<To, From>) {
    return v;
  } else if constexpr (kIsStorage<From>) {
    return cast<To>(detail::from_storage(v));
  } else if constexpr (kIsStorage<To>) {
    return detail::to_storage<To>(cast<float32>(v));
  } else if constexpr (kIsFlag<From>) {
    using Bits = Signed<sizeof(To)>;
    const auto mask = bitcast<Bits>(detail::to_mask<sizeof(To)>(v));
    return bitcast<To>(bitwise_and(mask, bitcast<Bits>(splat<To, N>(1))));
  } else if constexpr (kIsSame<To, bool>) {
    return cast<bool>(ne(v, Vec<From, N>{}));
  } else if constexpr (kIsSame<From, bool>) {
    return cast<To>(bitcast<uint8>(v));
  } else if constexpr (!kIsFloat<From> && !kIsFloat<To>) {
    return detail::resize<To>(v);
  } else if constexpr (sizeof(From) < 4 || sizeof(To) < 4) {
    return cast<To>(cast<int32>(v));
  } else if constexpr (kIsFloat<To>) {
    return detail::convert<To>(v);
  } else {
    return detail::saturate<To>(v);
  }
}

// cast<float32>(cast<Storage>(v)), without packing the lanes in between.
template <class Storage, int N>
KS_INLINE Vec<float32, N> round_to(const Vec<float32, N>& v) {
  if constexpr (detail::kRoundsInOne<Storage, N>) {
    return detail::from_storage(detail::to_storage<Storage>(v));
  } else if constexpr (Vec<float32, N>::kSplit) {
    return {round_to<Storage>(v.low), round_to<Storage>(v.high)};
  } else if constexpr (kIsSame<Storage, bfloat16>) {
    return {(RegisterOf<float32, N>)(detail::encode_bfloat16(v).reg() & ~0xffff)};
  } else {
    return cast<float32>(cast<Storage>(v));
  }
}

}  // namespace ks
