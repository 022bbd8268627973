#include "codegen/reference/interpreter.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "codegen/reference/nodes.h"
#include "codegen/reference/places.h"

namespace ks::reference {
namespace {

Estimate compute_fill(const Task& task) {
  Estimate result = task.zeros();
  std::vector<std::byte>& bytes = result.value.bytes;
  if (bytes.empty() || task.node.value.bits() == 0) return result;
  result.value.set(0, task.node.value);
  for (std::size_t done = size_of(task.node.dtype); done < bytes.size(); done *= 2) {
    std::memcpy(&bytes[done], bytes.data(), std::min(done, bytes.size() - done));
  }
  return result;
}

Estimate compute(const Task& task) {
  // clang-format off
  switch (task.node.kind) {
    case NodeKind::Input:     break;
    case NodeKind::Empty:     return task.zeros();
    case NodeKind::Fill:      return compute_fill(task);
    case NodeKind::Constant:  return {*task.node.data, {}};
    case NodeKind::Iota:      return compute_iota(task);
    case NodeKind::Map:       return compute_map(task);
    case NodeKind::View:      return compute_view(task);
    case NodeKind::Pad:       return compute_pad(task);
    case NodeKind::Concat:    return compute_concat(task);
    case NodeKind::Reduce:    return compute_reduce(task);
    case NodeKind::Scan:      return compute_scan(task);
    case NodeKind::Sort:      return compute_sort(task);
    case NodeKind::Scatter:   return compute_scatter(task);
    case NodeKind::Matmul:    return compute_matmul(task);
    case NodeKind::Attention: return compute_attention(task);
  }
  // clang-format on
  throw Fault("no value was given");
}

std::string place_of(const Graph& graph, NodeId id) {
  for (const Input& input : graph.inputs) {
    if (input.node == id) return fmt::format("input '{}'", input.name);
  }
  if (graph[id].origin < 0) return fmt::format("node {}", id);
  const Origin& origin = graph.origins[graph[id].origin];
  return fmt::format("{} ({}, giving '{}')", origin.path, origin.op, origin.out);
}

Estimate adopt(HostTensor value, const Task& task) {
  const std::int64_t count = product(task.shape);
  if (value.dtype != task.node.dtype || value.size() != count) {
    throw Fault(fmt::format("given {} elements of {}, but it has {} of {}", value.size(),
                            name_of(value.dtype), count, name_of(task.node.dtype)));
  }
  value.shape = task.shape;
  return {std::move(value), {}};
}

// How often each node is read, by the caller and by the nodes that must be computed.
std::vector<int> count_uses(const Graph& graph, const NodeValues& known,
                            std::span<const NodeId> wanted) {
  std::vector<int> uses(graph.nodes.size());
  for (const NodeId id : wanted) ++uses.at(id);
  for (auto id = static_cast<NodeId>(uses.size()); id-- > 0;) {
    if (uses[id] == 0 || known.contains(id)) continue;
    for (const NodeId operand : graph[id].operands) ++uses[operand];
  }
  return uses;
}

}  // namespace

std::vector<Estimate> interpret(const Graph& graph, const DimValues& dims, NodeValues known,
                                std::span<const NodeId> wanted) {
  std::vector<int> uses = count_uses(graph, known, wanted);
  std::vector<Estimate> values(uses.size());
  std::uint64_t identities = 0;

  for (NodeId id = 0; id < static_cast<NodeId>(uses.size()); ++id) {
    if (uses[id] == 0) continue;
    const Node& node = graph[id];
    Task task{graph, node, dims, evaluate(node.shape, dims)};
    try {
      if (const auto given = known.find(id); given != known.end()) {
        values[id] = adopt(std::move(given->second), task);
        continue;
      }
      for (const NodeId operand : node.operands) task.operands.push_back(&values[operand]);
      if (!node.operands.empty() && uses[node.operands[0]] == 1) {
        task.spare = &values[node.operands[0]];
      }
      values[id] = compute(task);
    } catch (const Fault& fault) {
      throw std::invalid_argument(fmt::format("{}: {}", place_of(graph, id), fault.what()));
    }
    for (Interval& interval : values[id].bounds) {
      if (interval.identity == 0) interval.identity = ++identities;
    }
    for (const NodeId operand : node.operands) {
      if (--uses[operand] == 0) values[operand] = {};
    }
  }

  std::vector<Estimate> results(wanted.size());
  for (std::size_t k = 0; k < wanted.size(); ++k) {
    if (--uses[wanted[k]] == 0) {
      results[k] = std::move(values[wanted[k]]);
    } else {
      results[k] = values[wanted[k]];
    }
  }
  return results;
}

NodeValues bind_inputs(const Graph& graph, std::vector<HostTensor> inputs) {
  if (inputs.size() != graph.inputs.size()) {
    throw std::invalid_argument(
        fmt::format("{} inputs were given, of {}", inputs.size(), graph.inputs.size()));
  }
  NodeValues values;
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    values[graph.inputs[k].node] = std::move(inputs[k]);
  }
  return values;
}

}  // namespace ks::reference
