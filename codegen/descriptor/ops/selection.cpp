#include "codegen/descriptor/ops/selection.h"

#include <fmt/core.h>

#include <map>

namespace ks::descriptor {
namespace {

// `x` with axes of size 1 after its own, so that it broadcasts along the earlier axes of a shape.
Value followed_by(Value x, std::size_t axes) {
  Shape shape = x.shape();
  shape.resize(shape.size() + axes, 1);
  return view(x, shape, axes_of(x.shape()));
}

}  // namespace

Expr Selection::add_operand(Value positions, const Expr& size) {
  operands.push_back(broadcast_to(positions, shape).node());
  limits.push_back(size);
  return Expr::indirect(static_cast<int>(limits.size()) - 1, size);
}

Value Selection::gather(Value x) const {
  return x.with_node(x.lowering().builder().view(x.node(), shape, index, operands, limits));
}

Value Selection::scatter(Op op, Value x, Value source) const {
  return x.with_node(
      x.lowering().builder().scatter(op, x.node(), source.node(), index, operands, limits));
}

Value read_positions(const Call& call, const Cursor& name) {
  const Value positions = call.scope().value(name);
  if (positions.dtype() == DType::Bool) {
    name.fail(
        "a mask selects a number of elements that depends on its data; use where or masked_fill");
  }
  if (positions.dtype() != DType::Int32 && positions.dtype() != DType::Int64) {
    name.fail(fmt::format("an index must be int32 or int64, not {}", name_of(positions.dtype())));
  }
  return positions.with_node(positions.node());
}

Value wrap_positions(Value positions, const Expr& size) {
  if (size.range().max > INT32_MAX) positions = positions.to(DType::Int64);
  return where(positions < 0, positions + Value::number(positions.lowering(), size), positions);
}

Selection select_elements(const Call& call) {
  const Shape& from = call.tensor().shape();
  const int axis = call.axis("dim", call.tensor().rank());
  const Value positions = read_positions(call, call["index"]);
  if (std::max(positions.rank(), 1) != std::max(call.tensor().rank(), 1)) {
    call["index"].fail(fmt::format("expected {} dimensions, like the input", from.size()));
  }
  Selection selection{positions.shape(), axes_of(positions.shape())};
  selection.index.resize(from.size());
  const Expr chosen = selection.add_operand(positions, from.empty() ? 1 : from[axis]);
  for (int k = 0; k < std::ssize(from); ++k) {
    if (k == axis) {
      selection.index[k] = chosen;
    } else {
      call.lowering().require_at_most(positions.size(k), from[k],
                                      "the index must fit in the input");
    }
  }
  return selection;
}

Selection select_slices(const Call& call, bool wraps) {
  const Shape& from = call.tensor().shape();
  const int axis = call.axis("dim", call.tensor().rank());
  Value positions = read_positions(call, call["index"]);
  if (positions.rank() > 1) call["index"].fail("expected at most one dimension");
  if (wraps) positions = wrap_positions(positions, from.empty() ? 1 : from[axis]);
  Selection selection{from};
  if (from.empty()) {
    call.lowering().require_equal(element_count(positions.shape()), 1,
                                  "a 0-dim tensor takes one index");
    selection.add_operand(reshape(positions, {}), 1);
    return selection;
  }
  selection.shape[axis] = element_count(positions.shape());
  selection.index = axes_of(selection.shape);
  selection.index[axis] =
      selection.add_operand(followed_by(positions, from.size() - 1 - axis), from[axis]);
  return selection;
}

Selection select_advanced(const Call& call) {
  const Shape& from = call.tensor().shape();
  const std::vector<Cursor>& names = call.list("indices");
  if (names.size() > from.size()) {
    names[from.size()].fail(fmt::format("too many indices for {} dimensions", from.size()));
  }
  std::map<std::size_t, Value> by_axis;
  Shape block;
  for (std::size_t axis = 0; axis < names.size(); ++axis) {
    if (names[axis].is_null()) continue;
    const Value positions = wrap_positions(read_positions(call, names[axis]), from[axis]);
    block = broadcast_shapes(call.lowering(), block, positions.shape());
    by_axis.emplace(axis, positions);
  }
  if (by_axis.empty()) reject("needs at least one index that is not null");

  // The indices' shape takes the place of the indexed axes if those are neighbours, or else leads.
  const std::size_t first = by_axis.begin()->first;
  const std::size_t start = by_axis.rbegin()->first - first < by_axis.size() ? first : 0;
  Selection selection{{}, Index(from.size())};
  Shape& shape = selection.shape;
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    if (axis == start) shape.insert(shape.end(), block.begin(), block.end());
    if (by_axis.contains(axis)) continue;
    selection.index[axis] = Expr::axis(static_cast<int>(shape.size()), from[axis]);
    shape.push_back(from[axis]);
  }
  for (const auto& [axis, positions] : by_axis) {
    selection.index[axis] = selection.add_operand(
        followed_by(positions, shape.size() - start - block.size()), from[axis]);
  }
  return selection;
}

}  // namespace ks::descriptor
