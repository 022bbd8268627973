#include "codegen/descriptor/lowering.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "codegen/descriptor/limits.h"

namespace ks::descriptor {
namespace {

constexpr std::int64_t kLeastTypicalSize = 16;

// Counts terms at every depth, and stops early: shared parts can make the total exponential.
bool fits_in(const Expr& e, std::size_t& terms_left) {
  for (const Term& term : e.terms()) {
    if (terms_left-- == 0) return false;
    for (const AtomPtr& atom : term.factors) {
      if (atom->is_variable()) continue;
      if (!fits_in(atom->left, terms_left) || !fits_in(atom->right, terms_left)) return false;
    }
  }
  return true;
}

void remove_unused_nodes(Graph& graph) {
  std::vector<NodeId*> roots;
  for (Output& output : graph.outputs) roots.push_back(&output.node);
  for (Input& input : graph.inputs) {
    roots.push_back(&input.node);
    if (input.updated != kNoNode) roots.push_back(&input.updated);
  }
  for (Callee& callee : graph.callees) {
    for (Output& input : callee.inputs) roots.push_back(&input.node);
    for (Output& output : callee.outputs) roots.push_back(&output.node);
  }
  std::vector<bool> used(graph.nodes.size());
  for (const NodeId* root : roots) used[*root] = true;
  for (std::size_t id = used.size(); id-- > 0;) {
    if (!used[id]) continue;
    for (const NodeId operand : graph.nodes[id].operands) used[operand] = true;
  }

  std::vector<Node> kept;
  std::vector<NodeId> new_id(used.size(), kNoNode);
  for (std::size_t id = 0; id < used.size(); ++id) {
    if (!used[id]) continue;
    new_id[id] = static_cast<NodeId>(kept.size());
    kept.push_back(std::move(graph.nodes[id]));
    for (NodeId& operand : kept.back().operands) operand = new_id[operand];
  }
  graph.nodes = std::move(kept);
  for (NodeId* root : roots) *root = new_id[*root];
}

}  // namespace

void reject(const std::string& cause) { throw std::invalid_argument(cause); }

void require_rank(std::size_t rank) {
  if (rank > kMostAxes) reject(fmt::format("a tensor may have at most {} dimensions", kMostAxes));
}

Expr within_limits(Expr e) {
  std::size_t terms_left = kMostSizeTerms;
  if (!fits_in(e, terms_left)) {
    reject(fmt::format("a size or an index may expand to at most {} terms", kMostSizeTerms));
  }
  return e;
}

Lowering::Lowering() : work_(kMostWorkAtOnce) {}

Expr Lowering::add_dim(Dim dim) {
  Expr size = Expr::dim(static_cast<int>(graph_.dims.size()), {dim.min, dim.max});
  dim_names_.push_back(dim.name);
  typical_dims_.push_back(std::min(std::max(dim.opt, kLeastTypicalSize), dim.max));
  graph_.dims.push_back(std::move(dim));
  return size;
}

void Lowering::set_place(std::string place) {
  place_ = std::move(place);
  work_.refill(kMostWorkOnAverage);
}

void Lowering::begin_op(Origin origin) {
  if (graph_.nodes.size() > kMostNodes) {
    reject(fmt::format("the ops expand to more than {} primitive steps", kMostNodes));
  }
  set_place(fmt::format("{} ({})", origin.path, origin.op));
  builder_.set_origin(static_cast<int>(graph_.origins.size()));
  graph_.origins.push_back(std::move(origin));
}

void Lowering::require_zero(const Expr& e, const std::string& message) {
  const Range range = e.range();
  if (range.min > 0 || range.max < 0) reject(message);
  if (range == Range{0, 0} || !required_.insert(e).second) return;
  graph_.requirements.push_back({e, fmt::format("{}: {}", place_, message)});
}

void Lowering::require_equal(const Expr& a, const Expr& b, std::string_view need) {
  if (a == b) return;
  require_zero(a - b, fmt::format("{}, so {} must equal {}", need, text(a), text(b)));
}

void Lowering::require_at_most(const Expr& a, const Expr& b, std::string_view need) {
  if (provably_at_most(a, b)) return;
  require_zero(max(a - b, 0), fmt::format("{}, so {} must be at most {}", need, text(a), text(b)));
}

void Lowering::require_valid(const Shape& shape) {
  require_rank(shape.size());
  Expr count = 1;
  for (const Expr& size : shape) {
    if (size != 0) count = within_limits(count * size);
    if (count.range().min > kMostElements) reject("a tensor may have at most 2^48 elements");
    if (provably_at_most(0, size)) continue;
    require_zero(min(size, 0), fmt::format("the size {} must not be negative", text(size)));
  }
}

std::string Lowering::text(const Shape& shape) const {
  std::string sizes;
  for (const Expr& size : shape) sizes += (sizes.empty() ? "" : ", ") + text(size);
  return "[" + sizes + "]";
}

Graph Lowering::finish() {
  remove_unused_nodes(graph_);
  return std::move(graph_);
}

}  // namespace ks::descriptor
