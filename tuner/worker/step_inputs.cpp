#include "tuner/worker/step_inputs.h"

#include <set>
#include <utility>

#include "tuner/worker/slabs.h"

namespace ks {
namespace {

constexpr std::int64_t kQuickElements = 1 << 18;

bool is_worked_out(const Graph& graph, const DimValues& dims, const Step& step, NodeId id) {
  const Node& node = graph[id];
  if (node.operands.empty()) return node.kind != NodeKind::Input;
  // It may be an index or a divisor, which a guess could make faulty.
  if (is_integer(node.dtype) && !step.faults.empty()) return true;
  std::int64_t total = 0;
  for (const std::int64_t elements : work_for(graph, dims, {}, {&id, 1})) {
    total += std::max<std::int64_t>(elements, 0);
    if (total > kQuickElements) return false;
  }
  return true;
}

}  // namespace

reference::NodeValues step_inputs(const Graph& graph, const DimValues& dims, const Step& step,
                                  const reference::InputOptions& options, bool non_finite) {
  std::set<NodeId> read;
  for (const Binding& binding : step.bindings) {
    if (binding.before != kNoNode) read.insert(binding.before);
  }

  // The same nodes, so that their uses still say which values are valid, but other inputs.
  Graph fed = graph;
  fed.inputs.clear();
  std::vector<NodeId> computed;
  for (const NodeId id : read) {
    const Node& node = graph[id];
    if (is_worked_out(graph, dims, step, id)) {
      computed.push_back(id);
    } else if (node.kind != NodeKind::Input) {
      fed.inputs.push_back({.node = id, .strides = contiguous_strides(node.shape)});
    }
  }
  const std::vector<std::int64_t> work = work_for(graph, dims, {}, computed);
  for (const Input& input : graph.inputs) {
    if (!input.values.empty()) read.insert(input.node);
    if (read.contains(input.node) || work[input.node] >= 0) fed.inputs.push_back(input);
  }

  std::vector<HostTensor> tensors = reference::generate_inputs(fed, dims, options);
  if (non_finite) reference::add_non_finite_values(fed, dims, tensors, options.seed);
  reference::NodeValues values = reference::bind_inputs(fed, std::move(tensors));
  if (!computed.empty()) {
    auto results = reference::interpret(graph, dims, values, computed);
    for (std::size_t i = 0; i < computed.size(); ++i) {
      values.emplace(computed[i], std::move(results[i].value));
    }
  }
  // Only what the step is given counts as exact: it may work out any other value in its own way.
  std::erase_if(values, [&](const auto& entry) { return !read.contains(entry.first); });
  return values;
}

}  // namespace ks
