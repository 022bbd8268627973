#pragma once

#include <cstdint>

namespace ks {

// Folds `value` into `seed`. The same on every machine, because hashes order the terms of an
// expression and so shape generated source.
constexpr std::uint64_t mix(std::uint64_t seed, std::uint64_t value) {
  const std::uint64_t product = (seed ^ (seed >> 29) ^ (value + 0x9e3779b9)) * 0xbf58476d1ce4e5b9;
  return product ^ (product >> 32);
}

}  // namespace ks
