#pragma once

// Where PyTorch would put a tensor's elements. The graph has no layouts, but they decide whether a
// reshape is a view, what as_strided reads, and whether a write is allowed.

#include <optional>
#include <span>
#include <vector>

#include "codegen/ir/shape.h"

namespace ks::descriptor {

// Axes from the outermost in memory to the innermost.
using AxisOrder = std::vector<int>;

// Where a question has no answer for all sizes, it is answered at the `typical` dims.
struct Layout {
  Shape shape;
  Strides strides;
  Expr offset;

  static Layout contiguous(Shape shape);
  static Layout dense(Shape shape, const AxisOrder& order);

  Expr address(const Index& index) const { return offset + offset_of(index, strides); }
  bool has_order(const AxisOrder& order) const;  // With no gaps.
  bool is_contiguous() const;
  // The order of a layout that has no gaps and no overlaps.
  std::optional<AxisOrder> dense_order(const DimValues& typical) const;
  // The index of the element at an address, for a layout that has this dense order.
  Index locate(const Expr& address, const AxisOrder& order) const;
  // Judged at the opt sizes, which keep what ties a stride to a size, unless an axis is flat there.
  bool overlaps_itself(const DimValues& opt, const DimValues& typical) const;

  // Of the view whose element i is element index(i) of this layout. `index` must be affine.
  Layout view(Shape new_shape, const Index& index) const;
  // Empty if the new shape needs a copy.
  std::optional<Layout> reshape(const Shape& new_shape) const;
};

AxisOrder row_major(std::size_t rank);

// The order that a pointwise result of this rank takes from its operands.
AxisOrder common_order(std::size_t rank, std::span<const Layout> operands,
                       const DimValues& typical);

}  // namespace ks::descriptor
