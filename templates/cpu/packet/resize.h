// Changes the width of integer lanes, across registers.
#pragma once

#include "cpu/packet/type.h"
#include "cpu/packet/x86.h"

namespace ks::detail {

template <class To, class From, int N>
KS_INLINE Vec<To, N> widen(const Vec<From, N>& v) {
  if constexpr (N * sizeof(To) > (x86::kBytes ? x86::kBytes : 16) || Vec<To, N>::kSplit) {
    return join(widen<To>(low_half(v)), widen<To>(high_half(v)));
  } else if constexpr (x86::kBytes > 0) {
    return {x86::extend<RegisterOf<To, N>, kIsSignedInteger<From>>(v.reg())};
  } else if constexpr (sizeof(To) > 2 * sizeof(From)) {
    using Twice = If<kIsSignedInteger<From>, Signed<2 * sizeof(From)>, Unsigned<2 * sizeof(From)>>;
    return widen<To>(widen<Twice>(v));
  } else {
    using R = RegisterOf<From, N>;
    constexpr int kWidth = reg::kWidth<R>;
    const R upper = kIsSignedInteger<From> ? (R)(v.reg() < 0) : R{};
    return {(RegisterOf<To, N>)reg::interleave<0, kWidth>(v.reg(), upper, Indices<kWidth>{})};
  }
}

// Packs all of v's registers into one. Each block holds the same block of every source in turn.
template <class To, bool InRange, class From, int N>
KS_INLINE auto pack_blocks(const Vec<From, N>& v) {
  if constexpr (Vec<From, N>::kSplit) {
    return x86::pack(pack_blocks<To, InRange>(v.low), pack_blocks<To, InRange>(v.high));
  } else if constexpr (InRange) {
    return v.reg();
  } else {
    return v.reg() & From(kMaxInteger<Unsigned<sizeof(To)>>);
  }
}

// Puts the pieces that pack_blocks took from `Sources` registers back in order.
template <int Sources, class R, int... I>
KS_INLINE auto order_blocks(R packed, Sequence<I...>) {
  constexpr int kBlocks = sizeof(R) / 16;
  const auto pieces = reg::as<Unsigned<16 / Sources>>(packed);
  return __builtin_shufflevector(pieces, pieces, (I % kBlocks * Sources + I / kBlocks)...);
}

template <class To, bool InRange, class From, int N>
KS_INLINE Vec<To, N> narrow(const Vec<From, N>& v) {
  constexpr int kRatio = sizeof(From) / sizeof(To);
  if constexpr (Vec<To, N>::kSplit) {
    return {narrow<To, InRange>(v.low), narrow<To, InRange>(v.high)};
  } else if constexpr (x86::kBytes > 0 && sizeof(From) <= 4 && N * sizeof(To) == kRegisterBytes) {
    return {(RegisterOf<To, N>)order_blocks<kRatio>(pack_blocks<To, InRange>(v),
                                                    Indices<kRatio * kRegisterBytes / 16>{})};
  } else if constexpr (x86::kBytes > 0 && kRatio == 2 && sizeof(From) <= 4 && sizeof(v) == 32) {
    const auto kept = pack_blocks<To, InRange>(v);
    return {(RegisterOf<To, N>)x86::pack(reg::half<0>(kept), reg::half<1>(kept))};
  } else if constexpr (kRatio > 2) {
    return narrow<To, InRange>(narrow<Unsigned<sizeof(From) / 2>, InRange>(v));
  } else if constexpr (N * sizeof(From) > 16) {
    return {reg::slice<0, 2>(reg::as<To>(low_half(v).reg()), reg::as<To>(high_half(v).reg()),
                             Indices<N>{})};
  } else {
    return {
        reg::slice<0, 2>(reg::as<To>(v.reg()), reg::as<To>(v.reg()), Indices<16 / sizeof(To)>{})};
  }
}

// As a C++ conversion between integers: extends by the sign of From, or wraps.
// InRange promises that narrowing would drop only zeros.
template <class To, bool InRange = false, class From, int N>
KS_INLINE Vec<To, N> resize(const Vec<From, N>& v) {
  if constexpr (N == 1) {
    return {RegisterOf<To, 1>{To(v.reg()[0])}};
  } else if constexpr (sizeof(To) > sizeof(From)) {
    return widen<To>(v);
  } else if constexpr (sizeof(To) < sizeof(From)) {
    return narrow<To, InRange>(v);
  } else {
    return bitcast<To>(v);
  }
}

}  // namespace ks::detail
