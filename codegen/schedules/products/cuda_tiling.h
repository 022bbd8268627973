#pragma once

// What CUDA's gemms share. A block computes a tile of the results, from tiles of the factors that
// pass through shared memory. Their parameters:
//
//   width                    lanes in a packet of a dequantised factor
//   rows, columns, depth     of a block's tiles
//   warp_rows, warp_columns  of a warp's part
//   stages                   tiles of each factor that are on their way at once
//   splits                   blocks that share K, at the cost of a second launch

#include <array>
#include <string>

#include "codegen/schedules/products/shape.h"

namespace ks {

inline constexpr int kTileResultWidth = 4;

// What a block keeps on chip.
struct TileFormat {
  int chunk() const { return kWidestAccess / element_bytes; }
  bool is_on_tensor_cores() const { return element_bytes <= 2; }

  int element_bytes = 0;
  int sum_bytes = 4;
  int group = 0;                      // Elements of K after which sums are promoted, if they are.
  std::array<int, 2> group_values{};  // The floats that a group shares, in a row and in a column.
};

// The product's shape, with an axis of their own for lines that packets may lie across.
ProductShape tiled_shape(const Problem& problem);

// Whether cp.async can take the packets of this value. Others are computed, and wait in registers.
bool can_copy(const Problem& problem, Variant variant, const ValueDag& values, ValueId value,
              const Layout& layout);

// Of a computed factor: `width`, but no more than a line of its tile, or than gives every thread a
// packet. `side` is "rows" or "columns".
int packet_width(const TileFormat& format, const FactorLines& lines, std::string_view side,
                 const Config& config);

SearchSpace tile_space(const Problem& problem, const ProductShape& shape,
                       std::vector<std::int64_t> widths, std::vector<std::int64_t> k_sizes);
std::string objection_to_warps(const Config& config);
std::string objection_to_tiles(const Target& target, const TileFormat& format,
                               const Config& config);
// `costs` are the instructions for an element of the rows and of the columns: 0 if it is copied.
Config default_tiles(const Problem& problem, Variant variant, const ProductShape& shape,
                     const TileFormat& format, const SearchSpace& space,
                     std::array<double, 2> costs);

// All of the schedule but its header, for factors with these layouts.
Schedule tile_schedule(KernelWriter& writer, const ProductShape& shape, const TileFormat& format,
                       const Config& config, const Layout& rows, const Layout& columns);

}  // namespace ks
