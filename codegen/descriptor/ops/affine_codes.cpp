#include "codegen/descriptor/ops/affine_codes.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace ks::descriptor {
namespace {

constexpr int kDeepest = 12;  // Far more steps than any way of writing it takes.

// A copy, since the graph grows.
Node node_of(Value x) { return x.lowering().graph()[x.node()]; }

bool is_map(const Node& node, Op op) { return node.kind == NodeKind::Map && node.op == op; }
bool is_plain_view(const Node& node) { return node.kind == NodeKind::View && node.limits.empty(); }

// A bit for each axis along which it may vary.
std::uint64_t varying_axes(const Graph& graph, NodeId id, int depth) {
  const Node& node = graph[id];
  std::uint64_t axes = 0;
  if (node.kind == NodeKind::Fill) return 0;
  if (depth < kDeepest && node.kind == NodeKind::Map) {
    for (const NodeId operand : node.operands) axes |= varying_axes(graph, operand, depth + 4);
    return axes;
  }
  const bool sees_through = depth < kDeepest && is_plain_view(node);
  const Index index = sees_through ? node.index : axes_of(node.shape);
  const std::uint64_t below =
      sees_through ? varying_axes(graph, node.operands[0], depth + 1) : ~axes;
  for (std::size_t axis = 0; axis < index.size(); ++axis) {
    if ((below >> axis & 1) == 0) continue;
    index[axis].for_each_variable([&](const Atom& variable) {
      if (variable.kind == AtomKind::Axis) axes |= std::uint64_t{1} << variable.id;
    });
  }
  return axes;
}

// The integers that `x` equals, if it is plainly made of some.
std::optional<Value> as_integers(Value x, int depth) {
  if (is_integer(x.dtype())) return x;
  if (const auto known = x.constant()) {
    const bool is_whole =
        known->real() == std::round(known->real()) && std::abs(known->real()) < 1 << 16;
    return is_whole ? std::optional(x.to(DType::Int32)) : std::nullopt;
  }
  const Node node = node_of(x);
  if (depth == kDeepest || (!is_plain_view(node) && !is_map(node, Op::Cast))) return std::nullopt;
  if (is_map(node, Op::Cast) && node.dtype != DType::Float32) return std::nullopt;
  const std::optional<Value> source = as_integers(x.with_node(node.operands[0]), depth + 1);
  return source && is_plain_view(node) ? view(*source, node.shape, node.index) : source;
}

// From the codes up: casts, a zero point in a type where it cannot wrap, scales, and any views.
std::optional<AffineCodes> take_apart(Value x, int depth) {
  Lowering& lowering = x.lowering();
  if (x.dtype() == DType::Int8 || x.dtype() == DType::UInt8) {
    return AffineCodes{x, full(lowering, x.shape(), 0, DType::Int32),
                       full(lowering, x.shape(), 1, DType::Float32)};
  }
  const bool is_wide =
      x.dtype() == DType::Float32 || (is_a(x.dtype(), kSigned) && size_of(x.dtype()) >= 4);
  const Node node = node_of(x);
  if (!is_wide || depth == kDeepest || node.operands.empty()) return std::nullopt;
  const auto operand = [&](int k) { return x.with_node(node.operands[k]); };
  std::optional<AffineCodes> parts = take_apart(operand(0), depth + 1);
  if (is_map(node, Op::Mul) && x.dtype() == DType::Float32) {
    const int scale = parts ? 1 : 0;
    if (!parts) parts = take_apart(operand(1), kDeepest / 2 + depth / 2);
    if (parts)
      parts->scale = parts->scale.equals(1) ? operand(scale) : parts->scale * operand(scale);
    return parts;
  }
  if (!parts) return std::nullopt;
  if (is_plain_view(node)) {
    for (Value* part : {&parts->codes, &parts->zero_point, &parts->scale})
      *part = view(*part, node.shape, node.index);
    return parts;
  }
  if (!parts->scale.equals(1)) return std::nullopt;
  if (is_map(node, Op::Cast)) return parts;
  const std::optional<Value> zero_point = is_map(node, Op::Sub) && parts->zero_point.equals(0)
                                              ? as_integers(operand(1), 0)
                                              : std::nullopt;
  if (!zero_point) return std::nullopt;
  parts->zero_point = *zero_point;
  return parts;
}

}  // namespace

std::optional<AffineCodes> affine_codes(Value x, std::optional<int> axis) {
  const std::optional<AffineCodes> parts =
      x.dtype() == DType::Float32 ? take_apart(x, 0) : std::nullopt;
  const auto is_shared = [&](Value part) {
    const std::uint64_t allowed = axis ? std::uint64_t{1} << *axis : 0;
    return (varying_axes(x.lowering().graph(), part.node(), 0) & ~allowed) == 0;
  };
  return parts && is_shared(parts->zero_point) && is_shared(parts->scale) ? parts : std::nullopt;
}

}  // namespace ks::descriptor
