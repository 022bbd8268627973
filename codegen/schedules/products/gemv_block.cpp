#include "codegen/schedules/products/gemv_block.h"

#include <algorithm>

namespace ks {
namespace {

constexpr std::int64_t kMostRowBytes = 48 << 10;  // In a span, unless one round needs more.
constexpr std::int64_t kLongestSpan = 8192;       // Elements of K.

std::int64_t table_bytes(const WarpDequantizer& dequantizer) {
  return dequantizer.format ? dequantizer.format->table_bytes() : 0;
}

// These two are for a round. The first has room for the gaps between pieces.
std::int64_t row_bytes(const WarpTile& tile, const Config& config) {
  return tile.step / 8 * (config.at("rows") + 1) * kRanks * kWidestAccess;
}

std::int64_t slow_bytes(const WarpDequantizer& dequantizer, const Config& config) {
  std::int64_t bytes = 0;
  for (const Strips& strips : dequantizer.strips) bytes += strips.growth * strips.element_bytes;
  return bytes * (dequantizer.tile.round() / dequantizer.tile.unit) * config.at("columns");
}

// A second block hides the first one's waits, if there is one for it.
std::int64_t share_of_memory(const Problem& problem, const WarpTile& tile, const Config& config) {
  const std::int64_t blocks = tiles_of(problem, tile, config) * config.at("splits");
  return problem.target.shared_bytes / (blocks > problem.target.processors ? 2 : 1);
}

std::int64_t longest_stretch(const Problem& problem, const WarpDequantizer& dequantizer,
                             const Config& config) {
  return std::min(rounds_of(problem, dequantizer.tile, config.at("splits")),
                  share_of_memory(problem, dequantizer.tile, config) / 8 /
                      std::max<std::int64_t>(slow_bytes(dequantizer, config), 1));
}

// The length of the fewest equal pieces of `total` that are whole units, and if may be no longer
// than `longest`.
std::int64_t even_length(std::int64_t total, std::int64_t unit, std::int64_t longest) {
  const std::int64_t units = (total + unit - 1) / unit;
  const std::int64_t most = longest >= total ? units : std::max<std::int64_t>(longest / unit, 1);
  const std::int64_t pieces = (units + most - 1) / most;
  return (units + pieces - 1) / pieces * unit;
}

std::int64_t span_of(const Problem& problem, const WarpDequantizer& dequantizer,
                     const Config& config) {
  constexpr std::int64_t kPadding = 12 << 10;
  const WarpTile& tile = dequantizer.tile;
  const std::int64_t room =
      share_of_memory(problem, tile, config) - kPadding - table_bytes(dequantizer) -
      longest_stretch(problem, dequantizer, config) * slow_bytes(dequantizer, config) -
      warps_of(tile, config) * config.at("stages") * dequantizer.round_bytes();
  return even_length(rounds_of(problem, tile, config.at("splits")), config.at("slices"),
                     std::min(std::min(room, kMostRowBytes) / row_bytes(tile, config),
                              kLongestSpan / tile.round()));
}

}  // namespace

std::int64_t warps_of(const WarpTile& tile, const Config& config) {
  return config.at("columns") / tile.warp_columns() * config.at("slices");
}

std::int64_t tiles_of(const Problem& problem, const WarpTile& tile, const Config& config) {
  Expr across = ceil_div(tile.columns, config.at("columns"));
  for (const Kernel& sibling : problem.kernel.siblings) {
    const ProductShape shape({sibling, problem.target, problem.sizes});
    across = across + ceil_div(shape.columns.count, config.at("columns"));
  }
  return (tile.shape.batches() * ceil_div(tile.shape.rows.count, config.at("rows")) * across)
      .evaluate(problem.sizes);
}

std::int64_t rounds_of(const Problem& problem, const WarpTile& tile, std::int64_t sharers) {
  return ceil_div(tile.shape.size_k, tile.round() * sharers).evaluate(problem.sizes);
}

GemvBlock::GemvBlock(const Problem& problem, const WarpDequantizer& dequantizer,
                     const Config& config)
    : rows(config.at("rows")),
      rounds(rounds_of(problem, dequantizer.tile, config.at("splits"))),
      span(span_of(problem, dequantizer, config)),
      stretch(even_length(rounds, span, longest_stretch(problem, dequantizer, config))),
      boxes(dequantizer.tile, dequantizer.strips, problem.sizes,
            static_cast<int>(config.at("columns") / dequantizer.tile.warp_columns()),
            static_cast<int>(dequantizer.tile.shape.size_k.is_constant() ? std::min(stretch, rounds)
                                                                         : stretch)),
      rows_place(table_bytes(dequantizer)),
      stretch_place(rows_place + span * row_bytes(dequantizer.tile, config)),
      ring_place(stretch_place + boxes.stretch_bytes()),
      bytes(std::max(ring_place + warps_of(dequantizer.tile, config) * config.at("stages") *
                                      boxes.stage_bytes(),
                     4 * config.at("slices") * rows * (config.at("columns") + 4))) {}

// A gap keeps a thread's next pieces out of the same banks.
std::int64_t GemvBlock::piece_bytes(int together) const {
  const std::int64_t gap = together == 1 && rows == 1 ? 0 : kRanks / together;
  return (rows * kRanks + gap) * kWidestAccess;
}

}  // namespace ks
