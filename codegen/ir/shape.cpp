#include "codegen/ir/shape.h"

namespace ks {

Expr element_count(std::span<const Expr> shape) {
  Expr count = 1;
  for (const Expr& size : shape) count = count * size;
  return count;
}

Shape sizes_along(const Shape& shape, std::span<const int> axes) {
  Shape sizes;
  for (const int axis : axes) sizes.push_back(shape[axis]);
  return sizes;
}

Strides contiguous_strides(const Shape& shape) {
  Strides strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;)
    strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Strides dense_strides(const Shape& shape, std::span<const int> order) {
  if (order.empty()) return contiguous_strides(shape);
  const Strides in_order = contiguous_strides(sizes_along(shape, order));
  Strides strides(shape.size());
  for (std::size_t i = 0; i < order.size(); ++i) strides[order[i]] = in_order[i];
  return strides;
}

Expr storage_size(const Shape& shape, const Strides& strides) {
  if (element_count(shape) == 0) return 0;
  Expr size = 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    size = size + (shape[axis] - 1) * strides[axis];
  }
  return size;
}

Index axes_of(const Shape& shape) {
  Index index;
  for (const Expr& size : shape) index.push_back(Expr::axis(static_cast<int>(index.size()), size));
  return index;
}

Expr offset_of(const Index& index, const Strides& strides) {
  Expr offset = 0;
  for (std::size_t axis = index.size(); axis-- > 0;) offset = offset + index[axis] * strides[axis];
  return offset;
}

Expr flatten(const Index& index, const Shape& shape) {
  return offset_of(index, contiguous_strides(shape));
}

Index unflatten(const Expr& position, const Shape& shape) {
  Index index(shape.size(), 0);
  if (element_count(shape) == 0) return index;
  const Strides strides = contiguous_strides(shape);
  bool outermost = true;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    index[axis] = floor_div(position, strides[axis]);
    if (!outermost) index[axis] = mod(index[axis], shape[axis]);
    outermost = false;
  }
  return index;
}

Index reshape_index(const Index& index, const Shape& from, const Shape& to) {
  // Runs of axes with equal element counts map on their own, which spares the simplifier.
  Index result;
  Expr position = 0;
  Expr count = 1;
  Shape run;
  std::size_t next = 0;
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    position = position * from[axis] + index[axis];
    count = count * from[axis];
    for (std::size_t end = next + 1; end < to.size() && axis + 1 < from.size(); ++end) {
      run.assign(&to[next], &to[end]);
      if (element_count(run) != count) continue;
      for (const Expr& part : unflatten(position, run)) result.push_back(part);
      next = end;
      position = 0;
      count = 1;
      break;
    }
  }
  run.assign(to.begin() + static_cast<std::ptrdiff_t>(next), to.end());
  for (const Expr& part : unflatten(position, run)) result.push_back(part);
  return result;
}

Expr at_index(const Expr& e, const Index& index) {
  return e.substitute([&](const Atom& variable) -> std::optional<Expr> {
    if (variable.kind == AtomKind::Axis) return index[variable.id];
    return std::nullopt;
  });
}

std::vector<std::int64_t> evaluate(std::span<const Expr> sizes,
                                   std::span<const std::int64_t> dims) {
  std::vector<std::int64_t> values;
  values.reserve(sizes.size());
  for (const Expr& size : sizes) values.push_back(size.evaluate(dims));
  return values;
}

}  // namespace ks
