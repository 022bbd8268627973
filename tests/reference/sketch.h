#pragma once

#include <utility>
#include <vector>

#include "codegen/ir/graph_builder.h"
#include "codegen/reference/interpreter.h"
#include "support/tensors.h"

namespace ks::test {

// A graph under construction, together with the values of its inputs.
struct Sketch {
  Graph graph;
  GraphBuilder make{graph};
  reference::NodeValues known;
  DimValues dims;

  NodeId given(HostTensor value) {
    const NodeId node = make.input(value.dtype, {value.shape.begin(), value.shape.end()});
    known[node] = std::move(value);
    return node;
  }

  // `value` in the dtype and shape of `other`.
  NodeId like(NodeId other, double value) {
    return make.fill(Scalar::from_real(graph[other].dtype, value), graph[other].shape);
  }

  // A reduction over the last axis, repeated along it.
  NodeId along_rows(Op op, NodeId source) {
    const Shape shape = graph[source].shape;
    Index index = axes_of(shape);
    index.back() = 0;
    return make.view(make.reduce(op, source, {static_cast<int>(shape.size()) - 1}), shape, index);
  }

  // source[indices], of one axis each.
  NodeId gather(NodeId source, NodeId indices) {
    const Expr size = graph[source].shape[0];
    return make.view(source, graph[indices].shape, {Expr::indirect(0, size)}, {indices}, {size});
  }
  NodeId scatter(Op op, NodeId base, NodeId indices, NodeId source) {
    const Expr size = graph[base].shape[0];
    return make.scatter(op, base, source, {Expr::indirect(0, size)}, {indices}, {size});
  }

  reference::Estimate estimate(NodeId node) const {
    return std::move(reference::interpret(graph, dims, known, {&node, 1})[0]);
  }
  std::vector<double> values(NodeId node) const { return reals_of(estimate(node).value); }

  // Whether a kernel may give these values.
  bool allows(NodeId node, const std::vector<double>& got) const {
    const reference::Estimate expected = estimate(node);
    return !mismatch(shaped(expected.value.shape, reals(graph[node].dtype, got)), expected);
  }
};

}  // namespace ks::test
