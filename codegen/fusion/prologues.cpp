#include "codegen/fusion/prologues.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>

#include "codegen/ir/factors.h"

namespace ks {
namespace {

constexpr int kLargestPrologue = 64;       // Nodes, counting each for every path to it.
constexpr std::int64_t kShortestRow = 32;  // A shorter reduction is unrolled, or costs little.

// How left factors need a node.
struct Use {
  std::optional<Expr> size_k;  // Their K.
  std::uint64_t moving = 0;    // The node's axes that move along it.
  bool is_foreign = false;     // Something else needs it, or their Ks differ.

  void join(const Use& other) {
    is_foreign |= other.is_foreign || (size_k && size_k != other.size_k);
    size_k = other.size_k;
    moving |= other.moving;
  }
};

constexpr std::uint64_t bit(std::size_t axis) { return std::uint64_t{1} << axis; }

// What the node asks of its operands, if a product can compute it.
std::optional<Use> passed_through(const Graph& graph, const Node& node, const Use& use) {
  if (use.is_foreign || !use.size_k || node.is_kept) return std::nullopt;
  if (node.kind == NodeKind::Map) {
    // A gemv may work an element out again for each column.
    const bool is_cheap = use.moving == 0 || info(node.op).ulps == 0;
    return is_cheap && is_floating(node.dtype) ? std::optional(use) : std::nullopt;
  }
  if (node.kind == NodeKind::Reduce) {
    const bool is_along_k = node.axes.size() == 1 && use.moving == 0 &&
                            graph[node.operands[0]].shape[node.axes[0]] == use.size_k &&
                            node.dtype == DType::Float32;
    return is_along_k ? std::optional(Use{use.size_k, bit(node.axes[0])}) : std::nullopt;
  }
  if (node.kind != NodeKind::View || !node.limits.empty()) return std::nullopt;
  Use source{use.size_k};
  for (std::size_t axis = 0; axis < node.index.size(); ++axis) {
    node.index[axis].for_each_variable([&](const Atom& variable) {
      if (variable.kind == AtomKind::Axis && (use.moving & bit(variable.id)) != 0)
        source.moving |= bit(axis);
    });
  }
  return source;
}

// Marks where a product's results meet another tensor, as in a residual stream. That is written by
// the product's epilogue, or else each layer's prologue would add up all the layers before it.
std::vector<bool> find_residuals(const Graph& graph) {
  std::vector<bool> follows_a_product(graph.nodes.size());
  std::vector<bool> follows_a_reduction(graph.nodes.size());
  std::vector<bool> is_residual(graph.nodes.size());
  for (std::size_t id = 0; id < graph.nodes.size(); ++id) {
    const Node& node = graph.nodes[id];
    const auto passes_on = [&](const std::vector<bool>& marks) {
      return (node.kind == NodeKind::Map || node.kind == NodeKind::View) &&
             std::ranges::any_of(node.operands, [&](NodeId operand) { return marks[operand]; });
    };
    follows_a_product[id] = !summed_sizes(graph, node).empty() || passes_on(follows_a_product);
    follows_a_reduction[id] = node.kind == NodeKind::Reduce || passes_on(follows_a_reduction);
    is_residual[id] = node.kind == NodeKind::Map && follows_a_product[id] &&
                      !follows_a_reduction[id] && node.operands.front() != node.operands.back();
  }
  return is_residual;
}

// The nodes that only the left factors of the accepted products need, and that those can compute.
std::vector<bool> private_nodes(const Graph& graph, const std::function<bool(NodeId)>& accepts) {
  std::vector<Use> uses(graph.nodes.size());
  for (const Output& output : graph.outputs) uses[output.node].is_foreign = true;
  for (const Input& input : graph.inputs) {
    if (input.updated != kNoNode) uses[input.updated].is_foreign = true;
  }
  const std::vector<bool> is_residual = find_residuals(graph);
  std::vector<bool> is_private(graph.nodes.size());
  for (auto id = static_cast<NodeId>(graph.nodes.size()); id-- > 0;) {
    const Node& node = graph[id];
    const std::optional<Use> passed =
        is_residual[id] ? std::nullopt : passed_through(graph, node, uses[id]);
    is_private[id] = passed.has_value();
    for (std::size_t i = 0; i < node.operands.size(); ++i) {
      const NodeId operand = node.operands[i];
      const Shape& shape = graph[operand].shape;
      const bool is_left = node.kind == NodeKind::Matmul && i == 0 &&
                           shape.back().range().min > kShortestRow && accepts(operand);
      uses[operand].join(is_left ? Use{shape.back(), bit(shape.size() - 1)}
                                 : passed.value_or(Use{.is_foreign = true}));
    }
  }
  return is_private;
}

struct Summary {
  int size = 0;
  bool reduces = false;
  bool follows_a_product = false;  // By pointwise work alone, so that it can be an epilogue.
  // It needs what a kernel of its own must write. That kernel may as well do the reduction.
  bool needs_a_kernel = false;
};

std::vector<Summary> summarise(const Graph& graph, const std::vector<bool>& is_private) {
  std::vector<Summary> summaries(graph.nodes.size());
  for (std::size_t id = 0; id < summaries.size(); ++id) {
    const Node& node = graph.nodes[id];
    Summary& summary = summaries[id];
    for (const NodeId operand : node.operands) {
      const Summary& below = summaries[operand];
      summary.size = std::min(summary.size + below.size + 1, kLargestPrologue + 1);
      summary.reduces |= below.reduces;
      summary.follows_a_product |= below.follows_a_product;
      summary.needs_a_kernel |= below.needs_a_kernel;
    }
    const bool is_free = node.kind == NodeKind::View ? node.limits.empty() : node.op == Op::Cast;
    if (is_private[id]) {
      summary.reduces |= node.kind == NodeKind::Reduce;
    } else if (is_free) {
      summary = {.follows_a_product = summary.follows_a_product,
                 .needs_a_kernel = summary.needs_a_kernel};
    } else {
      const bool follows = !summed_sizes(graph, node).empty() ||
                           (node.kind == NodeKind::Map && summary.follows_a_product);
      summary = {.follows_a_product = follows,
                 .needs_a_kernel = !follows && !node.operands.empty()};
    }
  }
  return summaries;
}

}  // namespace

std::vector<bool> find_prologues(const Graph& graph) {
  const std::vector<Summary> summaries =
      summarise(graph, private_nodes(graph, [](NodeId) { return true; }));
  return private_nodes(graph, [&](NodeId left) {
    const Summary& summary = summaries[left];
    return summary.reduces && !summary.needs_a_kernel && summary.size <= kLargestPrologue &&
           !is_dequantized(graph, left);
  });
}

}  // namespace ks
