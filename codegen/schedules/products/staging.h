#pragma once

#include <optional>
#include <vector>

#include "codegen/render/lane_facts.h"
#include "codegen/schedules/products/code_tile.h"

namespace ks {

// Stored bytes that move along with a tile's steps, and that a CUDA block therefore copies to
// shared memory for several steps at once. Blocks of any size and alignment are then read from
// global memory in whole sectors.
struct StagedRun {
  int buffer = 0;
  std::vector<int> slabs;  // That read it.
  Expr first;              // The step's first element.
  int step_bytes = 0;      // From one step's first to the next one's.
  int span_bytes = 0;      // That one step reads.

  // What so many steps need, in whole 16-byte chunks, wherever they start.
  int bytes_for(std::int64_t steps) const;
};

std::vector<StagedRun> staged_runs(const CodeTile& tile);

// How far a window moves from one unit to the next, if that is fixed.
std::optional<std::int64_t> stride_of(const Window& window);

}  // namespace ks
