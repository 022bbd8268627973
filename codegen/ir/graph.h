#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "codegen/ir/dtype.h"
#include "codegen/ir/host_tensor.h"
#include "codegen/ir/op.h"
#include "codegen/ir/scalar.h"
#include "codegen/ir/shape.h"

namespace ks {

using NodeId = int;
inline constexpr NodeId kNoNode = -1;

// In `index`, Expr::axis(k) is the position along axis k, and Expr::indirect(k) is the value there
// of the k-th index operand: an int32 or int64 tensor. A value outside [0, limits[k]) is a fault.
enum class NodeKind : std::uint8_t {
  Input,
  Empty,     // Contents that will all be overwritten. Reads as zero.
  Fill,      // `value` everywhere.
  Constant,  // `data`.
  Iota,      // index[0], as int64.
  Map,       // `op` of the operands, which have this node's shape.
  View,      // operands[0][index]. Further operands are index operands, which make it a gather.
  Pad,       // operands[0][index], or `value` where that is outside it.
  Concat,    // The operands, joined along axes[0].
  Reduce,    // `op` over `axes` of operands[0], which keep size 1.
  Scan,      // The running `op` along axes[0] of operands[0], each element included.
  Sort,      // As int32, the positions of the first elements in a stable sort along the last axis.
             // If `op` is Maximum it descends. NaN is the greatest, and the two zeros are equal.
  Scatter,   // operands[0], with each element of operands[1] combined by `op` into place `index`.
             // Axes are those of operands[1], and further operands are index operands.
  Matmul,    // [..., M, N] from [..., M, K] and [..., N, K], whose sizes of 1 before M broadcast.
             // A float32 operand may be rounded to the half type of the other, or of `value`.
  // softmax(scale * query . key + bias) . value, from operands in the order of AttentionOperand,
  // which broadcast as Matmul's do. If `value` is true, query i sees only the keys up to i.
  Attention,
};

// An immutable tensor. Nodes have no aliases: a descriptor's in-place updates have already become
// new values.
struct Node {
  NodeKind kind = NodeKind::Input;
  DType dtype = DType::Float32;
  Shape shape;
  std::vector<NodeId> operands;  // All earlier in the graph.
  Op op = Op::Copy;
  std::vector<int> axes;  // Ascending.
  Index index;
  Shape limits;
  Scalar value;
  std::shared_ptr<const HostTensor> data;
  int origin = -1;  // The entry of Graph::origins that first made this node.

  // Hints, which change no value.
  bool is_window = false;  // A Reduce or a Matmul whose terms are the taps of a sliding window.
  bool is_kept = false;    // It is written to memory, and never computed again by its consumers.
  std::vector<int> order;  // Of its axes in the workspace, outermost first. Empty for row-major.
};

struct Dim {
  std::string name;
  std::int64_t min = 0;
  std::int64_t opt = 0;
  std::int64_t max = 0;
};

struct Input {
  std::string name;
  NodeId node = kNoNode;  // For a vector dtype, its shape ends in the lanes.
  Strides strides;
  int lanes = 1;
  // Not empty for a shape tensor: what each element equals. The host reads it, and no kernel does.
  std::vector<Expr> values;
  std::optional<std::pair<double, double>> range;  // For generated test data, ends included.
  NodeId updated = kNoNode;                        // What it holds after a call, if that differs.
  bool constant = false;  // Given once, when the program is made, and the same in every call.
};

struct Output {
  std::string name;
  NodeId node = kNoNode;
  Strides strides;  // No two elements share a place.
};

// A condition on the dims that their bounds do not prove, so that each call checks it.
struct Requirement {
  Expr must_be_zero;
  std::string message;  // Names the op and what it needs.
};

// An op as the user wrote it, for messages.
struct Origin {
  std::string path;  // "ops[3]"
  std::string op;
  std::string out;
};

// A descriptor that another calls. Its ops are among the caller's, between boundaries: nodes that
// copy their operand, and that no fusion crosses.
struct Callee {
  std::string name;
  std::string descriptor;
  std::vector<Expr> dims;               // The value of each of its own.
  std::vector<Output> inputs, outputs;  // The boundaries.
};

struct Graph {
  std::string name;
  std::vector<Dim> dims;
  std::vector<Input> inputs;  // The constants come last.
  std::vector<Output> outputs;
  std::vector<Node> nodes;
  std::vector<Requirement> requirements;
  std::vector<Origin> origins;
  std::vector<Callee> callees;

  const Node& operator[](NodeId id) const { return nodes[id]; }

  // Whether it is a result that no op computes, and only a user's kernel can.
  bool is_declared(NodeId id) const {
    if (nodes[id].kind != NodeKind::Input) return false;
    for (const Input& input : inputs) {
      if (input.node == id) return false;
    }
    return true;
  }

  DimValues opt_dims() const {
    DimValues values;
    for (const Dim& dim : dims) values.push_back(dim.opt);
    return values;
  }
};

}  // namespace ks
