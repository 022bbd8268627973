#pragma once

#include <cstdint>
#include <span>

#include "runtime/device/device.h"

namespace ks {

using RangeFunction = void(const void* context, std::int64_t begin, std::int64_t end);

// `function` is called on ranges that cover [0, tasks) once, each beginning at a multiple of
// `tile`.
struct ParallelLoop {
  ParallelLoop(const Grid& grid, RangeFunction* body, const void* its_context,
               bool must_wait = true)
      : function(body),
        context(its_context),
        tasks(grid.is_empty() ? 0 : grid.tasks.count()),
        tile(grid.tile),
        threads(grid.threads.count()),
        waits(must_wait) {}

  RangeFunction* function;
  const void* context;
  std::int64_t tasks;
  std::int64_t tile;
  int threads;  // The most to use, where 0 means all.
  bool waits;   // As Command::waits.
};

// The size of OpenMP's team for the calling thread. With no OpenMP runtime, what it would be.
int available_threads();

// Runs the loops in one parallel region of `team` threads, or in none if no loop has a use for two.
// Starts no loop after it has seen that `*stop` is not zero.
//
// Each thread works through its own contiguous share of a loop a tile at a time, so that from call
// to call it meets the same data, and then takes tiles from the shares of those that are behind.
// The caller runs the loops that take one thread.
void parallel_for(std::span<const ParallelLoop> loops, int team,
                  const std::int32_t* stop = nullptr);

inline void parallel_for(const Grid& grid, int team, RangeFunction* function, const void* context) {
  const ParallelLoop loop(grid, function, context);
  parallel_for({&loop, 1}, team);
}

}  // namespace ks
