#pragma once

// How each kind of node is computed from its operands, for interpreter.cpp.

#include <cstdint>
#include <stdexcept>
#include <utility>
#include <vector>

#include "codegen/ir/graph.h"
#include "codegen/reference/estimate.h"

namespace ks::reference {

using Sizes = std::vector<std::int64_t>;

// What a kernel would report through its fault word. The interpreter adds the place.
struct Fault : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

struct Task {
  const Graph& graph;
  const Node& node;
  const DimValues& dims;
  Sizes shape;
  std::vector<const Estimate*> operands;
  Estimate* spare = nullptr;  // The first operand, if nothing reads it after this node.

  const Estimate& operand(std::size_t k) const { return *operands[k]; }
  Estimate zeros() const { return {HostTensor::zeros(node.dtype, shape), {}}; }
  // The first operand, to be changed into the result.
  Estimate take_first() const {
    if (spare != nullptr) return std::move(*spare);
    return operand(0);
  }
};

Estimate compute_iota(const Task& task);
Estimate compute_map(const Task& task);
Estimate compute_view(const Task& task);
Estimate compute_pad(const Task& task);
Estimate compute_concat(const Task& task);
Estimate compute_reduce(const Task& task);
Estimate compute_scan(const Task& task);
Estimate compute_sort(const Task& task);
Estimate compute_scatter(const Task& task);
Estimate compute_matmul(const Task& task);
Estimate compute_attention(const Task& task);

}  // namespace ks::reference
