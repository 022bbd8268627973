#pragma once

#include <cstdint>

#include "runtime/device/device.h"

namespace ks {

using RangeFunction = void(const void* context, std::int64_t begin, std::int64_t end);

// The size of OpenMP's team for the calling thread. With no OpenMP runtime, what it would be.
int available_threads();

// Calls `function` on ranges that cover [0, grid.tasks) once, each beginning at a multiple of
// grid.tile. Uses grid.threads of a team of `team` threads, or all of them for 0.
//
// Each thread works through its own contiguous share a tile at a time, so that from call to call it
// meets the same data, and then takes tiles from the shares of those that are behind.
void parallel_for(const Grid& grid, int team, RangeFunction* function, const void* context);

}  // namespace ks
