#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace ks {

// Where a tensor's elements lie, counted from its first.
struct Footprint {
  int element_bytes = 1;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;  // In elements. Never negative.

  // From the first element through the last.
  std::int64_t bytes() const;
};

std::vector<std::int64_t> row_major_strides(std::span<const std::int64_t> shape);

// Whether two tensors share a byte, where `b` starts `distance` bytes after `a`. Views that only
// interleave, such as two blocks of columns, do not. True also if the answer is too costly to find.
bool may_overlap(const Footprint& a, const Footprint& b, std::int64_t distance);

// False only if every element has a place of its own.
bool may_overlap_itself(const Footprint& footprint);

}  // namespace ks
