#include "codegen/fusion/tasks.h"

#include <algorithm>
#include <unordered_set>

namespace ks {
namespace {

using Role = Buffer::Role;

int add_allocation(Work& work, NodeId id, Role role, int index, Strides strides) {
  const Node& node = work.graph[id];
  work.allocations.push_back({{role, index, node.dtype, node.shape, std::move(strides)}, id});
  return static_cast<int>(work.allocations.size()) - 1;
}

void add_task(Work& work, NodeId id, int allocation, bool defines) {
  Task task{id, allocation, defines};
  std::vector<NodeId> pending{id};
  if (defines) pending = work.graph[id].operands;
  // A scatter finds its base already in place.
  if (work.is_scatter(task)) pending.erase(pending.begin());

  std::unordered_set<NodeId> seen;
  while (!pending.empty()) {
    const NodeId next = pending.back();
    pending.pop_back();
    if (!seen.insert(next).second) continue;
    if (work.in_memory(next)) {
      task.sources.push_back(next);
    } else {
      pending.insert(pending.end(), work.graph[next].operands.begin(),
                     work.graph[next].operands.end());
    }
  }
  work.tasks.push_back(std::move(task));
}

bool may_lie_at(const Node& node, const Strides& strides) {
  const Index axes = axes_of(node.shape);
  return !node.is_kept ||
         offset_of(axes, strides) == offset_of(axes, dense_strides(node.shape, node.order));
}

// If an input is updated by scatters alone, gives them its layout, so that they can work in place.
bool lodge_scatters(Work& work, const Input& input) {
  std::vector<NodeId> chain;
  NodeId id = input.updated;
  for (; work.graph[id].kind == NodeKind::Scatter; id = work.graph[id].operands[0]) {
    chain.push_back(id);
  }
  if (id != input.node || chain.empty()) return false;
  for (const NodeId link : chain) {
    work.allocation_of[link] = add_allocation(work, link, Role::Workspace, 0, input.strides);
  }
  work.allocations[work.allocation_of[input.updated]].updates = work.allocation_of[input.node];
  return true;
}

}  // namespace

Work::Work(const Graph& graph_to_run)
    : graph(graph_to_run), placements(place_nodes(graph)), allocation_of(graph.nodes.size(), -1) {
  std::vector<const Input*> overwritten;
  for (const Input& input : graph.inputs) {
    const int index = static_cast<int>(&input - graph.inputs.data());
    if (graph[input.node].kind != NodeKind::Input) continue;
    allocation_of[input.node] =
        add_allocation(*this, input.node, Role::Input, index, input.strides);
    if (input.updated == kNoNode || input.updated == input.node) continue;
    if (!lodge_scatters(*this, input)) overwritten.push_back(&input);
  }

  std::vector<std::vector<int>> copies(graph.nodes.size());
  for (const Output& output : graph.outputs) {
    const int index = static_cast<int>(&output - graph.outputs.data());
    const int allocation = add_allocation(*this, output.node, Role::Output, index, output.strides);
    if (placements[output.node] == Placement::Anchor && allocation_of[output.node] < 0 &&
        may_lie_at(graph[output.node], output.strides)) {
      allocation_of[output.node] = allocation;
    } else {
      copies[output.node].push_back(allocation);
    }
  }

  for (NodeId id = 0; id < static_cast<NodeId>(graph.nodes.size()); ++id) {
    const Node& node = graph[id];
    if (placements[id] == Placement::Dead) continue;
    if (in_memory(id) && allocation_of[id] < 0) {
      const Role role = node.kind == NodeKind::Constant ? Role::Constant : Role::Workspace;
      allocation_of[id] =
          add_allocation(*this, id, role, id, dense_strides(node.shape, node.order));
    }
    if (node.kind == NodeKind::Scatter) {
      const NodeId base = node.operands[0];
      const bool computed = !in_memory(base) && graph[base].kind != NodeKind::Empty;
      if (computed) add_task(*this, base, allocation_of[id], false);
    }
    if (placements[id] == Placement::Anchor) add_task(*this, id, allocation_of[id], true);
    for (const int allocation : copies[id]) add_task(*this, id, allocation, false);
  }

  // Last, so that they follow the readers of what they overwrite.
  for (const Input* input : overwritten) {
    const int allocation =
        add_allocation(*this, input->updated, Role::Workspace, 0, input->strides);
    allocations[allocation].updates = allocation_of[input->node];
    add_task(*this, input->updated, allocation, false);
  }
}

}  // namespace ks
