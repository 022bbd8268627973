#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace ks::sim {

// Fresh memory holds this byte: NaN in every floating-point format, and -1 as an integer.
inline constexpr int kPoisonByte = 0xff;
inline constexpr uint32_t kPoisonWord = 0xffffffff;

constexpr uint64_t ceil_div(uint64_t value, uint64_t unit) { return (value + unit - 1) / unit; }
constexpr uint64_t round_up(uint64_t value, uint64_t unit) { return ceil_div(value, unit) * unit; }

template <typename T>
T read_as(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

}  // namespace ks::sim
