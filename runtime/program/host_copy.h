#pragma once

// Tensors whose strides are given, and may be negative.

#include <cstdint>
#include <vector>

#include "runtime/program/call.h"

namespace ks {

// The addresses [begin, end) that a tensor lies within.
struct Extent {
  std::intptr_t begin = 0, end = 0;
};
Extent extent_of(const TensorView& view);

// Strides are in bytes.
struct CopyAxis {
  std::int64_t size, to_stride, from_stride;
};
// The fewest axes that cover a copy, from the destination's innermost. At least one.
std::vector<CopyAxis> collapsed_axes(const TensorView& to, const TensorView& from);

// The two have one dtype and shape, and do not overlap. Their elements need not be aligned.
void copy_on_host(const TensorView& to, const TensorView& from);

}  // namespace ks
