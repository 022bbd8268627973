// Turns a scalar function into a step that applies it to all 32 lanes, as vector code.
#pragma once

#include <bit>
#include <type_traits>
#include <utility>

#include "sim/exec/warp.h"

namespace ks::sim {

using u32 = uint32_t;
using s32 = int32_t;
using u64 = uint64_t;
using s64 = int64_t;

inline constexpr u32 kCanonicalNan = 0x7fffffff;

// A 64-bit value as the two words that hold it, for operations that are faster done on those.
struct Words {
  u32 low, high;
};

struct Op {
  Handler run = nullptr;
  bool wide_result = false;
  uint8_t wide_arguments = 0;  // one bit each
};

namespace detail {

template <typename T>
T load_lane(const u32* low, const u32* high, unsigned lane) {
  if constexpr (std::is_same_v<T, Words>) {
    return {low[lane], high[lane]};
  } else if constexpr (sizeof(T) == 8) {
    return std::bit_cast<T>(u64{high[lane]} << 32 | low[lane]);
  } else {
    return std::bit_cast<T>(low[lane]);
  }
}

template <typename T>
void store_lane(u32* low, u32* high, unsigned lane, T value) {
  if constexpr (std::is_same_v<T, bool>) {
    low[lane] = value ? ~0U : 0;
  } else if constexpr (std::is_same_v<T, float>) {
    low[lane] = value == value ? std::bit_cast<u32>(value) : kCanonicalNan;
  } else if constexpr (std::is_same_v<T, Words>) {
    low[lane] = value.low;
    high[lane] = value.high;
  } else if constexpr (sizeof(T) == 8) {
    low[lane] = static_cast<u32>(std::bit_cast<u64>(value));
    high[lane] = static_cast<u32>(std::bit_cast<u64>(value) >> 32);
  } else {
    low[lane] = std::bit_cast<u32>(value);
  }
}

template <auto Function, typename Result, typename... Arguments, size_t... I>
constexpr Op make_op(Result (*)(Arguments...), std::index_sequence<I...>) {
  constexpr unsigned kWide = (((sizeof(Arguments) == 8 ? 1U : 0U) << I) | ...);
  const Handler run = [](Warp& warp, const Step& step) {
    constexpr unsigned kResults = sizeof(Result) == 8 ? 2 : 1;
    const auto row = [&](unsigned i) { return warp.row(step.rows[i]).data(); };
    const u32* const low[] = {row(kResults + I + std::popcount(kWide % (1U << I)))...};
    const u32* const high[] = {row(kResults + I + std::popcount(kWide % (2U << I)))...};
    u32* const result_low = row(0);
    u32* const result_high = row(kResults - 1);
    // Rows are identical or apart, so no lane depends on another.
#if !defined(__clang__)
#pragma GCC ivdep
#endif
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      store_lane(result_low, result_high, lane,
                 Function(load_lane<Arguments>(low[I], high[I], lane)...));
    }
  };
  return {run, sizeof(Result) == 8, kWide};
}

template <typename Result, typename... Arguments>
constexpr auto argument_indices(Result (*)(Arguments...)) {
  return std::index_sequence_for<Arguments...>();
}

}  // namespace detail

// `Function` takes 32- or 64-bit numbers and returns one, or a bool. It must accept any input,
// since it also runs on whatever inactive lanes hold.
template <auto Function>
inline constexpr Op lanewise =
    detail::make_op<Function>(Function, detail::argument_indices(Function));

// Operations that the decoders of many instructions build on.
namespace ops {

extern const Op move, add32, add64, bit_and, bit_or, bit_xor, bit_not, shift_left, shift_right,
    shift_right_signed, sign_extend, pack_halves;

}  // namespace ops
}  // namespace ks::sim
