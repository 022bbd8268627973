#pragma once

#include <vector>

#include "codegen/fusion/anchors.h"
#include "codegen/fusion/pipeline.h"

namespace ks {

// A buffer that holds one node's value for good. Allocations whose lives allow it share memory
// later.
struct Allocation {
  Buffer buffer;
  NodeId node = kNoNode;
  int updates = -1;  // The allocation of the input that must hold this value when the call ends.
};

// To write the value of `node` to an allocation.
struct Task {
  NodeId node = kNoNode;
  int allocation = 0;
  // Whether it computes an anchor. If not, it gets the node as any consumer would.
  bool defines = false;
  std::vector<NodeId> sources;  // The anchors and given nodes that it reads.
  int copies = -1;              // If set, the allocation that it takes the node's value from.
};

// All that a call must compute, before any of it is fused.
struct Work {
  explicit Work(const Graph& graph_to_run);

  bool in_memory(NodeId id) const {
    return placements[id] != Placement::Inline && placements[id] != Placement::Prologue;
  }
  // The left factor, if the task computes a matrix product.
  NodeId left_of(const Task& task) const {
    const Node& node = graph[task.node];
    return task.defines && node.kind == NodeKind::Matmul ? node.operands[0] : kNoNode;
  }
  bool is_scatter(const Task& task) const {
    return task.defines && graph[task.node].kind == NodeKind::Scatter;
  }
  // Where a scatter finds its target.
  int target_of(const Task& scatter) const {
    const NodeId base = graph[scatter.node].operands[0];
    return in_memory(base) ? allocation_of[base] : scatter.allocation;
  }

  const Graph& graph;
  std::vector<Placement> placements;
  std::vector<Allocation> allocations;
  std::vector<int> allocation_of;  // By node, for those in memory.
  std::vector<Task> tasks;         // In dependency order.
};

}  // namespace ks
