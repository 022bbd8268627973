// A product with experts, on the CPU. Each tile of rows has an equal share of a launch's tasks.
#pragma once

#include "cpu/schedule/kernel.h"

#include "common/schedule/routes.h"

namespace ks {

// Who sorts the rows: one thread.
struct Crew {
  int rank = 0, size = 1;

  KS_INLINE explicit Crew(Tasks) {}
  static KS_INLINE void meet() {}
  static KS_INLINE int32 increment(int32* counter) { return (*counter)++; }
};

template <class Routes, class F>
KS_INLINE void for_each_tile(Tasks tasks, Index each, const Routes& routes, F f) {
  for (Index number = quotient(tasks.begin, each); number * each < tasks.end; ++number) {
    const ExpertTile tile = routes.tile(number);
    const Tasks own{most(tasks.begin - number * each, 0), tasks.end - number * each};
    if (tile.rows > 0) f(own, number, tile.expert, tile.first, tile.rows);
  }
}

// Whether any of the tasks are among the first `count`. It drops the others.
KS_INLINE bool keep_first(Tasks& tasks, Index count) {
  tasks.end = least(tasks.end, count);
  return tasks.begin < tasks.end;
}

}  // namespace ks
