#include "codegen/reference/dequantisation.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "codegen/ir/factors.h"
#include "codegen/reference/rows.h"

namespace ks::reference {
namespace {

constexpr double kLargestZeroPoint = 128;

bool is_map(const Node& node, Op op) { return node.kind == NodeKind::Map && node.op == op; }

// The node behind views, and behind casts from one float to another.
const Node& source_of(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const bool passes_on = (node.kind == NodeKind::View && node.limits.empty()) ||
                         (is_map(node, Op::Cast) && is_floating(graph[node.operands[0]].dtype));
  return passes_on ? source_of(graph, node.operands[0]) : node;
}

bool is_stored_as(const Graph& graph, NodeId id, DType half) {
  const Node& node = source_of(graph, id);
  return node.dtype == half && (node.kind == NodeKind::Input || is_map(node, Op::Bitcast));
}

bool is_zero_point(const Graph& graph, NodeId id) {
  const Node& node = source_of(graph, id);
  if (node.kind != NodeKind::Fill) return false;
  const double value = node.value.real();
  return value == std::round(value) && std::abs(value) <= kLargestZeroPoint;
}

bool is_tie(double value, DType half) {
  const int dropped = std::numeric_limits<double>::digits - info(half).precision;
  return std::countr_zero(std::bit_cast<std::uint64_t>(value)) == dropped - 1;
}

}  // namespace

Misrounded misrounded_weights(const Graph& graph, NodeId factor, DType half) {
  if (!is_dequantized(graph, factor)) return Misrounded::None;
  const Node* node = &source_of(graph, factor);
  const auto peel = [&](std::initializer_list<Op> ops, const auto& accepts) {
    if (node->kind != NodeKind::Map || std::ranges::count(ops, node->op) == 0) return false;
    for (const int side : {0, 1}) {
      if (!accepts(node->operands[1 - side])) continue;
      node = &source_of(graph, node->operands[side]);
      return true;
    }
    return false;
  };
  const auto is_half = [&](NodeId id) { return is_stored_as(graph, id, half); };
  const bool has_offset = peel({Op::Add, Op::Sub}, is_half);
  peel({Op::Mul}, is_half);
  peel({Op::Sub}, [&](NodeId id) { return is_zero_point(graph, id); });
  if (!is_map(*node, Op::Cast)) return Misrounded::Any;
  const Node& codes = source_of(graph, node->operands[0]);
  const bool is_computed =
      is_map(codes, Op::Add) || is_map(codes, Op::Sub) || is_map(codes, Op::Mul);
  if (size_of(codes.dtype) != 1 || is_computed) return Misrounded::Any;
  if (!has_offset) return Misrounded::None;
  // A factor that is already rounded no longer shows its ties.
  return graph[factor].dtype == half ? Misrounded::Any : Misrounded::Ties;
}

double dequantisation_error(const double* a, const double* weights, std::int64_t size_k, DType half,
                            Misrounded misrounded) {
  constexpr std::int64_t kNeighbours = 32;
  const auto term = [&](double x, double weight) {
    return misrounded == Misrounded::Any || is_tie(weight, half) ? x * weight : 0;
  };
  double total = 0;
  double squares_of_terms = 0;
  double squares_of_groups = 0;
  for (std::int64_t first = 0; first < size_k; first += kNeighbours) {
    std::array<double, kNeighbours> terms{};
    const std::int64_t count = std::min(kNeighbours, size_k - first);
    std::transform(a + first, a + first + count, weights + first, terms.begin(), term);
    const double group = std::reduce(terms.begin(), terms.end());
    total += group;
    squares_of_groups += group * group;
    squares_of_terms += dot(terms.data(), terms.data(), kNeighbours);
  }
  return std::ldexp(
      std::abs(total) + 4 * std::sqrt(squares_of_groups) + 3 * std::sqrt(squares_of_terms),
      -info(half).precision);
}

}  // namespace ks::reference
