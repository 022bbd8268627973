#include "tuner/worker/slabs.h"

#include <algorithm>
#include <compare>
#include <map>
#include <utility>

#include "codegen/ir/factors.h"
#include "codegen/reference/places.h"
#include "codegen/reference/strided.h"

namespace ks {
namespace {

constexpr std::int64_t kFewestSlabs = 4;
constexpr std::int64_t kTermsLikeAnElement = 256;  // Of a product, in the reference's time.

// Positions [begin, begin + length) along an axis.
struct Stretch {
  int axis = 0;
  std::int64_t begin = 0;
  std::int64_t length = 0;

  friend auto operator<=>(const Stretch&, const Stretch&) = default;
};

Stretch stretch_of(const Slabs& slabs, std::int64_t k, std::int64_t extent) {
  const std::int64_t begin = k * slabs.thickness;
  return {slabs.axis, begin, std::min(slabs.thickness, extent - begin)};
}

// Adds nodes that are parts of others to a graph, for as long as it lives. A part is computed from
// parts of the operands where that is possible, and is otherwise a slice of the whole node.
class Cutter {
 public:
  Cutter(Graph& graph, const DimValues& dims, const reference::NodeValues& given)
      : graph_(graph), dims_(dims), given_(given), first_(graph.nodes.size()) {}
  Cutter(const Cutter&) = delete;
  Cutter& operator=(const Cutter&) = delete;
  ~Cutter() { graph_.nodes.resize(first_); }

  NodeId part(NodeId id, const Stretch& stretch) {
    if (stretch.length == graph_[id].shape[stretch.axis].evaluate(dims_)) return id;
    if (const auto made = parts_.find({id, stretch}); made != parts_.end()) return made->second;
    Node node = cut(id, stretch);
    graph_.nodes.push_back(std::move(node));
    return parts_[{id, stretch}] = static_cast<NodeId>(graph_.nodes.size()) - 1;
  }

 private:
  Node cut(NodeId id, const Stretch& stretch) {
    Node node = graph_[id];
    for (Expr& size : node.shape) size = size.evaluate(dims_);
    node.shape[stretch.axis] = stretch.length;
    if (given_.contains(id) || !splits_along(node, stretch.axis)) {
      Index index = axes_of(node.shape);
      index[stretch.axis] = index[stretch.axis] + stretch.begin;
      return {.kind = NodeKind::View,
              .dtype = node.dtype,
              .shape = node.shape,
              .operands = {id},
              .index = index,
              .origin = node.origin};
    }

    for (Expr& position : node.index) position = within(position, node, stretch);
    const bool is_view = node.kind == NodeKind::View || node.kind == NodeKind::Pad;
    if (is_view) narrow_source(node);
    for (std::size_t k = is_view ? 1 : 0; k < node.operands.size(); ++k) {
      const std::optional<int> axis = operand_axis(node, k, stretch.axis);
      if (axis) node.operands[k] = part(node.operands[k], {*axis, stretch.begin, stretch.length});
    }
    return node;
  }

  // The axis of operand k that moves with one of the node's, if there is any.
  std::optional<int> operand_axis(const Node& node, std::size_t k, int axis) const {
    if (node.kind != NodeKind::Matmul && node.kind != NodeKind::Attention) return axis;
    const int rows = static_cast<int>(node.shape.size()) - 2;
    const bool follows = node.kind == NodeKind::Matmul ? axis - rows == static_cast<int>(k)
                                                       : k == kQuery || k == kBias;
    const int own = std::min(axis, rows);
    const bool is_broadcast = graph_[node.operands[k]].shape[own].evaluate(dims_) == 1;
    return (axis < rows || follows) && !is_broadcast ? std::optional(own) : std::nullopt;
  }

  static bool splits_along(const Node& node, int axis) {
    switch (node.kind) {
      case NodeKind::Empty:
      case NodeKind::Fill:
      case NodeKind::Iota:
      case NodeKind::Map:
      case NodeKind::View:
      case NodeKind::Pad:
      case NodeKind::Matmul:
        return true;
      case NodeKind::Attention:  // A causal one counts its queries from the first.
        return axis < std::ssize(node.shape) - (node.value.bits() != 0 ? 2 : 1);
      case NodeKind::Sort:
        return axis < std::ssize(node.shape) - 1;
      case NodeKind::Concat:
      case NodeKind::Reduce:
      case NodeKind::Scan:
        return std::ranges::find(node.axes, axis) == node.axes.end();
      default:
        return false;
    }
  }

  // A position over the whole node's axes, as one over those of its part.
  Expr within(const Expr& position, const Node& part, const Stretch& stretch) const {
    return position.substitute([&](const Atom& atom) -> std::optional<Expr> {
      if (atom.kind == AtomKind::Dim) return dims_[atom.id];
      if (atom.kind != AtomKind::Axis) return std::nullopt;
      return Expr::axis(atom.id, part.shape[atom.id]) +
             (atom.id == stretch.axis ? stretch.begin : 0);
    });
  }

  // Along the axis on which the view reads the smallest share of it.
  void narrow_source(Node& view) {
    const NodeId source = view.operands[0];
    if (given_.contains(source)) return;
    const std::vector<std::int64_t> sizes = evaluate(graph_[source].shape, dims_);
    std::optional<Stretch> best;
    double least = 1;
    for (int axis = 0; axis < std::ssize(sizes); ++axis) {
      const Range range = view.index[axis].range();
      const std::int64_t begin = std::max<std::int64_t>(range.min, 0);
      const std::int64_t length = std::min(range.max, sizes[axis] - 1) + 1 - begin;
      const double share = static_cast<double>(length) / static_cast<double>(sizes[axis]);
      if (length <= 0 || share >= least) continue;
      least = share;
      best = {axis, begin, length};
    }
    if (!best) return;
    view.operands[0] = part(source, *best);
    view.index[best->axis] = view.index[best->axis] - best->begin;
  }

  Graph& graph_;
  const DimValues& dims_;
  const reference::NodeValues& given_;
  const std::size_t first_;
  std::map<std::pair<NodeId, Stretch>, NodeId> parts_;
};

}  // namespace

HostTensor slab_of(const HostTensor& tensor, const Slabs& slabs, std::int64_t k) {
  std::vector<std::int64_t> shape = tensor.shape;
  const std::vector<std::int64_t> strides = reference::row_major_strides(shape);
  const Stretch stretch = stretch_of(slabs, k, shape[slabs.axis]);
  shape[slabs.axis] = stretch.length;
  const std::int64_t start = stretch.begin * strides[slabs.axis] * size_of(tensor.dtype);
  return reference::read_strided(&tensor.bytes[start], tensor.dtype, shape, strides);
}

std::vector<std::int64_t> work_for(const Graph& graph, const DimValues& dims,
                                   const reference::NodeValues& given,
                                   std::span<const NodeId> wanted) {
  std::vector<bool> is_needed(graph.nodes.size());
  for (const NodeId id : wanted) is_needed[id] = true;
  std::vector<std::int64_t> elements(graph.nodes.size(), -1);
  for (auto id = static_cast<NodeId>(graph.nodes.size()); id-- > 0;) {
    if (!is_needed[id] || given.contains(id)) continue;
    elements[id] = element_count(graph[id].shape).evaluate(dims);
    if (const Shape summed = summed_sizes(graph, graph[id]); !summed.empty())
      elements[id] *= std::max<std::int64_t>(summed[0].evaluate(dims) / kTermsLikeAnElement, 1);
    for (const NodeId operand : graph[id].operands) is_needed[operand] = true;
  }
  return elements;
}

Slabs SlabReference::divide(NodeId node, std::int64_t elements) {
  const std::int64_t whole = largest_needed(node);
  const std::vector<std::int64_t> shape = evaluate(graph_[node].shape, dims_);
  Slabs best;
  if (whole <= kFewestSlabs * elements || reference::product(shape) == 0) return best;

  std::int64_t least = whole / kFewestSlabs;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const std::int64_t thickness = std::max<std::int64_t>(shape[axis] / (whole / elements), 1);
    const Slabs slabs{axis, thickness, (shape[axis] + thickness - 1) / thickness};
    Cutter cutter(graph_, dims_, given_);
    const Stretch middle = stretch_of(slabs, slabs.count / 2, shape[axis]);
    const std::int64_t needed = largest_needed(cutter.part(node, middle));
    if (needed > least) continue;
    least = needed;
    best = slabs;
    if (needed <= 2 * elements) break;
  }
  return best;
}

reference::Estimate SlabReference::slab(NodeId node, const Slabs& slabs, std::int64_t k) {
  const Stretch stretch = stretch_of(slabs, k, graph_[node].shape[slabs.axis].evaluate(dims_));
  Cutter cutter(graph_, dims_, given_);
  const std::vector<NodeId> wanted = {cutter.part(node, stretch)};
  return std::move(whole(wanted).front());
}

std::int64_t SlabReference::largest_needed(NodeId node) const {
  return std::ranges::max(work_for(graph_, dims_, given_, {&node, 1}));
}

}  // namespace ks
