#pragma once

// A call's tensors are numbered from its first input through its last output.

#include <cstddef>
#include <string>
#include <vector>

#include "codegen/ir/graph.h"
#include "runtime/program/call.h"
#include "runtime/program/footprint.h"

namespace ks::python {

// What the descriptor says of a tensor. It refers to the graph.
struct Port {
  std::string label;           // "input 'x'"
  const Node* node = nullptr;  // Null for a constant, which the program checks.
  const Strides* strides = nullptr;
  const std::vector<Expr>* values = nullptr;  // Of a shape tensor, and else null.
  bool is_output = false;
  bool is_written = false;
};

std::vector<Port> ports_of(const Graph& graph);

// How a program needs the tensors of one call.
struct CallLayout {
  std::vector<NamedDim> dims;  // All of them.
  std::vector<Footprint> footprints;
  std::vector<bool> fits;  // Whether the caller's tensor has that footprint. If not, a copy can.
};

// `tensors` are the inputs, and may go on with the outputs. They have any strides. Throws
// std::invalid_argument for what no copy can mend.
CallLayout lay_out(const Graph& graph, std::span<const Port> ports,
                   std::span<const TensorView> tensors, std::span<const NamedDim> dims);

}  // namespace ks::python
