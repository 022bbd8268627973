#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "codegen/fusion/tasks.h"
#include "codegen/ir/kernel.h"

namespace ks {

// Turns tasks into the scalar values, stores and checks of one kernel. Copyable, so that a task can
// be tried and given up. `work` must outlive it.
class Lowering {
 public:
  // Tasks that reduce or scan do so over `reduced`, which are axes of `domain`.
  Lowering(const Work& work, Shape domain, std::vector<int> reduced);

  // `index` is the point of the task's own space that each point of the domain computes. That space
  // is the operand's shape for a reduction, the source's for a scatter, and the result's shape
  // followed by the summed axes for a product.
  void add(const Task& task, const Index& index, bool once_per_reduction);

  // An anchor that this kernel computes at one index, and that a task then needed at another.
  NodeId conflict() const { return conflict_; }

  const Kernel& kernel() const { return kernel_; }  // Its loop order is not yet chosen.
  const std::vector<int>& reduced() const { return reduced_; }
  const std::vector<int>& allocations() const { return allocations_; }  // By the kernel's buffer.
  const std::vector<std::string>& faults() const { return faults_; }
  const std::set<int>& origins() const { return origins_; }

 private:
  struct Evaluation {
    Index index;
    ValueId mask;
    ValueId value;
  };
  struct Place {
    Index index;
    ValueId mask;
  };

  // The element of a node at `index`. Where `mask` is false, the index may be out of bounds.
  ValueId lower(NodeId id, Index index, ValueId mask);
  ValueId fetch(NodeId id, const Index& index, ValueId mask);
  ValueId load(int allocation, const Index& index, ValueId mask);
  ValueId reduce_in_prologue(const Node& node, Index index, ValueId mask);
  ValueId compute(const Node& node, const Index& index, ValueId mask);
  ValueId compute_map(const Node& node, const Index& index, ValueId mask);
  ValueId compute_pad(const Node& node, const Index& index, ValueId mask);
  ValueId compute_concat(const Node& node, const Index& index, ValueId mask);
  ValueId unroll_reduction(const Node& node, const Index& index, ValueId mask);
  ValueId contract(const Node& node, const Index& index);
  ValueId attend(const Node& node, const Index& index);
  // Operand k of a product or of attention, at `index` along the batches.
  Factor lower_factor(const Node& node, int k, Index index, const Expr& row, const Expr& column);
  // Where a view reads or a scatter writes, checked against the node's limits.
  Place locate(const Node& node, const Index& index, ValueId mask);
  bool chooses_a_matrix(ValueId position) const;
  void settle_experts(Factor& right);
  void check(ValueId failed, const Node& node, std::string_view cause);
  int buffer_for(int allocation);

  const Work* work_;
  Kernel kernel_;
  std::vector<int> reduced_;
  std::vector<int> allocations_;
  std::vector<std::string> faults_;
  std::set<int> origins_;
  std::multimap<NodeId, Evaluation> defined_;  // A folded product defines each twice.
  std::unordered_multimap<std::uint64_t, std::pair<NodeId, Evaluation>> lowered_;
  bool once_per_reduction_ = false;
  // While a right factor is lowered: the indices that are the same for all of its matrix.
  std::optional<std::map<ValueId, Expr>> choices_;
  NodeId conflict_ = kNoNode;
};

// "ops[3] (softmax 'weights')", for messages.
std::string describe(const Graph& graph, NodeId id);

}  // namespace ks
