#include "codegen/descriptor/assembly.h"

#include <algorithm>

#include "codegen/ir/factors.h"

namespace ks::descriptor {
namespace {

constexpr std::size_t kMostSlices = 64;  // A word has no more fields.
constexpr int kMostPatches = 4;          // Each is evaluated at every element.

// A scatter into every `step`-th position of one axis, and all positions of the others.
struct Slice {
  NodeId source;
  Expr start;
  Expr length;
};

std::optional<Slice> as_slice(const Graph& graph, const Node& scatter, int axis, int step) {
  Shape shape = graph[scatter.operands[1]].shape;
  Index place = axes_of(shape);
  if (shape.size() + 1 == scatter.shape.size()) {  // As `select` leaves it.
    shape.insert(shape.begin() + axis, 1);
    place.insert(place.begin() + axis, 0);
  }
  if (shape.size() != scatter.shape.size()) return std::nullopt;
  const Slice slice{scatter.operands[1], scatter.index[axis] - place[axis] * step, shape[axis]};
  shape[axis] = scatter.shape[axis];
  place[axis] = scatter.index[axis];
  const bool fits = slice.start.is_size() && shape == scatter.shape && place == scatter.index;
  return fits ? std::optional(slice) : std::nullopt;
}

// The scatters' sources in order, if they cover the axis once: end to end, or else taking turns.
std::vector<Slice> covering(const Graph& graph, const std::vector<NodeId>& scatters, int axis,
                            int step) {
  std::vector<Slice> slices;
  for (const NodeId scatter : scatters) {
    const std::optional<Slice> slice = as_slice(graph, graph[scatter], axis, step);
    if (!slice) return {};
    slices.push_back(*slice);
  }
  const Expr& size = graph[scatters[0]].shape[axis];
  Expr start = 0;
  for (auto next = slices.begin(); next != slices.end(); ++next) {
    const auto found = std::ranges::find(next, slices.end(), start, &Slice::start);
    if (found == slices.end() || (step > 1 && found->length * step != size)) return {};
    std::iter_swap(next, found);
    start = start + (step > 1 ? 1 : next->length);
  }
  return step > 1 || start == size ? slices : std::vector<Slice>{};
}

Value join(Value written, const std::vector<Slice>& slices, int axis, bool take_turns) {
  std::vector<Value> pieces;
  for (const Slice& slice : slices) {
    Shape shape = written.shape();
    shape[axis] = slice.length;
    if (take_turns) shape.insert(shape.begin() + axis + 1, 1);
    pieces.push_back(reshape(written.with_node(slice.source), shape));
  }
  return reshape(concat(pieces, take_turns ? axis + 1 : axis), written.shape());
}

// Whether it is still being unpacked, and so is in no memory that a scatter could update.
bool takes_a_patch(const Graph& graph, NodeId base) {
  if (!is_integer(graph[base].dtype) && !is_dequantized(graph, base)) return false;
  for (int patches = 0; patches < kMostPatches; ++patches) {
    while (graph[base].kind == NodeKind::View) base = graph[base].operands[0];
    if (graph[base].kind != NodeKind::Map) return false;
    if (graph[base].op != Op::Where) return true;
    base = graph[base].operands[2];
  }
  return false;
}

std::optional<Value> patched(Value written) {
  Lowering& lowering = written.lowering();
  const Node scatter = lowering.graph()[written.node()];  // A copy, since the graph grows.
  if (scatter.kind != NodeKind::Scatter || scatter.op != Op::Copy || !scatter.limits.empty() ||
      !takes_a_patch(lowering.graph(), scatter.operands[0])) {
    return std::nullopt;
  }
  for (int axis = 0; axis < written.rank(); ++axis) {
    const std::optional<Slice> slice = as_slice(lowering.graph(), scatter, axis, 1);
    if (!slice || !provably_at_most(1, slice->length)) continue;
    Shape shape = scatter.shape;
    shape[axis] = slice->length;
    Index index = axes_of(scatter.shape);
    const Expr offset = index[axis] - slice->start;
    const Value inside = at_most(lowering, scatter.shape, 0, offset) &
                         at_most(lowering, scatter.shape, offset, slice->length - 1);
    index[axis] = min(max(offset, 0), slice->length - 1);
    const Value patch =
        view(reshape(written.with_node(slice->source), shape), scatter.shape, index);
    return where(inside, patch, written.with_node(scatter.operands[0]));
  }
  return std::nullopt;
}

}  // namespace

Value assembled(Value written) {
  if (const std::optional<Value> choice = patched(written)) return *choice;
  const Graph& graph = written.lowering().graph();
  std::vector<NodeId> scatters;
  NodeId base = written.node();
  for (; graph[base].kind == NodeKind::Scatter; base = graph[base].operands[0]) {
    const bool is_plain = graph[base].op == Op::Copy && graph[base].limits.empty();
    if (!is_plain || scatters.size() == kMostSlices) return written;
    scatters.push_back(base);
  }
  const bool is_new = graph[base].kind == NodeKind::Empty || graph[base].kind == NodeKind::Fill;
  if (!is_new || scatters.size() < 2) return written;

  for (int axis = 0; axis < written.rank(); ++axis) {
    for (const int step : {1, static_cast<int>(scatters.size())}) {
      const std::vector<Slice> slices = covering(graph, scatters, axis, step);
      if (!slices.empty()) return join(written, slices, axis, step > 1);
    }
  }
  return written;
}

}  // namespace ks::descriptor
