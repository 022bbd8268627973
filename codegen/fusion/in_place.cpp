#include "codegen/fusion/in_place.h"

#include <algorithm>
#include <numeric>

#include "codegen/ir/cone.h"

namespace ks {
namespace {

using Role = Buffer::Role;

// Each of a product's results reads its factors again.
bool is_in_a_factor(const Kernel& kernel, ValueId load) {
  return std::ranges::any_of(kernel.factors(), [&](const Factor* factor) {
    return static_cast<bool>(cone_of(kernel, *factor)[load]);
  });
}

// Whether each point of the group's kernel reads `allocation` only at the place that it alone
// writes.
bool reads_only_its_own(const Group& group, int allocation, const Write& store) {
  const Lowering& lowering = group.lowering();
  // Over at most one element, a read that follows the passes would look like one within them.
  const bool degenerate =
      !lowering.reduced().empty() &&
      element_count(lowering.kernel().extents(lowering.reduced())).range().max <= 1;
  const bool one_to_one = group.contracts() || (!degenerate && !store.once_per_reduction);
  const bool exclusive = one_to_one && store.op == Op::Copy && store.mask == kNoValue &&
                         !store.offset.uses(AtomKind::Indirect);
  const std::vector<Access> accesses = lowering.kernel().accesses();
  return std::all_of(accesses.begin(), accesses.end(), [&](const Access& access) {
    return access.load == kNoValue || lowering.allocations()[access.buffer] != allocation ||
           (exclusive && access.offset == store.offset &&
            !is_in_a_factor(lowering.kernel(), access.load));
  });
}

class Sharing {
 public:
  Sharing(const Work& work, const std::vector<Group>& groups)
      : work_(work), shares_(work.allocations.size()), last_use_(work.allocations.size(), -1) {
    std::iota(shares_.begin(), shares_.end(), 0);
    for (int position = 0; position < static_cast<int>(groups.size()); ++position) {
      for (const Task& task : groups[position].tasks()) {
        for (const NodeId source : task.sources) last_use_[work.allocation_of[source]] = position;
        if (const int base = base_of(task); base >= 0) last_use_[base] = position;
      }
    }
    for (int allocation = 0; allocation < static_cast<int>(work.allocations.size()); ++allocation) {
      const Allocation& entry = work.allocations[allocation];
      if (entry.buffer.role == Role::Output || entry.updates >= 0) last_use_[allocation] = kForever;
      if (entry.updates >= 0) mark_chain(allocation);
    }
  }

  std::vector<int> run(std::vector<Group>& groups) {
    std::vector<Group> result;
    for (int position = 0; position < static_cast<int>(groups.size()); ++position) {
      Group& group = groups[position];
      for (std::size_t i = 0; i < group.tasks().size(); ++i) {
        const Task& task = group.tasks()[i];
        const int old =
            work_.is_scatter(task) ? base_of(task) : work_.allocations[task.allocation].updates;
        // A folded group has each task twice.
        if (old < 0 || (i > 0 && group.tasks()[i - 1].allocation == task.allocation)) continue;
        if (last_use_[old] <= position && may_share(task.allocation, old) &&
            reads_only_its_own(group, old, group.lowering().kernel().stores[i])) {
          share(task.allocation, old);
        } else if (work_.is_scatter(task)) {
          result.push_back(copy(old, task.allocation, "the scatter's target is needed as it was"));
        }
      }
      result.push_back(std::move(group));
    }

    for (int allocation = 0; allocation < static_cast<int>(shares_.size()); ++allocation) {
      const int input = work_.allocations[allocation].updates;
      if (input < 0 || root(allocation) == input ||
          element_count(work_.allocations[allocation].buffer.shape) == 0) {
        continue;
      }
      result.push_back(
          copy(allocation, input, "the input is read elsewhere than where it is written"));
    }
    groups = std::move(result);
    for (int allocation = 0; allocation < static_cast<int>(shares_.size()); ++allocation)
      shares_[allocation] = root(allocation);
    return shares_;
  }

 private:
  static constexpr int kForever = 1 << 30;

  int base_of(const Task& task) const {
    if (!work_.is_scatter(task)) return -1;
    const NodeId base = work_.graph[task.node].operands[0];
    return work_.in_memory(base) ? work_.allocation_of[base] : -1;
  }

  // Only the values on the way to an input's final one may live in the caller's memory.
  void mark_chain(int allocation) {
    may_overwrite_input_.insert(allocation);
    NodeId id = work_.allocations[allocation].node;
    if (work_.allocation_of[id] != allocation) return;
    for (; work_.graph[id].kind == NodeKind::Scatter; id = work_.graph[id].operands[0]) {
      may_overwrite_input_.insert(work_.allocation_of[id]);
    }
  }

  bool may_share(int allocation, int old) {
    const Buffer& theirs = work_.allocations[root(old)].buffer;
    if (work_.allocations[allocation].buffer.strides != theirs.strides) return false;
    return theirs.role == Role::Workspace ||
           (theirs.role == Role::Input && may_overwrite_input_.contains(allocation));
  }

  void share(int allocation, int old) {
    last_use_[old] = kForever;  // Another scatter of the same group must take a copy.
    if (work_.allocations[allocation].buffer.role == Role::Output) {
      shares_[root(old)] = allocation;
    } else {
      shares_[allocation] = root(old);
    }
  }

  int root(int allocation) const {
    while (shares_[allocation] != allocation) allocation = shares_[allocation];
    return allocation;
  }

  Group copy(int from, int to, std::string why) const {
    Group group(work_, {.node = work_.allocations[from].node, .allocation = to, .copies = from});
    group.boundary = std::move(why);
    return group;
  }

  const Work& work_;
  std::vector<int> shares_;
  std::vector<int> last_use_;  // By allocation: the position of a group.
  std::set<int> may_overwrite_input_;
};

}  // namespace

std::vector<int> update_in_place(const Work& work, std::vector<Group>& groups) {
  return Sharing(work, groups).run(groups);
}

}  // namespace ks
