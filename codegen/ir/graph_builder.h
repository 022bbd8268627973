#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "codegen/ir/graph.h"

namespace ks {

// A consumer evaluates every piece of a Concat node, under a mask.
inline constexpr std::size_t kMostInlinePieces = 8;

// Adds nodes to a graph, which must outlive it. Equal nodes are made once, and a step that changes
// nothing returns its operand. Types and shapes must already agree: there is no promotion or
// broadcasting here, and a mismatch throws std::logic_error.
class GraphBuilder {
 public:
  explicit GraphBuilder(Graph& graph) : graph_(graph) {}

  // New nodes are credited to this entry of Graph::origins.
  void set_origin(int origin) { origin_ = origin; }

  NodeId input(DType dtype, Shape shape);
  NodeId empty(DType dtype, Shape shape);
  NodeId fill(Scalar value, Shape shape);
  NodeId constant(HostTensor data);
  NodeId iota(Expr value, Shape shape);

  NodeId map(Op op, std::vector<NodeId> operands);
  NodeId boundary(NodeId source);              // See Callee. It is always a new node.
  NodeId cast(NodeId source, DType dtype);     // Through float32, where a storage type needs it.
  NodeId bitcast(NodeId source, DType dtype);  // To a type of the same size.

  // `index` must stay within the source.
  NodeId view(NodeId source, Shape shape, Index index, std::vector<NodeId> index_operands = {},
              Shape limits = {});
  NodeId pad(NodeId source, Shape shape, Index index, Scalar outside);
  // Few pieces are read in place by their consumers; many are scattered into one buffer.
  NodeId concat(std::vector<NodeId> pieces, int axis);

  // `op` is Add, Mul, Minimum or Maximum, on an integer type, float32 or float64.
  NodeId reduce(Op op, NodeId source, std::vector<int> axes, bool is_window = false);
  NodeId scan(Op op, NodeId source, int axis);
  // The source is of an integer type, float32 or float64. `count` is at most its last size.
  NodeId sort(NodeId source, bool descending, const Expr& count);
  // `op` is Copy, which keeps one of the values that meet in a place, or one that reduce() takes,
  // on a type of at least 32 bits.
  NodeId scatter(Op op, NodeId base, NodeId source, Index index,
                 std::vector<NodeId> index_operands = {}, Shape limits = {});
  // The operands have one rank, and one accumulator_type(), which is the result's dtype.
  NodeId matmul(NodeId left, NodeId right, Scalar precision = {}, bool is_window = false);
  // The operands have one rank, and the result has the dtype of the scale and the bias.
  NodeId attention(std::vector<NodeId> operands, bool causal);

  // The source, or a copy of it, in memory with its axes in this order.
  NodeId keep(NodeId source, std::vector<int> order);
  // For if it reaches memory. Pointwise work on it, and slices of it, take the same order.
  void prefer_order(NodeId id, std::vector<int> order);

 private:
  std::vector<int> inherited_order(const Node& node) const;
  NodeId append(Node node);
  NodeId intern(Node node);
  void check_index_operands(const std::vector<NodeId>& operands, const Shape& limits,
                            const Shape& shape) const;

  Graph& graph_;
  int origin_ = -1;
  std::unordered_multimap<std::uint64_t, NodeId> by_hash_;
};

}  // namespace ks
