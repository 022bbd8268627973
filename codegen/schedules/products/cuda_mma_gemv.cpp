// Up to 64 rows of a half type times a dequantised matrix, on the tensor cores. Its own parameters:
//
//   rows, columns  of a block's tile
//   slices         warps that share its K, by taking rounds in turn
//   splits         blocks that share K. The last to finish adds their sums
//   stages         rounds that a warp has on their way at once

#include <algorithm>

#include "codegen/schedules/parameters.h"
#include "codegen/schedules/products/gemv_block.h"
#include "codegen/schedules/products/quantized_writer.h"
#include "codegen/schedules/products/schedules.h"

namespace ks {
namespace {

constexpr std::int64_t kMostRows = 64;
constexpr std::int64_t kMostColumns = 256;
constexpr std::int64_t kLeastWarps = 4;
constexpr std::int64_t kMostWarps = 8;
constexpr std::int64_t kArrivalBytes = 32;
const std::vector<std::int64_t> kSplits = {1, 2, 3, 4, 5, 6, 8, 12, 16};

std::optional<WarpDequantizer> dequantizer_for(const Problem& problem) {
  Guards guards(problem.sizes, true);
  return WarpDequantizer::plan(problem, guards);
}

SearchSpace space_for(const Problem& problem, const WarpTile& tile) {
  // A count that varies gets a tile for all of its class.
  const Expr& count = tile.shape.rows.count;
  const std::int64_t now = count.evaluate(problem.sizes);
  const std::int64_t rows = round_up_to_power_of_two(
      std::clamp<std::int64_t>(count.range().max, 1, now <= 2 ? 2 : std::max(now, kMostVectors)));
  const std::int64_t columns = std::min(tile.columns.evaluate(problem.sizes), kMostColumns);
  const std::int64_t rounds = rounds_of(problem, tile, 1);
  std::vector<std::int64_t> splits = kSplits;
  std::erase_if(splits, [&](std::int64_t each) { return each > rounds; });
  return {{"rows", powers_of_two(std::min<std::int64_t>(rows, 16), rows)},
          {"columns", powers_of_two(tile.warp_columns(), columns)},
          {"slices", powers_of_two(1, kMostWarps)},
          {"splits", splits},
          {"stages", {2, 3, 4}}};
}

bool fits(const Problem& problem, const WarpDequantizer& dequantizer, const Config& config) {
  return problem.target.blocks_that_fit(GemvBlock(problem, dequantizer, config).bytes) > 0;
}

// The count of splits after which the busiest multiprocessor has the least to do.
std::int64_t best_splits(const Problem& problem, const WarpTile& tile, const Config& config,
                         const std::vector<std::int64_t>& choices) {
  // In the time that a thread takes for a weight. Blocks meet by three trips to the L2 cache.
  constexpr std::int64_t kStartAndEnd = 128, kMeeting = 384;
  const std::int64_t tiles = tiles_of(problem, tile, config);
  return std::ranges::min(choices, {}, [&](std::int64_t splits) {
    const std::int64_t turns = rounds_of(problem, tile, splits * config.at("slices"));
    const std::int64_t blocks = (tiles * splits - 1) / problem.target.processors + 1;
    const std::int64_t time = blocks * warps_of(tile, config) / kLeastWarps *
                              (turns * tile.step * tile.own_columns + kStartAndEnd);
    // A split also moves more bytes, of sums and of scales whose sectors blocks share.
    return splits > 1 ? time + time / 8 + kMeeting : time;
  });
}

// Nothing, if none fits, as with long steps on a card that has little shared memory.
std::optional<Config> default_for(const Problem& problem, const WarpDequantizer& dequantizer) {
  constexpr int kBytesOnTheirWay = 8 << 10;  // For each warp.
  const WarpTile& tile = dequantizer.tile;
  const SearchSpace space = space_for(problem, tile);
  // With 8 columns for each row, a block reads half as many bytes of the rows as of 4-bit weights.
  const std::int64_t rows = space[0].values.back();
  const std::int64_t across = std::clamp<std::int64_t>(
      std::min(8 * rows, space[1].values.back()) / tile.warp_columns(), 1, kMostWarps);
  // Each warp has sums of its own to pass on, which only the fewest rows make light of.
  const bool has_many = rows < 4 && rounds_of(problem, tile, 1) * across >= 2 * kMostWarps;
  Config config{
      {"rows", rows},
      {"columns", across * tile.warp_columns()},
      {"slices", std::max<std::int64_t>((has_many ? kMostWarps : kLeastWarps) / across, 1)},
      {"stages", std::clamp(kBytesOnTheirWay / dequantizer.round_bytes(), 2, 4)}};
  while (true) {
    config["splits"] = best_splits(problem, tile, config, space[3].values);
    if (fits(problem, dequantizer, config)) return config;
    if (config["stages"] > 2) {
      --config["stages"];
    } else if (warps_of(tile, config) > kLeastWarps) {
      config[config["slices"] > 1 ? "slices" : "columns"] /= 2;
    } else if (config["slices"] > 1 && config["columns"] < space[1].values.back()) {
      config["slices"] /= 2;
      config["columns"] *= 2;
    } else if (config["rows"] > space[0].values.front()) {
      config["rows"] /= 2;
    } else {
      return std::nullopt;
    }
  }
}

bool applies(const Problem& problem, Variant variant) {
  if (variant == Variant::General || problem.target.sm < 80 ||
      gemv_shape(problem).rows.count.evaluate(problem.sizes) > kMostRows) {
    return false;
  }
  const std::optional<WarpDequantizer> dequantizer = dequantizer_for(problem);
  if (!dequantizer) return false;
  const std::int64_t rows = dequantizer->tile.shape.rows.count.evaluate(problem.sizes);
  return rows <= kMostRows && default_for(problem, *dequantizer);
}

SearchSpace space_of(const Problem& problem) {
  return space_for(problem, dequantizer_for(problem).value().tile);
}

Config default_of(const Problem& problem, Variant) {
  return default_for(problem, dequantizer_for(problem).value()).value();
}

std::string objection(const Problem& problem, const Config& config) {
  const WarpDequantizer dequantizer = dequantizer_for(problem).value();
  const std::int64_t warps = warps_of(dequantizer.tile, config);
  if (warps < kLeastWarps || warps > kMostWarps) return "a block needs 4 or 8 warps";
  return fits(problem, dequantizer, config) ? "" : "the stages do not fit in shared memory";
}

Schedule write(KernelWriter& writer, const Config& config, Code& body) {
  const Problem& problem = writer.problem();
  const WarpDequantizer dequantizer = WarpDequantizer::plan(problem, writer.guards()).value();
  const WarpTile& tile = dequantizer.tile;
  const ProductShape& shape = tile.shape;
  const GemvBlock block(problem, dequantizer, config);
  const std::int64_t columns = config.at("columns");
  const std::int64_t splits = config.at("splits");
  writer.guards().at_most(columns - tile.columns, 0);

  ProductWriter product(writer, dequantizer.scope.values, body);
  const Pairing pairing = dequantizer.write(writer, product, block.boxes);
  product.define("copy_round", "auto at, const auto& copy", block.boxes.copies(writer, false));
  product.define("copy_stretch", "auto at, int units, const auto& copy",
                 block.boxes.copies(writer, true));
  if (dequantizer.format && dequantizer.format->has_table()) {
    product.function("level", dequantizer.format->level, {{dequantizer.format->code, "code"}},
                     shape.along(shape.columns, 1), "const auto& code");
  } else {
    product.none();
  }
  const int row_width = std::max(2 * pairing.distance, 8);
  const DType half = problem.kernel.product.value().narrowest;
  product.packets("rows", product.cast(product.factor(shape.rows.factor), half),
                  shape.along(shape.rows, row_width), shape.rows.factor.checks);
  write_plain_factors(product, shape);
  const bool is_whole = tile.column_unit >= tile.own_columns &&
                        writer.guards().divides(tile.own_columns, shape.columns.count);
  const int width = is_whole ? tile.own_columns : 1;
  product.results(shape.results(shape.rows, shape.columns, width));
  product.call("mma_gemv", shape.extents());

  const auto threads = static_cast<int>(warps_of(tile, config) * kWarp);
  Schedule schedule{
      .header = "mma_gemv.h",
      .width = width,
      .constants = {{"kBlock", threads},
                    {"kRows", block.rows},
                    {"kColumns", columns},
                    {"kWarpColumns", tile.warp_columns()},
                    {"kSlices", config.at("slices")},
                    {"kSplits", splits},
                    {"kEvenSplits", mod(ceil_div(shape.size_k, tile.round()), splits) == 0},
                    {"kRaggedRows", mod(shape.rows.count, block.rows) != 0},
                    {"kStages", config.at("stages")},
                    {"kStep", tile.step},
                    {"kUnit", tile.unit},
                    {"kColumnUnit", tile.column_unit},
                    {"kSpan", block.span},
                    {"kStretch", block.stretch},
                    {"kOneStretch", shape.size_k.is_constant() && block.stretch >= block.rounds},
                    {"kOneSpan", shape.size_k.is_constant() && block.span >= block.rounds},
                    {"kPairDistance", pairing.distance},
                    {"kSwapped", pairing.swapped},
                    {"kRowWidth", row_width},
                    {"kPieceBytes", block.piece_bytes(row_width / 8)},
                    {"kRowsPlace", block.rows_place},
                    {"kStretchPlace", block.stretch_place},
                    {"kRingPlace", block.ring_place},
                    {"kStageBytes", block.boxes.stage_bytes()}},
      .resident_blocks = 1};
  std::ranges::copy(dequantizer.format.value_or(PairFormat{.zero_point = 0}).constants(),
                    std::back_inserter(schedule.constants));
  const Expr tiles = shape.batches() * ceil_div(shape.rows.count, block.rows) *
                     ceil_div(shape.columns.count, columns);
  if (splits > 1) {
    schedule.scratch_bytes = tiles * (kArrivalBytes + 4 * splits * block.rows * columns);
    writer.note_magnitude(schedule.scratch_bytes);
  }
  set_phases(schedule,
             {{.tasks = tiles * splits, .threads = threads, .shared_bytes = block.bytes}});
  return schedule;
}

}  // namespace

bool is_quicker_on_tensor_cores(const Problem& problem) {
  if (gemv_shape(problem).rows.count.evaluate(problem.sizes) > 2) return true;
  const std::optional<WarpDequantizer> dequantizer = dequantizer_for(problem);
  return dequantizer && dequantizer->format;
}

const ScheduleRules kCudaMmaGemvRules = {space_of, default_of, objection, write, applies};

}  // namespace ks
