#include "codegen/ir/factors.h"

#include <algorithm>

namespace ks {
namespace {

constexpr std::int64_t kLargestTable = 256;

// Answers questions on a bounded part of the graph, so that planning stays linear.
class Inspector {
 public:
  explicit Inspector(const Graph& graph) : graph_(graph), sizes_(graph.opt_dims()) {}

  bool is_decoded(NodeId id) {
    return steps_left_-- > 0 && is_floating(graph_[id].dtype) &&
           (holds_codes(graph_[id]) || decoded_operand(graph_[id]));
  }

  std::optional<int> decoded_operand(const Node& node) {
    const auto if_decoded = [&](int k) {
      return is_decoded(node.operands[k]) ? std::optional(k) : std::nullopt;
    };
    if (node.kind == NodeKind::View) return repeats(node) ? std::nullopt : if_decoded(0);
    if (node.kind != NodeKind::Map) return std::nullopt;
    if (node.op == Op::Cast || node.op == Op::Neg) return if_decoded(0);
    const bool commutes = node.op == Op::Add || node.op == Op::Sub || node.op == Op::Mul;
    if ((commutes || node.op == Op::Div) && is_shared(node.operands[1])) return if_decoded(0);
    return commutes && is_shared(node.operands[0]) ? if_decoded(1) : std::nullopt;
  }

 private:
  std::int64_t elements(const Shape& shape) const { return element_count(shape).evaluate(sizes_); }

  bool repeats(const Node& view) const {
    return elements(view.shape) > elements(graph_[view.operands[0]].shape);
  }

  bool is_look_up(const Node& node) {
    if (node.kind != NodeKind::View || node.limits.size() != 1) return false;
    return node.limits[0].range().max <= kLargestTable && !is_shared(node.operands[1]);
  }

  // Whether several elements have each value.
  bool is_shared(NodeId id) {
    const Node& node = graph_[id];
    if (node.kind == NodeKind::Fill) return true;
    if (steps_left_-- <= 0 || is_look_up(node)) return false;
    if (node.kind == NodeKind::View) return repeats(node) || is_shared(node.operands[0]);
    // Fields are made from shared words and shared shifts.
    const auto varies = [&](NodeId operand) { return graph_[operand].kind != NodeKind::Fill; };
    if (!is_floating(node.dtype) && std::ranges::count_if(node.operands, varies) > 1) return false;
    return node.kind == NodeKind::Map &&
           std::ranges::all_of(node.operands, [&](NodeId operand) { return is_shared(operand); });
  }

  bool holds_codes(const Node& node) {
    if (node.kind == NodeKind::Concat) {
      return std::ranges::all_of(node.operands, [&](NodeId piece) { return is_decoded(piece); });
    }
    if (node.kind != NodeKind::Map) return is_look_up(node);
    if (node.op == Op::Where) {
      return !is_shared(node.operands[0]) && is_shared(node.operands[1]) &&
             is_shared(node.operands[2]);
    }
    const DType from = graph_[node.operands[0]].dtype;
    return node.op == Op::Cast && (!is_floating(from) || size_of(from) == 1) &&
           !is_shared(node.operands[0]);
  }

  const Graph& graph_;
  DimValues sizes_;
  int steps_left_ = 256;
};

}  // namespace

Shape summed_sizes(const Graph& graph, const Node& node) {
  if (node.kind == NodeKind::Matmul) return {graph[node.operands[0]].shape.back()};
  if (node.kind != NodeKind::Attention) return {};
  const Shape& keys = graph[node.operands[kKey]].shape;
  return {keys.end() - 2, keys.end()};
}

bool is_decoded(const Graph& graph, NodeId id) { return Inspector(graph).is_decoded(id); }

std::optional<int> decoded_operand(const Graph& graph, NodeId id) {
  return Inspector(graph).decoded_operand(graph[id]);
}

}  // namespace ks
