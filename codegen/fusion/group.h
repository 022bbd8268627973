#pragma once

#include <string>
#include <vector>

#include "codegen/fusion/lowering.h"

namespace ks {

// Tasks that run as one kernel.
class Group {
 public:
  Group(const Work& work, const Task& first);

  // Adds the only task of `other` to this kernel. Returns why it cannot, or else an empty string.
  std::string absorb(const Group& other);

  const std::vector<Task>& tasks() const { return tasks_; }  // Task k makes the kernel's store k.
  const Lowering& lowering() const { return lowering_; }

  std::string boundary;  // See Step::boundary.

 private:
  std::string lower_into(Lowering& lowering, const Task& task, const std::vector<int>& order) const;
  std::vector<int> reading_order(const Group& other) const;

  const Work* work_;
  std::vector<Task> tasks_;
  std::vector<std::vector<int>> orders_;  // Of each task's axes, as the domain walks them.
  Lowering lowering_;
};

// Fuses the tasks, in time linear in their number. The groups are in an order in which they can
// run.
std::vector<Group> group_tasks(const Work& work);

}  // namespace ks
