#pragma once

#include <algorithm>
#include <string>

#include "codegen/descriptor/descriptor.h"

namespace ks::test {

// JSON written with single quotes, which is easier to read inside C++.
inline std::string json(std::string text) {
  std::replace(text.begin(), text.end(), '\'', '"');
  return text;
}

// A descriptor of these ops, with a few inputs to choose from.
inline std::string with_ops(const std::string& ops, const std::string& outputs = "'y'") {
  return json(R"({'version': 1,
    'dims': {'n': {'min': 0, 'opt': 64, 'max': 100000}, 'rows': {'min': 1, 'opt': 8, 'max': 64}},
    'inputs': [
      {'name': 'x', 'dtype': 'float32', 'shape': ['rows', 8]},
      {'name': 'line', 'dtype': 'float32', 'shape': ['n']},
      {'name': 'bytes', 'dtype': 'uint8', 'shape': [4, 6]},
      {'name': 'size', 'dtype': 'int64', 'shape': [2], 'values': ['n', 'rows']}],
    'ops': [)" +
              ops + "], 'outputs': [" + outputs + "]}");
}

inline int count_nodes(const Graph& graph, NodeKind kind, Op op = Op::Copy) {
  return static_cast<int>(
      std::count_if(graph.nodes.begin(), graph.nodes.end(),
                    [&](const Node& node) { return node.kind == kind && node.op == op; }));
}

}  // namespace ks::test
