#pragma once

// What a block of mma_gemv keeps in shared memory: a table, a span of the rows, a stretch of the
// slow strips, and its warps' rings. At the end its sums take their place.

#include "codegen/schedules/products/warp_dequantizer.h"

namespace ks {

std::int64_t warps_of(const WarpTile& tile, const Config& config);
// Of the results. Those of siblings count, since they share the launch.
std::int64_t tiles_of(const Problem& problem, const WarpTile& tile, const Config& config);
// The most that any of so many sharers of K has, at the problem's sizes.
std::int64_t rounds_of(const Problem& problem, const WarpTile& tile, std::int64_t sharers);

struct GemvBlock {
  GemvBlock(const Problem& problem, const WarpDequantizer& dequantizer, const Config& config);

  // Of 8 elements for each row and rank, where a thread stages so many such pieces at once.
  std::int64_t piece_bytes(int together) const;

  std::int64_t rows;
  std::int64_t rounds;
  std::int64_t span, stretch;  // In rounds. A stretch is whole spans.
  Boxes boxes;
  std::int64_t rows_place, stretch_place, ring_place, bytes;
};

}  // namespace ks
