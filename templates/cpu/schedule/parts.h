// A kernel that has several parts, on the CPU. Those that run side by side share a launch's tasks.
#pragma once

#include "cpu/schedule/kernel.h"

namespace ks {

// Calls f with those of the tasks that are among the next `count`.
template <class F>
KS_INLINE void take_tasks(Tasks& tasks, Index count, F f) {
  if (tasks.begin < count && tasks.end > 0) f(Tasks{most(tasks.begin, 0), least(tasks.end, count)});
  tasks = {tasks.begin - count, tasks.end - count};
}

// Between parts that a task runs in turn.
KS_INLINE void await_part() {}

}  // namespace ks
