#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "codegen/ir/expr.h"

namespace ks {

using Shape = std::vector<Expr>;    // Sizes, outermost first.
using Strides = std::vector<Expr>;  // In elements. Never negative.
using Index = std::vector<Expr>;    // A position along each axis.

Expr element_count(std::span<const Expr> shape);
Shape sizes_along(const Shape& shape, std::span<const int> axes);
Strides contiguous_strides(const Shape& shape);
// With the axes in this order, outermost first. With none, they are contiguous.
Strides dense_strides(const Shape& shape, std::span<const int> order);
// The elements from a strided tensor's first to its last, if it has any.
Expr storage_size(const Shape& shape, const Strides& strides);

// The axis variables 0, 1, ... of a shape.
Index axes_of(const Shape& shape);
Expr offset_of(const Index& index, const Strides& strides);
// To and from a position in row-major order.
Expr flatten(const Index& index, const Shape& shape);
Index unflatten(const Expr& position, const Shape& shape);
// Where the element at `index` of shape `from` lies after a reshape to `to`.
Index reshape_index(const Index& index, const Shape& from, const Shape& to);

// `e` with each axis variable k replaced by index[k].
Expr at_index(const Expr& e, const Index& index);

std::vector<std::int64_t> evaluate(std::span<const Expr> sizes, std::span<const std::int64_t> dims);

}  // namespace ks
