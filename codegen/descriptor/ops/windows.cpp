#include "codegen/descriptor/ops/windows.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "codegen/descriptor/ops/products.h"

namespace ks::descriptor {

std::vector<std::int64_t> per_axis(const Call& call, std::string_view name, int axes,
                                   std::int64_t least) {
  constexpr std::int64_t kMost = 1 << 24;
  std::vector<std::int64_t> numbers;
  for (const Cursor& item : call[name].items_or_self()) {
    const std::int64_t number = numbers.emplace_back(item.integer());
    if (number < least || number > kMost)
      item.fail_type(fmt::format("an integer from {} to {}", least, kMost));
  }
  if (numbers.size() == 1) return std::vector(axes, numbers[0]);
  if (std::ssize(numbers) != axes) call[name].fail_type(fmt::format("one integer, or {}", axes));
  return numbers;
}

Value read_images(const Call& call, int axes) {
  const Value x = call.read();
  if (x.rank() != axes + 1 && x.rank() != axes + 2) {
    call["input"].fail(fmt::format("expected {} or {} dimensions, not shape {}", axes + 1, axes + 2,
                                   call.lowering().text(x.shape())));
  }
  return x.rank() == axes + 1 ? with_axis(x, 0) : x;
}

Tensor like_images(const Call& call, Value result) {
  const bool has_batch = result.rank() == call.tensor().rank();
  return call.like_input(has_batch ? result : without_axis(result, 0));
}

AxisOrder channels_last(int rank) {
  AxisOrder order = row_major(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Value padded_view(Value x, Shape shape, Index index, Value outside) {
  x.lowering().require_valid(shape);
  return x.with_node(x.lowering().builder().pad(x.node(), std::move(shape), std::move(index),
                                                outside.constant().value().to(x.dtype())));
}

Value kept(Value x, const AxisOrder& order) {
  return x.with_node(x.lowering().builder().keep(x.node(), order));
}

bool is_given(Value x) {
  const Graph& graph = x.lowering().graph();
  NodeId id = x.node();
  while (graph[id].kind == NodeKind::View && graph[id].limits.empty()) id = graph[id].operands[0];
  return graph[id].kind == NodeKind::Input;
}

Value reduce_taps(Op op, Value windows, int first) {
  std::vector<int> taps(windows.rank() - first);
  std::iota(taps.begin(), taps.end(), first);
  const Value total =
      windows.with_node(windows.lowering().builder().reduce(op, windows.node(), taps, true));
  Shape shape = windows.shape();
  shape.resize(first);
  Index index = axes_of(shape);
  index.resize(windows.rank());
  return view(total, shape, index);
}

Value in_logical_order(Value x, const AxisOrder& order) {
  Shape shape(order.size());
  for (int axis = 0; axis < x.rank(); ++axis) shape[order[axis]] = x.size(axis);
  const Value result = view(x, shape, sizes_along(axes_of(shape), order));
  if (!std::ranges::is_sorted(order)) x.lowering().builder().prefer_order(result.node(), order);
  return result;
}

}  // namespace ks::descriptor
