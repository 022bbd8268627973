#include "codegen/descriptor/rerolling.h"

#include <algorithm>
#include <map>
#include <utility>

namespace ks::descriptor {
namespace {

// The corresponding node of each piece.
using Copies = std::vector<NodeId>;

constexpr int kMostSteps = 64;

// The second operand with which an op on integers gives its first. People leave such a step out.
std::optional<int> neutral_operand(const Node& node) {
  if (node.kind != NodeKind::Map || !is_integer(node.dtype)) return std::nullopt;
  if (node.op == Op::ShiftLeft || node.op == Op::ShiftRight) return 0;
  return node.op == Op::And ? std::optional(-1) : std::nullopt;
}

// Stacks copies along a new first axis, by doing their common steps on stacked operands.
class Stacker {
 public:
  explicit Stacker(Lowering& lowering) : lowering_(lowering), graph_(lowering.graph()) {}

  std::optional<Value> stack(const Copies& copies) {
    if (const auto found = stacked_.find(copies); found != stacked_.end()) return found->second;
    return stacked_[copies] = steps_left_-- > 0 ? compute(copies) : std::nullopt;
  }

 private:
  template <class Test>
  std::ptrdiff_t count(const Copies& copies, const Test& test) const {
    return std::ranges::count_if(copies, [&](NodeId id) { return test(graph_[id]); });
  }

  std::optional<Value> compute(Copies copies) {
    const Value first(lowering_, copies[0]);
    const auto all = [&](const auto& test) { return count(copies, test) == std::ssize(copies); };
    if (!all([&](const Node& x) { return x.dtype == first.dtype() && x.shape == first.shape(); })) {
      return std::nullopt;
    }
    Shape shape = first.shape();
    shape.insert(shape.begin(), std::ssize(copies));
    if (std::ranges::count(copies, copies[0]) == std::ssize(copies)) {
      return broadcast_to(first, shape);
    }
    if (all([](const Node& x) { return x.kind == NodeKind::Fill; })) return numbers(copies, shape);
    if (all([](const Node& x) { return x.kind == NodeKind::View; })) return views(copies, shape);
    for (NodeId& copy : copies) copy = shifted_before_masking(copy);
    return maps(copies);
  }

  Value numbers(const Copies& fills, const Shape& shape) {
    HostTensor table = HostTensor::zeros(graph_[fills[0]].dtype, {std::ssize(fills)});
    for (std::int64_t i = 0; i < table.size(); ++i) table.set(i, graph_[fills[i]].value);
    const Expr piece = axes_of(shape)[0];
    // Even steps are a position, whose range and pattern the later analyses can see.
    if (is_integer(table.dtype) && size_of(table.dtype) <= 4) {
      const std::int64_t start = table.get(0).integer();
      const std::int64_t step = table.get(1).integer() - start;
      std::int64_t even = 2;
      while (even < table.size() && table.get(even).integer() == start + even * step) ++even;
      if (even == table.size()) return iota(lowering_, shape, piece * step + start, table.dtype);
    }
    return view({lowering_, lowering_.builder().constant(std::move(table))}, shape, {piece});
  }

  std::optional<Value> views(const Copies& copies, const Shape& shape) {
    const Node model = graph_[copies[0]];  // A copy, since the graph grows.
    const auto differs = [&](const Node& x) {
      return x.index != model.index || x.limits != model.limits;
    };
    if (count(copies, differs) > 0) return std::nullopt;
    const std::optional<std::vector<NodeId>> operands = stack_operands(copies);
    if (!operands) return std::nullopt;

    const Index axes = axes_of(shape);
    Index index;
    for (const Expr& each : model.index)
      index.push_back(at_index(each, {axes.begin() + 1, axes.end()}));
    const bool is_shared =
        count(copies, [&](const Node& x) { return x.operands[0] != model.operands[0]; }) == 0;
    if (!is_shared) index.insert(index.begin(), axes[0]);
    return Value(lowering_, lowering_.builder().view(
                                is_shared ? model.operands[0] : (*operands)[0], shape, index,
                                {operands->begin() + 1, operands->end()}, model.limits));
  }

  std::optional<Value> maps(Copies copies) {
    const Node model =
        graph_[copies[copies.size() / 2]];  // The ends are the ones that are cut short.
    if (model.kind != NodeKind::Map) return std::nullopt;
    GraphBuilder& builder = lowering_.builder();
    for (NodeId& copy : copies) {
      if (graph_[copy].kind == NodeKind::Map && graph_[copy].op == model.op) continue;
      const std::optional<int> neutral = neutral_operand(model);
      if (!neutral) return std::nullopt;
      copy =
          builder.map(model.op, {copy, full(lowering_, model.shape, *neutral, model.dtype).node()});
    }
    const std::optional<std::vector<NodeId>> operands = stack_operands(copies);
    if (!operands) return std::nullopt;
    const Value first(lowering_, (*operands)[0]);
    if (model.op == Op::Cast) return first.to(model.dtype);
    if (model.op == Op::Bitcast) return first.bitcast(model.dtype);
    return first.with_node(builder.map(model.op, *operands));
  }

  std::optional<std::vector<NodeId>> stack_operands(const Copies& copies) {
    std::vector<NodeId> stacked;
    for (std::size_t k = 0; k < graph_[copies[0]].operands.size(); ++k) {
      Copies operands;
      for (const NodeId copy : copies) operands.push_back(graph_[copy].operands[k]);
      const std::optional<Value> operand = stack(operands);
      if (!operand) return std::nullopt;
      stacked.push_back(operand->node());
    }
    return stacked;
  }

  // (x & mask) >> shift as (x >> shift) & (mask >> shift), where all fields have one mask.
  NodeId shifted_before_masking(NodeId id) const {
    const auto with_number = [&](NodeId each, Op op) {
      const Node& node = graph_[each];
      return node.kind == NodeKind::Map && node.op == op &&
             graph_[node.operands[1]].kind == NodeKind::Fill;
    };
    if (!with_number(id, Op::ShiftRight) || !with_number(graph_[id].operands[0], Op::And))
      return id;
    const auto operand = [&](NodeId of, int k) { return Value(lowering_, graph_[of].operands[k]); };
    const NodeId masked = graph_[id].operands[0];
    const Value shift = operand(id, 1);
    const Value moved = operand(masked, 0) >> shift;
    return (moved & (operand(masked, 1) >> shift)).node();
  }

  Lowering& lowering_;
  const Graph& graph_;
  std::map<Copies, std::optional<Value>> stacked_;
  int steps_left_ = kMostSteps;
};

}  // namespace

std::optional<Value> rerolled(const std::vector<Value>& pieces, int axis) {
  Shape shape = pieces[0].shape();
  const Expr length = shape[axis];
  // A length that varies would be divided by at each element.
  if (!length.is_constant() || length == 0) return std::nullopt;
  Copies copies;
  for (const Value& piece : pieces) copies.push_back(piece.node());
  const std::optional<Value> stacked = Stacker(pieces[0].lowering()).stack(copies);
  if (!stacked) return std::nullopt;

  shape[axis] = length * std::ssize(pieces);
  Index index = axes_of(shape);
  const Expr position = std::exchange(index[axis], mod(index[axis], length));
  index.insert(index.begin(), floor_div(position, length));
  return view(*stacked, shape, index);
}

}  // namespace ks::descriptor
