// Transposes a square of packets in registers.
#pragma once

#include "cpu/packet/type.h"

namespace ks {
namespace detail {

// Transposes the grid of 16-byte blocks, by exchanging runs of Run lanes, then half that, and so
// on.
template <int Run, class T, int N, int... I>
KS_INLINE void exchange_blocks(Vec<T, N> (&rows)[N], Sequence<I...> lanes) {
  if constexpr (Run * sizeof(T) >= 16) {
    KS_UNROLL
    for (int i = 0; i < N; ++i) {
      if (i & Run) continue;
      const auto a = rows[i].reg(), b = rows[i + Run].reg();
      rows[i] = {__builtin_shufflevector(a, b, (I & Run ? N + I - Run : I)...)};
      rows[i + Run] = {__builtin_shufflevector(a, b, (I & Run ? N + I : I + Run)...)};
    }
    exchange_blocks<Run / 2>(rows, lanes);
  }
}

// Transposes the square that each block of `Side` rows holds.
template <int Side, class T, int N>
KS_INLINE void transpose_within_blocks(Vec<T, N>* rows) {
  constexpr int kBlock = 16 / sizeof(T);
  constexpr Indices<reg::kWidth<RegisterOf<T, N>>> kLanes;
  KS_UNROLL
  for (int round = 1; round < Side; round *= 2) {
    RegisterOf<T, N> next[Side];
    KS_UNROLL
    for (int i = 0; i < Side / 2; ++i) {
      const auto a = rows[i].reg(), b = rows[i + Side / 2].reg();
      next[2 * i] = reg::interleave<0, kBlock>(a, b, kLanes);
      next[2 * i + 1] = reg::interleave<Side / 2, kBlock>(a, b, kLanes);
    }
    KS_UNROLL
    for (int i = 0; i < Side; ++i) rows[i] = {next[i]};
  }
}

}  // namespace detail

// Lane j of row i changes places with lane i of row j.
template <class T, int N>
KS_INLINE void transpose(Vec<T, N> (&rows)[N]) {
  if constexpr (Vec<T, N>::kSplit) {
    constexpr int kHalf = N / 2;
    Vec<T, kHalf> quarters[2][2][kHalf];
    KS_UNROLL
    for (int i = 0; i < N; ++i) {
      quarters[i / kHalf][0][i % kHalf] = rows[i].low;
      quarters[i / kHalf][1][i % kHalf] = rows[i].high;
    }
    KS_UNROLL
    for (int i = 0; i < 4; ++i) transpose(quarters[i / 2][i % 2]);
    KS_UNROLL
    for (int i = 0; i < N; ++i) {
      rows[i] = {quarters[0][i / kHalf][i % kHalf], quarters[1][i / kHalf][i % kHalf]};
    }
  } else if constexpr (N > 1) {
    constexpr int kSide = N * sizeof(T) < 16 ? N : 16 / sizeof(T);
    detail::exchange_blocks<N / 2>(rows, Indices<N>{});
    KS_UNROLL
    for (int i = 0; i < N; i += kSide) detail::transpose_within_blocks<kSide>(rows + i);
  }
}

}  // namespace ks
