#pragma once

#include <cstddef>
#include <cstdint>

#include "codegen/ir/expr.h"

namespace ks::descriptor {

// Far above real use. They bound the time and memory that reading takes (docs/limits.md).
inline constexpr std::size_t kMostBytes = std::size_t{8} << 20;
inline constexpr std::size_t kMostJsonValues = 500'000;
inline constexpr std::size_t kDeepestNesting = 64;
inline constexpr std::size_t kMostDims = kFirstLocalDim;
inline constexpr std::size_t kMostOps = 50'000;
inline constexpr std::size_t kMostNodes = 250'000;
inline constexpr std::size_t kMostAxes = 32;
inline constexpr std::size_t kLongestSize = 1024;  // Characters of a size expression.
inline constexpr std::size_t kMostSizeTerms = 1024;
inline constexpr std::int64_t kMostElements = std::int64_t{1} << 48;
// In the steps of a WorkLimit: for any one input, op or output, and for each in the long run.
inline constexpr std::int64_t kMostWorkAtOnce = 4'000'000;
inline constexpr std::int64_t kMostWorkOnAverage = 4'000;

}  // namespace ks::descriptor
