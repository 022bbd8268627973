#pragma once

#include <string>
#include <vector>

#include "codegen/fusion/lowering.h"

namespace ks {

// Tasks that run as one kernel.
//
// A product may be *folded*, so that its epilogue sees two columns that are some distance apart, as
// RoPE or a gate in the same matrix needs. The domain then has half the columns, and each of the
// two is a right factor of its own.
class Group {
 public:
  Group(const Work& work, const Task& first);

  // Adds the only task of `other` to this kernel. Returns why it cannot, or else an empty string.
  std::string absorb(const Group& other);

  bool contracts() const { return lowering_.kernel().product || lowering_.kernel().attention; }
  NodeId left() const { return work_->left_of(tasks_[0]); }
  const std::vector<Task>& tasks() const { return tasks_; }  // Task k makes the kernel's store k.
  const Lowering& lowering() const { return lowering_; }

  std::string boundary;  // See Step::boundary.

 private:
  Group(const Work& work, Lowering empty, std::int64_t fold);

  std::string objection_to(const Group& other) const;
  std::string absorb_product(const Task& task);
  bool absorb_folded(const Group& other, const std::vector<int>& order);
  std::string add(const Task& task, const std::vector<int>& order);
  std::string add_at(const Task& task, const Index& index, bool once_per_reduction,
                     const std::vector<int>& order);
  Index half(int which) const;
  std::int64_t distance_read_by(const Group& other) const;
  std::vector<int> reading_order(const Group& other) const;

  const Work* work_;
  std::vector<Task> tasks_;
  std::vector<std::vector<int>> orders_;  // Of each task's axes, as the domain walks them.
  Lowering lowering_;
  std::int64_t fold_ = 0;  // The distance, or 0.
};

// Fuses the tasks, in time linear in their number. The groups are in an order in which they can
// run.
std::vector<Group> group_tasks(const Work& work);

}  // namespace ks
