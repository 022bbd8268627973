// Decides which group each task joins, and the order of the groups.

#include <algorithm>
#include <numeric>
#include <ranges>

#include "codegen/fusion/group.h"
#include "codegen/ir/factors.h"

namespace ks {
namespace {

class Grouper {
 public:
  explicit Grouper(const Work& work)
      : work_(work),
        sizes_(work.graph.opt_dims()),
        writer_(work.allocations.size(), -1),
        reader_(writer_),
        first_reader_(work.graph.nodes.size()) {
    for (const Task& task : std::views::reverse(work.tasks)) {
      for (const NodeId source : task.sources) first_reader_[source] = &task;
    }
  }

  void add(const Task& task) {
    Group alone(work_, task);
    if (element_count(alone.lowering().kernel().shape) == 0) return;

    const std::vector<int> producers = producers_of(task);
    std::string boundary;
    for (const int candidate : candidates(task, producers)) {
      // A group that nothing waits for yet can be put off until the task's other inputs are ready.
      const bool must_move = !producers.empty() && earlier(candidate, producers[0]);
      if (must_move && slots_[candidate].awaited) continue;
      const std::string why = slots_[candidate].group.absorb(alone);
      if (why.empty()) {
        if (must_move) slots_[candidate].position = next_position_++;
        return record(task, candidate, producers);
      }
      if (!producers.empty() && candidate == producers[0]) boundary = why;
    }
    alone.boundary = std::move(boundary);
    slots_.push_back({std::move(alone), next_position_++});
    record(task, static_cast<int>(slots_.size()) - 1, producers);
  }

  std::vector<Group> finish() {
    std::sort(slots_.begin(), slots_.end(),
              [](const Slot& a, const Slot& b) { return a.position < b.position; });
    std::vector<Group> groups;
    for (Slot& slot : slots_) groups.push_back(std::move(slot.group));
    return groups;
  }

 private:
  struct Slot {
    Group group;
    int position = 0;
    bool awaited = false;  // Whether another group reads its results.
  };

  static constexpr std::size_t kMostCandidates = 4;

  bool earlier(int a, int b) const { return slots_[a].position < slots_[b].position; }

  // The groups that must run first, latest first.
  std::vector<int> producers_of(const Task& task) const {
    std::vector<int> groups;
    for (const NodeId source : task.sources) groups.push_back(writer_[work_.allocation_of[source]]);
    if (work_.is_scatter(task)) groups.push_back(writer_[work_.target_of(task)]);
    std::erase(groups, -1);
    std::sort(groups.begin(), groups.end(), [&](int a, int b) { return earlier(b, a); });
    groups.erase(std::unique(groups.begin(), groups.end()), groups.end());
    return groups;
  }

  // Joining a producer saves a trip through memory. So does joining a reader of a large source.
  std::vector<int> candidates(const Task& task, const std::vector<int>& producers) const {
    std::vector<int> groups = producers;
    groups.resize(std::min(groups.size(), kMostCandidates));
    if (work_.left_of(task) != kNoNode) return with_partners(task, std::move(groups));
    for (const NodeId source : task.sources) {
      const int sibling = reader_[work_.allocation_of[source]];
      if (sibling < 0 || std::count(groups.begin(), groups.end(), sibling) != 0) continue;
      if (groups.size() < 2 * kMostCandidates && 8 * elements(source) >= elements(task.node)) {
        groups.push_back(sibling);
      }
    }
    // Overwriting an input before its last reader would cost a copy.
    const int updated =
        work_.is_scatter(task) ? work_.target_of(task) : work_.allocations[task.allocation].updates;
    if (updated >= 0 && reader_[updated] >= 0) {
      std::erase_if(groups, [&](int group) { return earlier(group, reader_[updated]); });
    }
    return groups;
  }

  // A product joins another only if one epilogue needs both, as a gate does. Experts' products
  // are never joined later as siblings, so for them any reader of both will do.
  std::vector<int> with_partners(const Task& product, std::vector<int> groups) const {
    const Task* const reader = first_reader_[product.node];
    if (reader == nullptr) return groups;
    const bool is_epilogue = !reader->defines || work_.graph[reader->node].kind == NodeKind::Map;
    if (!is_epilogue && !is_chosen_matrix(work_.graph, work_.graph[product.node].operands[1]))
      return groups;
    for (const NodeId source : reader->sources) {
      const int group = writer_[work_.allocation_of[source]];
      if (group >= 0 && slots_[group].group.left() == work_.left_of(product))
        groups.push_back(group);
    }
    return groups;
  }

  double elements(NodeId id) const {
    return static_cast<double>(element_count(work_.graph[id].shape).evaluate(sizes_));
  }

  void record(const Task& task, int group, const std::vector<int>& producers) {
    writer_[task.allocation] = group;
    for (const int producer : producers) slots_[producer].awaited |= producer != group;
    for (const NodeId source : task.sources) {
      int& reader = reader_[work_.allocation_of[source]];
      if (reader < 0 || earlier(reader, group)) reader = group;
    }
  }

  const Work& work_;
  DimValues sizes_;
  std::vector<Slot> slots_;
  std::vector<int> writer_;                // By allocation: a slot, or -1.
  std::vector<int> reader_;                // The latest.
  std::vector<const Task*> first_reader_;  // By node.
  int next_position_ = 0;
};

}  // namespace

std::vector<Group> group_tasks(const Work& work) {
  Grouper grouper(work);
  for (const Task& task : work.tasks) grouper.add(task);
  return grouper.finish();
}

}  // namespace ks
