#pragma once

// How a warp dequantises a matrix into the tensor cores' fragments: its tile, the strips that it
// copies, and whether codes become weights two at a time or as the format was written.

#include <optional>
#include <vector>

#include "codegen/schedules/products/boxes.h"
#include "codegen/schedules/products/code_pairs.h"
#include "codegen/schedules/products/writer.h"

namespace ks {

struct WarpDequantizer {
  // Nothing, unless the rows are of a half type and the dequantised matrix has strips.
  static std::optional<WarpDequantizer> plan(const Problem& problem, Guards& guards);

  // The functor `dequantize` of templates/cuda/schedule/mma_gemv.h.
  Pairing write(KernelWriter& writer, ProductWriter& product, const Boxes& boxes) const;
  int round_bytes() const;  // That a warp copies in each round.

  WarpTile tile;
  Kernel scope;                      // Only what a step reads is live in it.
  ValueId weight = kNoValue;         // In float32, unless
  std::optional<PairFormat> format;  // it is dequantised in pairs.
  std::vector<Strips> strips;
};

}  // namespace ks
