#include "codegen/descriptor/layout.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace ks::descriptor {

AxisOrder row_major(std::size_t rank) {
  AxisOrder order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Layout Layout::contiguous(Shape shape) {
  Strides strides = contiguous_strides(shape);
  return {std::move(shape), std::move(strides), 0};
}

Layout Layout::dense(Shape shape, const AxisOrder& order) {
  Strides strides = dense_strides(shape, order);
  return {std::move(shape), std::move(strides), 0};
}

bool Layout::has_order(const AxisOrder& order) const {
  if (element_count(shape) == 0) return true;
  const Strides wanted = dense(shape, order).strides;
  return std::all_of(order.begin(), order.end(), [&](int axis) {
    return shape[axis].range().max <= 1 || strides[axis] == wanted[axis];
  });
}

bool Layout::is_contiguous() const { return has_order(row_major(shape.size())); }

std::optional<AxisOrder> Layout::dense_order(const DimValues& typical) const {
  AxisOrder order = row_major(shape.size());
  if (has_order(order)) return order;
  const std::vector<std::int64_t> steps = evaluate(strides, typical);
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return steps[a] > steps[b]; });
  return has_order(order) ? std::optional(order) : std::nullopt;
}

Index Layout::locate(const Expr& address, const AxisOrder& order) const {
  const Index digits = unflatten(address - offset, sizes_along(shape, order));
  Index index(shape.size());
  for (std::size_t i = 0; i < order.size(); ++i) index[order[i]] = digits[i];
  return index;
}

bool Layout::overlaps_itself(const DimValues& opt, const DimValues& typical) const {
  if (is_contiguous()) return false;
  const auto is_flat = [&](const Expr& size) {
    return size.evaluate(opt) <= 1 && size.evaluate(typical) > 1;
  };
  const DimValues& dims = std::any_of(shape.begin(), shape.end(), is_flat) ? typical : opt;
  const std::vector<std::int64_t> sizes = evaluate(shape, dims);
  const std::vector<std::int64_t> steps = evaluate(strides, dims);
  for (std::size_t a = 0; a < sizes.size(); ++a) {
    if (sizes[a] <= 1) continue;
    if (steps[a] == 0) return true;
    for (std::size_t b = 0; b < a; ++b) {
      const std::int64_t unit = std::gcd(steps[a], steps[b]);
      if (steps[b] != 0 && steps[b] / unit < sizes[a] && steps[a] / unit < sizes[b]) return true;
    }
  }
  return element_count(shape).evaluate(dims) > storage_size(shape, strides).evaluate(dims);
}

Layout Layout::view(Shape new_shape, const Index& index) const {
  const Expr place = address(index);
  Index corner(new_shape.size(), 0);
  Layout result{std::move(new_shape), {}, at_index(place, corner)};
  for (Expr& position : corner) {
    position = 1;
    result.strides.push_back(at_index(place, corner) - result.offset);
    position = 0;
  }
  return result;
}

std::optional<Layout> Layout::reshape(const Shape& new_shape) const {
  Layout result = contiguous(new_shape);
  result.offset = offset;
  if (is_contiguous()) return result;

  // From the inside out, each evenly spaced run of old axes must be a whole run of new ones.
  std::size_t old_axis = shape.size();
  std::size_t new_axis = new_shape.size();
  while (old_axis > 0) {
    Expr count = shape[--old_axis];
    if (count == 1) continue;
    const Expr stride = strides[old_axis];
    while (old_axis > 0 && (shape[old_axis - 1] == 1 || strides[old_axis - 1] == stride * count)) {
      count = count * shape[--old_axis];
    }
    for (Expr covered = 1; covered != count; covered = covered * new_shape[new_axis]) {
      if (new_axis == 0) return old_axis == 0 ? std::optional(result) : std::nullopt;
      result.strides[--new_axis] = stride * covered;
    }
  }
  return result;
}

AxisOrder common_order(std::size_t rank, std::span<const Layout> operands,
                       const DimValues& typical) {
  AxisOrder order = row_major(rank);
  const auto is_plain = [](const Layout& layout) { return layout.is_contiguous(); };
  if (std::all_of(operands.begin(), operands.end(), is_plain)) return order;

  // The first operand that moves along both axes says which is the outer one.
  const auto compare = [&](int a, int b) {
    for (const Layout& layout : operands) {
      const auto step = [&](int axis) -> std::int64_t {
        axis -= static_cast<int>(rank) - static_cast<int>(layout.shape.size());
        return axis < 0 || layout.shape[axis] == 1 ? 0 : layout.strides[axis].evaluate(typical);
      };
      if (step(a) != 0 && step(b) != 0 && step(a) != step(b)) return step(a) > step(b) ? 1 : -1;
    }
    return 0;
  };
  // An insertion sort that looks past undecided pairs, as TensorIterator's does.
  for (std::size_t start = rank; start-- > 0;) {
    std::size_t moving = start;
    for (std::size_t inner = start + 1; inner < rank; ++inner) {
      const int verdict = compare(order[moving], order[inner]);
      if (verdict > 0) break;
      if (verdict < 0) std::swap(order[std::exchange(moving, inner)], order[inner]);
    }
  }
  return order;
}

}  // namespace ks::descriptor
