#include "codegen/ir/factors.h"

#include <algorithm>
#include <map>

namespace ks {
namespace {

constexpr std::int64_t kLargestTable = 256;
// Of a table whose entries are short vectors.
constexpr std::int64_t kLongestEntry = 16;
constexpr std::int64_t kLargestCodebook = 1 << 19;

NodeId below_views(const Graph& graph, NodeId id) {
  while (graph[id].kind == NodeKind::View) id = graph[id].operands[0];
  return id;
}

bool gathers_matrices(const Graph& graph, const Node& node) {
  if (!gathers_slices(graph, node)) return false;
  const Shape& stack = graph[node.operands[0]].shape;
  return std::count_if(stack.begin() + 1, stack.end(), [](const Expr& n) { return n != 1; }) >= 2;
}

// Answers questions on a bounded part of the graph, so that planning stays linear.
class Inspector {
 public:
  explicit Inspector(const Graph& graph) : graph_(graph), sizes_(graph.opt_dims()) {}

  bool is_dequantized(NodeId id) {
    return answer(dequantized_, id, [&](const Node& node) {
      return is_floating(node.dtype) && !node.is_kept &&
             (dequantized_operand(node) || holds_codes(node));
    });
  }

  bool is_chosen_matrix(NodeId id) {
    return answer(chosen_, id, [&](const Node& node) {
      if (gathers_matrices(graph_, node)) return true;
      const bool is_pointwise = node.kind == NodeKind::Map || node.kind == NodeKind::View ||
                                node.kind == NodeKind::Concat;
      return is_pointwise && std::ranges::any_of(node.operands, [&](NodeId operand) {
               return is_chosen_matrix(operand);
             });
    });
  }

  std::optional<int> dequantized_operand(const Node& node) {
    const auto if_dequantized = [&](int k) {
      return is_dequantized(node.operands[k]) ? std::optional(k) : std::nullopt;
    };
    if (node.kind == NodeKind::View) return repeats(node) ? std::nullopt : if_dequantized(0);
    if (node.kind != NodeKind::Map) return std::nullopt;
    if (node.op == Op::Cast || node.op == Op::Neg) return if_dequantized(0);
    const bool commutes = node.op == Op::Add || node.op == Op::Sub || node.op == Op::Mul;
    if ((commutes || node.op == Op::Div) && is_shared(node.operands[1])) return if_dequantized(0);
    return commutes && is_shared(node.operands[0]) ? if_dequantized(1) : std::nullopt;
  }

 private:
  std::int64_t elements(const Shape& shape) const { return element_count(shape).evaluate(sizes_); }

  bool repeats(const Node& view) const {
    return !gathers_matrices(graph_, view) &&
           elements(view.shape) > elements(graph_[view.operands[0]].shape);
  }

  bool is_look_up(const Node& node) {
    if (node.kind != NodeKind::View || node.limits.size() != 1) return false;
    if (!is_shared(node.operands[1])) return node.limits[0].range().max <= kLargestTable;
    const NodeId codes = below_views(graph_, node.operands[1]);
    const std::int64_t table = elements(graph_[node.operands[0]].shape);
    const std::int64_t entry = table / std::max<std::int64_t>(node.limits[0].evaluate(sizes_), 1);
    const std::int64_t results = elements(node.shape);
    return entry > 1 && entry <= kLongestEntry && table <= std::min(kLargestCodebook, results) &&
           entry * elements(graph_[codes].shape) >= results;
  }

  template <class Question>
  bool answer(std::map<NodeId, bool>& known, NodeId id, const Question& ask) {
    if (const auto found = known.find(id); found != known.end()) return found->second;
    return known[id] = steps_left_-- > 0 && ask(graph_[id]);
  }

  // Whether several elements have each value.
  bool is_shared(NodeId id) {
    return graph_[id].kind == NodeKind::Fill || answer(shared_, id, [&](const Node& node) {
             if (is_look_up(node)) return false;
             if (node.kind == NodeKind::View) return repeats(node) || is_shared(node.operands[0]);
             // Fields are made from shared words and shared shifts.
             const auto varies = [&](NodeId each) { return graph_[each].kind != NodeKind::Fill; };
             if (!is_floating(node.dtype) && std::ranges::count_if(node.operands, varies) > 1)
               return false;
             return node.kind == NodeKind::Map &&
                    std::ranges::all_of(node.operands,
                                        [&](NodeId each) { return is_shared(each); });
           });
  }

  bool is_stored(NodeId id) const {
    return graph_[below_views(graph_, id)].kind == NodeKind::Input;
  }

  // To bytes, which are codes even where rows repeat, as a token does for each of its experts.
  bool is_rounded(NodeId id) const {
    const Node& node = graph_[id];
    return node.kind == NodeKind::Map && node.op == Op::Cast && size_of(node.dtype) == 1 &&
           node.dtype != DType::Bool && is_floating(graph_[node.operands[0]].dtype);
  }

  bool holds_codes(const Node& node) {
    if (node.kind != NodeKind::Map && node.kind != NodeKind::Concat) return is_look_up(node);
    const NodeId first = node.operands[0];
    const DType from = graph_[first].dtype;
    if (node.op == Op::Cast)
      return (!is_floating(from) || size_of(from) == 1) && (is_rounded(first) || !is_shared(first));
    // A float's bits may be put together from a code.
    if (node.op == Op::Bitcast) return size_of(from) > 1 && !is_stored(first) && !is_shared(first);
    // Any other work on codes and shared values, short of a math function.
    const auto is_code = [&](NodeId id) {
      return is_floating(graph_[id].dtype) ? is_dequantized(id) : !is_shared(id);
    };
    const bool is_simple = info(node.op).ulps == 0 || node.op == Op::Exp2 || node.op == Op::Pow;
    return is_simple && std::ranges::any_of(node.operands, is_code) &&
           std::ranges::all_of(node.operands,
                               [&](NodeId id) { return is_shared(id) || is_code(id); });
  }

  const Graph& graph_;
  DimValues sizes_;
  std::map<NodeId, bool> dequantized_;
  std::map<NodeId, bool> shared_;
  std::map<NodeId, bool> chosen_;
  int steps_left_ = 512;
};

}  // namespace

Shape summed_sizes(const Graph& graph, const Node& node) {
  if (node.kind == NodeKind::Matmul) return {graph[node.operands[0]].shape.back()};
  if (node.kind != NodeKind::Attention) return {};
  const Shape& keys = graph[node.operands[kKey]].shape;
  return {keys.end() - 2, keys.end()};
}

DType narrowest_factor_type(const Graph& graph, const Node& matmul) {
  if (is_storage(matmul.value.dtype())) return matmul.value.dtype();
  const DType left = graph[matmul.operands[0]].dtype;
  const DType right = graph[matmul.operands[1]].dtype;
  return size_of(left) < size_of(right) ? left : right;
}

bool is_dequantized(const Graph& graph, NodeId id) { return Inspector(graph).is_dequantized(id); }

bool gathers_slices(const Graph& graph, const Node& node) {
  if (node.kind != NodeKind::View || node.limits.size() != 1 || node.index.empty() ||
      node.index[0] != Expr::indirect(0, node.limits[0])) {
    return false;
  }
  const Node& positions = graph[node.operands[1]];
  if (node.index.size() == 1 || positions.kind != NodeKind::View) return false;
  // The positions are broadcast along the axes of a slice.
  std::vector<bool> moves(node.shape.size());
  const auto for_each_axis = [](const Index& index, const auto& visit) {
    for (const Expr& position : index) {
      position.for_each_variable([&](const Atom& variable) {
        if (variable.kind == AtomKind::Axis) visit(variable.id);
      });
    }
  };
  for_each_axis(positions.index, [&](int axis) { moves[axis] = true; });
  bool is_broadcast = true;
  for_each_axis(node.index, [&](int axis) { is_broadcast &= !moves[axis]; });
  return is_broadcast;
}

bool is_chosen_matrix(const Graph& graph, NodeId id) {
  return Inspector(graph).is_chosen_matrix(id);
}

bool has_float8_codes(const Graph& graph, NodeId id) {
  if (!is_dequantized(graph, id)) return false;
  while (size_of(graph[id].dtype) > 1) {
    const std::optional<int> inner = dequantized_operand(graph, id);
    if (!inner && graph[id].op != Op::Cast) return false;
    id = graph[id].operands[inner.value_or(0)];
  }
  return is_storage(graph[id].dtype);
}

std::optional<int> dequantized_operand(const Graph& graph, NodeId id) {
  return Inspector(graph).dequantized_operand(graph[id]);
}

}  // namespace ks
