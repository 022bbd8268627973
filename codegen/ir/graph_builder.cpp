#include "codegen/ir/graph_builder.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "codegen/ir/factors.h"
#include "codegen/ir/hash.h"

namespace ks {
namespace {

void expect(bool condition, std::string_view what) {
  if (!condition) throw std::logic_error(fmt::format("ill-formed graph: {}", what));
}

void expect_combiner(Op op, DType dtype) {
  expect(op == Op::Add || op == Op::Mul || op == Op::Minimum || op == Op::Maximum,
         "this op cannot combine values");
  expect(is_a(dtype, kNumber), "combining values of a type without arithmetic");
}

// All but the last two sizes.
void broadcast_batches(Shape& shape, const Shape& other) {
  expect(shape.size() >= 2 && other.size() == shape.size(), "unlike ranks");
  for (std::size_t axis = 0; axis + 2 < shape.size(); ++axis) {
    if (shape[axis] == 1) shape[axis] = other[axis];
    expect(other[axis] == 1 || other[axis] == shape[axis], "unlike batches");
  }
}

std::uint64_t hash_of(const Node& node) {
  std::uint64_t hash = mix(static_cast<int>(node.kind), static_cast<int>(node.op));
  hash = mix(mix(hash, static_cast<int>(node.dtype)), node.value.bits());
  for (const NodeId operand : node.operands) hash = mix(hash, operand);
  for (const Expr& size : node.shape) hash = mix(hash, size.hash());
  for (const Expr& position : node.index) hash = mix(hash, position.hash());
  return hash;
}

bool same_value(const Node& a, const Node& b) {
  return a.kind == b.kind && a.dtype == b.dtype && a.shape == b.shape && a.operands == b.operands &&
         a.op == b.op && a.axes == b.axes && a.index == b.index && a.limits == b.limits &&
         a.value == b.value && a.is_window == b.is_window;
}

// Whether each position follows its own axis alone.
bool keeps_its_axes(const Node& view) {
  bool keeps = view.index.size() == view.shape.size();
  for (int axis = 0; keeps && axis < std::ssize(view.index); ++axis) {
    view.index[axis].for_each_variable([&](const Atom& variable) {
      keeps &= variable.kind != AtomKind::Axis || variable.id == axis;
    });
  }
  return keeps;
}

}  // namespace

NodeId GraphBuilder::input(DType dtype, Shape shape) {
  return append({.kind = NodeKind::Input, .dtype = dtype, .shape = std::move(shape)});
}

NodeId GraphBuilder::empty(DType dtype, Shape shape) {
  return append({.kind = NodeKind::Empty, .dtype = dtype, .shape = std::move(shape)});
}

NodeId GraphBuilder::fill(Scalar value, Shape shape) {
  return intern(
      {.kind = NodeKind::Fill, .dtype = value.dtype(), .shape = std::move(shape), .value = value});
}

NodeId GraphBuilder::constant(HostTensor data) {
  Shape shape(data.shape.begin(), data.shape.end());
  if (data.size() <= 1) {
    return fill(data.size() == 1 ? data.get(0) : Scalar::from_bits(data.dtype, 0), shape);
  }
  const DType dtype = data.dtype;
  return append({.kind = NodeKind::Constant,
                 .dtype = dtype,
                 .shape = std::move(shape),
                 .data = std::make_shared<HostTensor>(std::move(data))});
}

NodeId GraphBuilder::iota(Expr value, Shape shape) {
  if (value.is_constant()) {
    return fill(Scalar::from_integer(DType::Int64, value.constant()), std::move(shape));
  }
  return intern({.kind = NodeKind::Iota,
                 .dtype = DType::Int64,
                 .shape = std::move(shape),
                 .index = {std::move(value)}});
}

NodeId GraphBuilder::map(Op op, std::vector<NodeId> operands) {
  const OpInfo& entry = info(op);
  expect(entry.typing != Typing::Convert, "map() of a conversion");
  expect(static_cast<int>(operands.size()) == entry.arity, entry.name);
  const Node& last = graph_[operands.back()];
  expect(is_a(last.dtype, entry.categories),
         fmt::format("{} of {}", entry.name, name_of(last.dtype)));
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const bool condition = entry.typing == Typing::Select && i == 0;
    expect(graph_[operands[i]].dtype == (condition ? DType::Bool : last.dtype), "mixed dtypes");
    expect(graph_[operands[i]].shape == last.shape, "mixed shapes");
  }
  if (op == Op::Copy) return operands[0];
  return intern({.kind = NodeKind::Map,
                 .dtype = entry.typing == Typing::Compare ? DType::Bool : last.dtype,
                 .shape = last.shape,
                 .operands = std::move(operands),
                 .op = op});
}

NodeId GraphBuilder::boundary(NodeId source) {
  const Node& from = graph_[source];
  return append(
      {.kind = NodeKind::Map, .dtype = from.dtype, .shape = from.shape, .operands = {source}});
}

NodeId GraphBuilder::cast(NodeId source, DType dtype) {
  const DType from = graph_[source].dtype;
  if (from == dtype) return source;
  if ((is_storage(from) || is_storage(dtype)) && dtype != DType::Float32 &&
      from != DType::Float64) {
    source = cast(source, DType::Float32);
  }
  return intern({.kind = NodeKind::Map,
                 .dtype = dtype,
                 .shape = graph_[source].shape,
                 .operands = {source},
                 .op = Op::Cast});
}

NodeId GraphBuilder::bitcast(NodeId source, DType dtype) {
  const Node& from = graph_[source];
  if (from.dtype == dtype) return source;
  expect(size_of(from.dtype) == size_of(dtype), "a bitcast changes the size");
  expect(from.dtype != DType::Bool && dtype != DType::Bool, "a bitcast of bool");
  return intern({.kind = NodeKind::Map,
                 .dtype = dtype,
                 .shape = from.shape,
                 .operands = {source},
                 .op = Op::Bitcast});
}

NodeId GraphBuilder::view(NodeId source, Shape shape, Index index,
                          std::vector<NodeId> index_operands, Shape limits) {
  const Node& from = graph_[source];
  expect(index.size() == from.shape.size(), "a view's index has the wrong rank");
  check_index_operands(index_operands, limits, shape);
  if (index_operands.empty()) {
    if (shape == from.shape && index == axes_of(shape)) return source;
    if (from.kind == NodeKind::Fill) return fill(from.value, std::move(shape));
  }
  index_operands.insert(index_operands.begin(), source);
  return intern({.kind = NodeKind::View,
                 .dtype = from.dtype,
                 .shape = std::move(shape),
                 .operands = std::move(index_operands),
                 .index = std::move(index),
                 .limits = std::move(limits)});
}

NodeId GraphBuilder::pad(NodeId source, Shape shape, Index index, Scalar outside) {
  const Node& from = graph_[source];
  expect(index.size() == from.shape.size(), "a padded view's index has the wrong rank");
  expect(outside.dtype() == from.dtype, "mixed dtypes");
  if (element_count(from.shape) == 0) return fill(outside, std::move(shape));
  const auto is_inside = [](const Expr& position, const Expr& size) {
    return provably_at_most(0, position) && provably_at_most(position + 1, size);
  };
  if (std::ranges::equal(index, from.shape, is_inside))
    return view(source, std::move(shape), std::move(index));
  return intern({.kind = NodeKind::Pad,
                 .dtype = from.dtype,
                 .shape = std::move(shape),
                 .operands = {source},
                 .index = std::move(index),
                 .value = outside});
}

NodeId GraphBuilder::concat(std::vector<NodeId> pieces, int axis) {
  expect(!pieces.empty(), "a concatenation of nothing");
  const NodeId first = pieces[0];
  const DType dtype = graph_[first].dtype;
  Shape shape = graph_[first].shape;
  Expr length = 0;
  for (const NodeId piece : pieces) {
    shape[axis] = graph_[piece].shape.at(axis);
    expect(graph_[piece].dtype == dtype && graph_[piece].shape == shape, "unlike pieces");
    length = length + shape[axis];
  }
  shape[axis] = length;

  std::erase_if(pieces, [&](NodeId piece) { return graph_[piece].shape[axis] == 0; });
  if (pieces.size() <= 1) return pieces.empty() ? first : pieces[0];
  if (pieces.size() <= kMostInlinePieces) {
    return intern({.kind = NodeKind::Concat,
                   .dtype = dtype,
                   .shape = std::move(shape),
                   .operands = std::move(pieces),
                   .axes = {axis}});
  }
  NodeId whole = empty(dtype, std::move(shape));
  Expr start = 0;
  for (auto next = pieces.begin(); next != pieces.end();) {
    const auto end = next + std::min<std::ptrdiff_t>(kMostInlinePieces, pieces.end() - next);
    const NodeId piece = concat({std::exchange(next, end), end}, axis);
    Index place = axes_of(graph_[piece].shape);
    place[axis] = place[axis] + start;
    start = start + graph_[piece].shape[axis];
    whole = scatter(Op::Copy, whole, piece, std::move(place));
  }
  return whole;
}

NodeId GraphBuilder::reduce(Op op, NodeId source, std::vector<int> axes, bool is_window) {
  const DType dtype = graph_[source].dtype;
  expect_combiner(op, dtype);
  Shape shape = graph_[source].shape;
  std::sort(axes.begin(), axes.end());
  expect(std::adjacent_find(axes.begin(), axes.end()) == axes.end(), "an axis reduced twice");
  bool over_nothing = false;
  for (const int axis : axes) over_nothing |= std::exchange(shape.at(axis), 1) == 0;
  if (over_nothing) return fill(identity_of(op, dtype), std::move(shape));
  return intern({.kind = NodeKind::Reduce,
                 .dtype = dtype,
                 .shape = std::move(shape),
                 .operands = {source},
                 .op = op,
                 .axes = std::move(axes),
                 .is_window = is_window});
}

NodeId GraphBuilder::scan(Op op, NodeId source, int axis) {
  const Node& from = graph_[source];
  expect_combiner(op, from.dtype);
  if (from.shape.at(axis).range().max <= 1) return source;
  return intern({.kind = NodeKind::Scan,
                 .dtype = from.dtype,
                 .shape = from.shape,
                 .operands = {source},
                 .op = op,
                 .axes = {axis}});
}

NodeId GraphBuilder::sort(NodeId source, bool descending, const Expr& count) {
  const Node& from = graph_[source];
  expect(is_a(from.dtype, kNumber), "sorting a type without comparisons");
  Shape shape = from.shape;
  shape.back() = count;
  if (count == 0 || from.shape.back().range().max <= 1)
    return fill(Scalar::from_integer(DType::Int32, 0), std::move(shape));
  return intern({.kind = NodeKind::Sort,
                 .dtype = DType::Int32,
                 .shape = std::move(shape),
                 .operands = {source},
                 .op = descending ? Op::Maximum : Op::Minimum});
}

NodeId GraphBuilder::scatter(Op op, NodeId base, NodeId source, Index index,
                             std::vector<NodeId> index_operands, Shape limits) {
  const Node& into = graph_[base];
  const Node& from = graph_[source];
  expect(into.dtype == from.dtype, "mixed dtypes");
  expect(index.size() == into.shape.size(), "a scatter's index has the wrong rank");
  check_index_operands(index_operands, limits, from.shape);
  if (op != Op::Copy) {
    expect_combiner(op, into.dtype);
    expect(size_of(into.dtype) >= 4, "atomic updates of a narrow type");
  }
  if (element_count(from.shape) == 0) return base;
  if (op == Op::Copy && index_operands.empty() && into.shape == from.shape &&
      index == axes_of(from.shape)) {
    return source;
  }
  index_operands.insert(index_operands.begin(), {base, source});
  return intern({.kind = NodeKind::Scatter,
                 .dtype = into.dtype,
                 .shape = into.shape,
                 .operands = std::move(index_operands),
                 .op = op,
                 .index = std::move(index),
                 .limits = std::move(limits)});
}

NodeId GraphBuilder::matmul(NodeId left, NodeId right, Scalar precision, bool is_window) {
  const Node& a = graph_[left];
  const Node& b = graph_[right];
  const DType dtype = accumulator_type(a.dtype);
  expect(dtype == accumulator_type(b.dtype), "mixed dtypes");
  Shape shape = a.shape;
  broadcast_batches(shape, b.shape);
  expect(a.shape.back() == b.shape.back(), "unlike sizes of K");
  shape.back() = b.shape.end()[-2];
  if (a.shape.back() == 0) return fill(identity_of(Op::Add, dtype), std::move(shape));
  return intern({.kind = NodeKind::Matmul,
                 .dtype = dtype,
                 .shape = std::move(shape),
                 .operands = {left, right},
                 .op = Op::Add,
                 .value = precision,
                 .is_window = is_window});
}

NodeId GraphBuilder::attention(std::vector<NodeId> operands, bool causal) {
  expect(operands.size() == kCap || operands.size() == kCap + 1, "attention's operands");
  Shape shape = graph_[operands[kQuery]].shape;
  shape.back() = graph_[operands[kValue]].shape.back();
  for (const NodeId operand : operands) broadcast_batches(shape, graph_[operand].shape);
  const DType dtype = graph_[operands[kScale]].dtype;
  if (graph_[operands[kKey]].shape.end()[-2] == 0)
    return fill(identity_of(Op::Add, dtype), std::move(shape));
  return intern({.kind = NodeKind::Attention,
                 .dtype = dtype,
                 .shape = std::move(shape),
                 .operands = std::move(operands),
                 .op = Op::Add,
                 .value = Scalar::from_integer(DType::Bool, causal ? 1 : 0)});
}

NodeId GraphBuilder::keep(NodeId source, std::vector<int> order) {
  const Node& node = graph_[source];
  if (node.kind == NodeKind::Fill) return source;
  const bool is_its_own_kernel = node.kind != NodeKind::Map && node.kind != NodeKind::Concat;
  if (is_its_own_kernel || (node.is_kept && node.order != order)) {
    const NodeId copy = intern(
        {.kind = NodeKind::Map, .dtype = node.dtype, .shape = node.shape, .operands = {source}});
    return keep(copy, std::move(order));
  }
  graph_.nodes[source].is_kept = true;
  graph_.nodes[source].order = std::move(order);
  return source;
}

void GraphBuilder::prefer_order(NodeId id, std::vector<int> order) {
  Node& node = graph_.nodes[id];
  if (node.order.empty() && !node.operands.empty()) node.order = std::move(order);
}

std::vector<int> GraphBuilder::inherited_order(const Node& node) const {
  if (node.kind == NodeKind::View || node.kind == NodeKind::Pad) {
    const std::vector<int>& order = graph_[node.operands[0]].order;
    return !order.empty() && keeps_its_axes(node) ? order : std::vector<int>();
  }
  if (node.kind != NodeKind::Map && node.kind != NodeKind::Concat) return {};
  for (const NodeId operand : node.operands) {
    if (!graph_[operand].order.empty()) return graph_[operand].order;
  }
  return {};
}

NodeId GraphBuilder::append(Node node) {
  node.origin = origin_;
  node.order = inherited_order(node);
  graph_.nodes.push_back(std::move(node));
  return static_cast<NodeId>(graph_.nodes.size()) - 1;
}

NodeId GraphBuilder::intern(Node node) {
  const std::uint64_t hash = hash_of(node);
  for (auto [entry, end] = by_hash_.equal_range(hash); entry != end; ++entry) {
    if (same_value(graph_[entry->second], node)) return entry->second;
  }
  return by_hash_.emplace(hash, append(std::move(node)))->second;
}

void GraphBuilder::check_index_operands(const std::vector<NodeId>& operands, const Shape& limits,
                                        const Shape& shape) const {
  expect(operands.size() == limits.size(), "each index operand needs a limit");
  for (const NodeId operand : operands) {
    const Node& node = graph_[operand];
    expect(node.dtype == DType::Int32 || node.dtype == DType::Int64, "an index operand's dtype");
    expect(node.shape == shape, "an index operand's shape");
  }
}

}  // namespace ks
