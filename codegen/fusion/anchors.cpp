#include "codegen/fusion/anchors.h"

#include <algorithm>

#include "codegen/fusion/prologues.h"
#include "codegen/ir/factors.h"

namespace ks {
namespace {

constexpr int kUnrolledIntegers = 32;  // A word's worth of bits.
constexpr int kUnrolledFloats = 8;
constexpr int kUnrolledTaps = 64;

constexpr int kCostly = 14;                 // One math function, in the op table's units.
constexpr double kCostlyTraffic = 1.5;      // Bytes read for each byte of the result.
constexpr double kWorkOfALaunch = 1 << 18;  // Below this, another kernel costs more than it saves.
constexpr std::size_t kMostSources = 4;

// Limits on what one anchor inlines. Edges bound a kernel's arguments, copies its code, and depth
// both our recursion and the growth of index expressions, which nested divisions make exponential.
constexpr double kMostEdges = 256;
constexpr double kMostCopies = 2048;
constexpr int kMostDepth = 200;
constexpr int kDepthOfADivision = 30;

bool is_given(const Node& node) {
  return node.kind == NodeKind::Input || node.kind == NodeKind::Constant;
}

bool is_product(const Node& node) {
  return node.kind == NodeKind::Matmul || node.kind == NodeKind::Attention;
}

// How many elements each result of a reduction combines, if it is small enough to unroll. Else 0.
std::int64_t unrolled_length(const Graph& graph, const Node& node) {
  const Expr length = element_count(sizes_along(graph[node.operands[0]].shape, node.axes));
  const int most = node.is_window            ? kUnrolledTaps
                   : is_floating(node.dtype) ? kUnrolledFloats
                                             : kUnrolledIntegers;
  return length.is_constant() && length.constant() <= most ? length.constant() : 0;
}

// What computing one element of a node takes, if all that can be inlined is.
struct Cone {
  int cost = 0;
  std::vector<NodeId> sources;  // The first few.
  NodeId last_reduction = kNoNode;
  bool scheduled = false;  // Whether the node itself needs a schedule, and so cannot be inlined.
  bool follows_a_schedule = false;
  bool follows_a_product = false;
  bool can_be_an_epilogue = false;  // The same, but for scatters and sorts, which nothing joins.
};

bool has_no_epilogue(const Node& node) {
  return node.kind == NodeKind::Scatter || node.kind == NodeKind::Sort;
}

bool needs_a_schedule(const Graph& graph, const Node& node, const Cone& operand) {
  if (node.kind != NodeKind::Reduce) {
    return node.kind == NodeKind::Scan || has_no_epilogue(node) || is_product(node);
  }
  if (unrolled_length(graph, node) == 0) return true;
  if (node.is_window) return false;
  // A further pass over the same elements, as in argmax, must see the very values that the first
  // did.
  return operand.last_reduction != kNoNode && graph[operand.last_reduction].axes == node.axes &&
         graph[graph[operand.last_reduction].operands[0]].shape == graph[node.operands[0]].shape;
}

std::vector<Cone> measure_cones(const Graph& graph) {
  std::vector<Cone> cones(graph.nodes.size());
  for (NodeId id = 0; id < static_cast<NodeId>(cones.size()); ++id) {
    const Node& node = graph[id];
    Cone& cone = cones[id];
    cone.scheduled =
        !node.operands.empty() && needs_a_schedule(graph, node, cones[node.operands[0]]);
    if (node.kind == NodeKind::Reduce) cone.last_reduction = id;
    if (is_given(node) || node.is_kept || cone.scheduled) {
      cone.sources = {id};
      continue;
    }
    for (const NodeId operand : node.operands) {
      // An expert's weights do not become an epilogue of the router that chooses them.
      if (operand != node.operands[0] && cones[operand].follows_a_schedule &&
          gathers_slices(graph, node)) {
        continue;
      }
      cone.cost += cones[operand].cost;
      cone.follows_a_schedule |= cones[operand].scheduled || cones[operand].follows_a_schedule;
      cone.follows_a_product |= is_product(graph[operand]) || cones[operand].follows_a_product;
      cone.can_be_an_epilogue |= cones[operand].scheduled ? !has_no_epilogue(graph[operand])
                                                          : cones[operand].can_be_an_epilogue;
      cone.last_reduction = std::max(cone.last_reduction, cones[operand].last_reduction);
      for (const NodeId source : cones[operand].sources) {
        const bool known = std::count(cone.sources.begin(), cone.sources.end(), source) != 0;
        if (!known && cone.sources.size() < kMostSources) cone.sources.push_back(source);
      }
    }
    if (node.kind == NodeKind::Map || node.kind == NodeKind::Reduce)
      cone.cost += info(node.op).cost;
    if (node.kind == NodeKind::Reduce) cone.cost *= static_cast<int>(unrolled_length(graph, node));
    // Work on positions and constants mostly folds away.
    cone.cost = cone.sources.empty() ? 0 : std::min(cone.cost, 100 * kCostly);
  }
  return cones;
}

// Consumers that need a node at the same index, and so share one evaluation of it.
struct Demand {
  int context = 0;  // Equal for equal indices.
  int root = 0;     // The anchor or result whose kernel they are part of.
  double elements = 0;
  double copies = 1;  // Of the code.
  int depth = 0;
  bool as_factor = false;  // Of a product, which computes it again for each tile of its result.
  bool in_dequantizer =
      false;  // Of a dequantised factor, whose schedule does shared work once for a group.
};

class Placer {
 public:
  explicit Placer(const Graph& graph)
      : graph_(graph),
        sizes_(graph.opt_dims()),
        cones_(measure_cones(graph)),
        in_prologue_(find_prologues(graph)),
        demands_(graph.nodes.size()) {}

  std::vector<Placement> run() {
    for (const Output& output : graph_.outputs) demand_as_result(output.node);
    for (const Input& input : graph_.inputs) {
      if (input.updated != kNoNode) demand_as_result(input.updated);
    }
    std::vector<Placement> placements(graph_.nodes.size(), Placement::Dead);
    for (auto id = static_cast<NodeId>(placements.size()); id-- > 0;) {
      if (!demands_[id].empty()) placements[id] = place(id);
      demands_[id] = {};
    }
    return placements;
  }

 private:
  struct Inlined {
    double edges = 0;
    double copies = 0;
  };

  double elements(NodeId id) const {
    double count = 1;
    for (const Expr& size : graph_[id].shape) {
      count *= static_cast<double>(std::max<std::int64_t>(size.evaluate(sizes_), 1));
    }
    return count;
  }

  Demand new_root(NodeId id) {
    const int root = static_cast<int>(inlined_.size());
    inlined_.emplace_back();
    return {.context = next_context_++, .root = root, .elements = elements(id)};
  }

  void demand_as_result(NodeId id) { demands_[id].push_back(new_root(id)); }

  // Joins the demands on a node into one. Returns whether there were several contexts.
  bool merge_demands(NodeId id, Demand& total) {
    std::vector<Demand>& demands = demands_[id];
    std::stable_sort(demands.begin(), demands.end(),
                     [](const Demand& a, const Demand& b) { return a.context < b.context; });
    total = demands[0];
    for (std::size_t i = 1; i < demands.size(); ++i) {
      const Demand& demand = demands[i];
      total.depth = std::max(total.depth, demand.depth);
      total.as_factor |= demand.as_factor;
      total.in_dequantizer &= demand.in_dequantizer;
      if (demand.context == demands[i - 1].context) continue;
      total.context = next_context_++;
      total.elements += demand.elements;
      total.copies = demand.root == total.root ? total.copies + demand.copies
                                               : std::max(total.copies, demand.copies);
      if (inlined_[demand.root].copies > inlined_[total.root].copies) total.root = demand.root;
    }
    return demands.front().context != demands.back().context;
  }

  bool is_costly_to_repeat(NodeId id, const Demand& demand, bool shared) const {
    const Node& node = graph_[id];
    const double count = elements(id);
    const double repeats = demand.elements - count;
    if (repeats <= count / 4 || node.kind == NodeKind::View || node.kind == NodeKind::Pad)
      return false;
    const Cone& cone = cones_[id];
    if (demand.in_dequantizer && !cone.follows_a_schedule) return false;
    // Quantised activations reach memory as their codes, so that they can be multiplied as
    // integers.
    if (demand.in_dequantizer && cone.can_be_an_epilogue) return !is_dequantized(graph_, id);
    if (node.kind == NodeKind::Reduce) return true;
    // The product writes a sum such as a residual stream in place of its own results.
    if (shared && cone.follows_a_product && cone.sources.size() > 2) return true;
    if (!shared && (count == 1 || repeats * cone.cost < kWorkOfALaunch)) return false;
    double traffic = 0;
    for (const NodeId source : cone.sources) {
      traffic += std::min(elements(source), count) * size_of(graph_[source].dtype);
    }
    return cone.cost >= kCostly ||
           (cone.sources.size() > 1 && traffic > kCostlyTraffic * count * size_of(node.dtype));
  }

  // What follows a schedule is written by that kernel for nothing. Integers may be packed fields.
  bool is_costly_factor(NodeId id) const {
    const Cone& cone = cones_[id];
    // A cache that grows by concatenation is written anyway.
    if (graph_[id].kind == NodeKind::Concat &&
        std::ranges::count(graph_.outputs, id, &Output::node) != 0) {
      return true;
    }
    return graph_[id].kind != NodeKind::View &&
           (cone.can_be_an_epilogue || (cone.cost >= kCostly && is_floating(graph_[id].dtype)));
  }

  Placement place(NodeId id) {
    const Node& node = graph_[id];
    if (is_given(node)) return Placement::Given;
    if (node.operands.empty()) return Placement::Inline;

    Demand demand;
    const bool shared = merge_demands(id, demand);
    const Inlined& so_far = inlined_[demand.root];
    const bool anchored =
        !in_prologue_[id] &&
        (cones_[id].scheduled || node.is_kept || demand.depth > kMostDepth ||
         so_far.edges > kMostEdges || so_far.copies > kMostCopies ||
         is_costly_to_repeat(id, demand, shared) || (demand.as_factor && is_costly_factor(id)));
    if (anchored) demand = new_root(id);

    const auto edges = static_cast<double>(node.operands.size());
    inlined_[demand.root].edges += edges;
    inlined_[demand.root].copies += edges * demand.copies;
    for (std::size_t i = 0; i < node.operands.size(); ++i) {
      demands_[node.operands[i]].push_back(pass_on(id, i, demand, anchored));
    }
    if (in_prologue_[id]) return Placement::Prologue;
    return anchored ? Placement::Anchor : Placement::Inline;
  }

  // The demand on operand `i` of a node.
  Demand pass_on(NodeId id, std::size_t i, Demand demand, bool anchored) {
    const Node& node = graph_[id];
    const NodeId operand = node.operands[i];
    ++demand.depth;
    const bool shows_operand = in_prologue_[id] || (node.kind == NodeKind::View && i == 0);
    demand.as_factor =
        is_product(node) ? !is_dequantized(graph_, operand) : demand.as_factor && shows_operand;
    if (is_product(node))
      demand.in_dequantizer = node.kind == NodeKind::Matmul && !demand.as_factor;
    if (node.kind == NodeKind::Scatter && i == 0) return new_root(operand);
    if (i > 0 && gathers_slices(graph_, node)) demand.in_dequantizer = false;
    if (node.kind == NodeKind::Map || (node.kind == NodeKind::View && i > 0)) return demand;

    demand.context = next_context_++;
    if (node.kind == NodeKind::View || node.kind == NodeKind::Pad) {
      const auto divides = [](const Expr& position) { return position.divisions() > 0; };
      if (std::any_of(node.index.begin(), node.index.end(), divides)) {
        demand.depth += kDepthOfADivision;
      }
      return demand;
    }
    demand.elements *= elements(operand) / elements(id);
    if (node.kind == NodeKind::Reduce && !anchored && !in_prologue_[id]) {
      demand.copies *= static_cast<double>(unrolled_length(graph_, node));
    }
    return demand;
  }

  const Graph& graph_;
  DimValues sizes_;
  std::vector<Cone> cones_;
  std::vector<bool> in_prologue_;
  std::vector<std::vector<Demand>> demands_;
  std::vector<Inlined> inlined_;  // By root.
  int next_context_ = 0;
};

}  // namespace

std::vector<Placement> place_nodes(const Graph& graph) { return Placer(graph).run(); }

}  // namespace ks
