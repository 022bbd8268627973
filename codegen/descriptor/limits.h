#pragma once

#include <cstddef>
#include <cstdint>

namespace ks::descriptor {

// Far above real use. They bound the time and memory that a hostile descriptor can take.
inline constexpr std::size_t kMostBytes = std::size_t{32} << 20;
inline constexpr std::size_t kMostJsonValues = std::size_t{2} << 20;
inline constexpr std::size_t kDeepestNesting = 64;
inline constexpr std::size_t kMostOps = 100'000;
inline constexpr std::size_t kMostNodes = 1'000'000;
inline constexpr std::size_t kMostAxes = 32;
inline constexpr std::size_t kLongestSize = 1024;  // Characters of a size expression.
inline constexpr std::size_t kMostSizeTerms = 1024;
inline constexpr std::int64_t kMostElements = std::int64_t{1} << 48;

}  // namespace ks::descriptor
