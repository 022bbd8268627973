#include "codegen/schedules/products/cuda_tiling.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

#include "codegen/render/functor_writer.h"
#include "codegen/schedules/parameters.h"
#include "codegen/schedules/products/writer.h"

namespace ks {
namespace {

constexpr std::int64_t kMostSplitsOfK = 32;
constexpr std::int64_t kMostWarps = 8;
constexpr double kMostCheapCost = 4;

std::int64_t warps_of(const Config& config) {
  return config.at("rows") / config.at("warp_rows") * config.at("columns") /
         config.at("warp_columns");
}

// In a warp. Promotion needs a second set, and plain arithmetic more room for its operands.
std::int64_t most_sums(const TileFormat& format) {
  return (format.is_on_tensor_cores() && format.group == 0 ? 512 : 256) * kWarp / format.sum_bytes;
}

std::int64_t group_k(const TileFormat& format, const Config& config) {
  return std::min<std::int64_t>(format.group, config.at("depth"));
}

std::int64_t stage_bytes(const TileFormat& format, const Config& config) {
  const std::array lines = {config.at("rows"), config.at("columns")};
  std::int64_t bytes = (lines[0] + lines[1]) * config.at("depth") * format.element_bytes;
  if (format.group == 0) return bytes;
  const std::int64_t groups = config.at("depth") / group_k(format, config);
  for (const int side : {0, 1})
    bytes += format.group_values[side] * (groups * lines[side] + kWarp) * size_of(DType::Float32);
  return (bytes + 127) / 128 * 128;
}

std::int64_t tile_bytes(const TileFormat& format, const Config& config) {
  const std::int64_t results =
      warps_of(config) * 16 * (config.at("warp_columns") + 8) * format.sum_bytes;
  return std::max(stage_bytes(format, config) * config.at("stages"), results);
}

// The sizes that a default is chosen for.
struct TypicalSizes {
  TypicalSizes(const Problem& problem, Variant variant, const ProductShape& shape) {
    const auto size = [&](const Expr& count) {
      const std::int64_t least = variant == Variant::General ? 64 : 1;
      return std::max(
          {count.evaluate(problem.sizes), std::min(count.range().max, least), std::int64_t{1}});
    };
    batches = size(shape.batches());
    rows = size(shape.rows.count);
    columns = size(shape.columns.count);
    size_k = size(shape.size_k);
  }

  double blocks(std::int64_t tile_rows, std::int64_t tile_columns) const {
    const std::int64_t down = (rows - 1) / tile_rows + 1;
    const std::int64_t across = (columns - 1) / tile_columns + 1;
    return static_cast<double>(batches) * static_cast<double>(down) * static_cast<double>(across);
  }

  std::int64_t batches, rows, columns, size_k;
};

// The sums that a warp has room for, beside its computed packets and what their groups share.
std::int64_t sums_beside_loads(const TileFormat& format, std::array<double, 2> costs) {
  const int reads = (format.group_values[0] + format.group_values[1]) * (format.group < 32 ? 2 : 1);
  if (reads > (costs[1] > kMostCheapCost ? 2 : 4)) return 32 * 32;
  return std::min<std::int64_t>(most_sums(format), costs[0] == 0 ? 64 * 64 : 64 * 32);
}

// A larger tile loads less for each sum, but may leave multiprocessors idle in the last wave.
Config quickest_tile(const Target& target, const TypicalSizes& sizes, std::int64_t most_area,
                     std::array<double, 2> costs) {
  // What an element of a tile costs, in multiply-adds.
  const auto price = [&](int side) { return 48 + 8 * costs[side]; };
  const auto sides = [](std::int64_t count, std::int64_t least) {
    const std::int64_t most = std::clamp<std::int64_t>(round_up_to_power_of_two(count), least, 256);
    return powers_of_two(std::min<std::int64_t>(most, 64), most);
  };
  Config best;
  double least = std::numeric_limits<double>::infinity();
  for (const std::int64_t rows : sides(sizes.rows, 16)) {
    for (const std::int64_t columns : sides(sizes.columns, rows == 16 ? 64 : 32)) {
      const double waves = std::ceil(sizes.blocks(rows, columns) / target.processors);
      const auto height = static_cast<double>(rows);
      const auto width = static_cast<double>(columns);
      const double cost = waves * (height * width + price(0) * height + price(1) * width);
      if (rows * columns > most_area || cost >= least) continue;
      least = cost;
      best = {{"rows", rows}, {"columns", columns}};
    }
  }
  return best;
}

// The largest parts that leave a warp for each of a multiprocessor's four schedulers.
void choose_warps(std::int64_t most_area, Config& config) {
  std::int64_t& rows = config["warp_rows"] = std::min<std::int64_t>(config.at("rows"), 64);
  std::int64_t& columns = config["warp_columns"] = std::min<std::int64_t>(config.at("columns"), 64);
  while (rows * columns > 16 * 32 && (rows * columns > most_area || warps_of(config) < 4))
    (columns > 32 ? columns : rows) /= 2;
}

// Deep tiles need fewer barriers. But a pipeline needs three stages, and a multiprocessor two warps
// for each scheduler, or four for plain arithmetic.
void choose_pipeline(const Target& target, const TileFormat& format,
                     std::span<const std::int64_t> k_sizes, std::int64_t most_stages,
                     Config& config) {
  const std::int64_t blocks = (format.is_on_tensor_cores() ? 8 : 16) / warps_of(config);
  for (const std::int64_t size_k : std::views::reverse(k_sizes)) {
    config["depth"] = size_k;
    std::int64_t& stages = config["stages"] =
        std::min<std::int64_t>(most_stages, size_k == k_sizes.back() ? 4 : 5);
    const auto fits = [&] { return target.blocks_that_fit(tile_bytes(format, config)) >= blocks; };
    while (stages > 2 && !fits()) --stages;
    if (fits() && stages >= std::min<std::int64_t>(most_stages, 3)) return;
  }
}

const std::vector<std::int64_t>& values_of(const SearchSpace& space, std::string_view name) {
  return std::ranges::find(space, name, &Parameter::name)->values;
}

}  // namespace

ProductShape tiled_shape(const Problem& problem) {
  ProductShape shape(problem);
  shape.straighten(shape.columns);
  if (!shape.rows.along_k) shape.straighten(shape.rows);
  return shape;
}

bool can_copy(const Problem& problem, Variant variant, const ValueDag& values, ValueId value,
              const Layout& layout) {
  if (problem.target.sm < 80 || values[value].kind != ValueKind::Load) return false;
  const Kernel scope{.shape = problem.kernel.shape,
                     .buffers = problem.kernel.buffers,
                     .values = values,
                     .stores = {{.value = value}}};
  KernelWriter writer(problem, variant);
  const LaneFacts facts(scope, layout);
  return FunctorWriter(writer, facts, false).address_of(value, kWidestAccess).has_value();
}

int packet_width(const TileFormat& format, const FactorLines& lines, std::string_view side,
                 const Config& config) {
  const std::int64_t tile = config.find(side)->second;
  const std::int64_t size_k = config.at("depth");
  const std::int64_t width = std::min({config.at("width"), lines.along_k ? size_k : tile,
                                       tile * size_k / (warps_of(config) * kWarp)});
  return std::max(static_cast<int>(width), format.chunk());
}

SearchSpace tile_space(const Problem& problem, const ProductShape& shape,
                       std::vector<std::int64_t> widths, std::vector<std::int64_t> k_sizes) {
  return {{"width", std::move(widths)},
          {"rows", powers_of_two(16, 256)},
          {"columns", powers_of_two(32, 256)},
          {"depth", std::move(k_sizes)},
          {"warp_rows", powers_of_two(16, 64)},
          {"warp_columns", powers_of_two(32, 64)},
          {"stages", problem.target.sm >= 80 ? std::vector<std::int64_t>{2, 3, 4, 5}
                                             : std::vector<std::int64_t>{2}},
          {"splits", powers_of_two(1, std::min(kMostSplitsOfK, shape.size_k.range().max / 64))}};
}

std::string objection_to_warps(const Config& config) {
  if (config.at("warp_rows") > config.at("rows") ||
      config.at("warp_columns") > config.at("columns")) {
    return "a warp's part is larger than the tile";
  }
  return warps_of(config) < 2 || warps_of(config) > kMostWarps ? "a block needs 2 to 8 warps" : "";
}

std::string objection_to_tiles(const Target& target, const TileFormat& format,
                               const Config& config) {
  if (std::string objection = objection_to_warps(config); !objection.empty()) return objection;
  if (config.at("warp_rows") * config.at("warp_columns") > most_sums(format))
    return "a warp's part needs more registers than it has";
  return target.blocks_that_fit(tile_bytes(format, config)) > 0
             ? ""
             : "the stages do not fit in shared memory";
}

Config default_tiles(const Problem& problem, Variant variant, const ProductShape& shape,
                     const TileFormat& format, const SearchSpace& space,
                     std::array<double, 2> costs) {
  const Target& target = problem.target;
  const TypicalSizes sizes(problem, variant, shape);
  const std::int64_t sums = sums_beside_loads(format, costs);
  // Only copies gain by being far ahead.
  const auto copied = std::ranges::count(costs, 0);
  const std::int64_t stages = copied == 0 ? 2 : copied == 2 && format.is_on_tensor_cores() ? 5 : 3;

  // Tiles of under 64 bytes waste sectors, and no tile need be deeper than the product.
  std::vector<std::int64_t> k_sizes = values_of(space, "depth");
  std::erase_if(k_sizes, [&](std::int64_t size_k) { return size_k < 4 * format.chunk(); });
  while (k_sizes.size() > 1 && (k_sizes.back() >= 2 * sizes.size_k || variant == Variant::General))
    k_sizes.pop_back();

  Config config;
  for (std::int64_t area = sums * kMostWarps;
       config.empty() || !objection_to_tiles(target, format, config).empty(); area /= 2) {
    config = quickest_tile(target, sizes, area, costs);
    // Eight warps share a computed tile, so that each holds little of it.
    const std::int64_t eighth = config.at("rows") * config.at("columns") / kMostWarps;
    choose_warps(copied == 2 ? sums : std::min(sums, std::max<std::int64_t>(eighth, 64 * 32)),
                 config);
    // Beside the most sums, a long dequantiser has registers for only a short packet.
    const bool is_crowded =
        costs[1] > kMostCheapCost && config.at("warp_rows") * config.at("warp_columns") == 64 * 64;
    choose_pipeline(target, format, std::span(k_sizes).first(is_crowded ? 1 : k_sizes.size()),
                    stages, config);
  }
  config["width"] = values_of(space, "width").back();

  const auto idle = static_cast<std::int64_t>(
      target.processors / sizes.blocks(config.at("rows"), config.at("columns")));
  const std::int64_t splits =
      std::min({idle * kMostWarps / std::max<std::int64_t>(warps_of(config), 4), sizes.size_k / 256,
                values_of(space, "splits").back()});
  // Unless half the multiprocessors are idle, the busiest has as much to do after a split.
  const bool is_split = variant != Variant::General && idle >= 2;
  config["splits"] = is_split ? powers_of_two(1, splits).back() : 1;
  return config;
}

Schedule tile_schedule(KernelWriter& writer, const ProductShape& shape, const TileFormat& format,
                       const Config& config, const Layout& rows, const Layout& columns) {
  const auto block = static_cast<int>(warps_of(config) * kWarp);
  const auto is_ragged = [&](const Expr& size, const char* side) {
    return mod(size, config.at(side)) != 0;
  };
  const std::int64_t splits = config.at("splits");
  Schedule schedule{.width = kTileResultWidth,
                    .constants = {{"kTail", mod(shape.columns.count, kTileResultWidth) != 0},
                                  {"kBlock", block},
                                  {"kRows", config.at("rows")},
                                  {"kColumns", config.at("columns")},
                                  {"kSizeK", config.at("depth")},
                                  {"kRaggedRows", is_ragged(shape.rows.count, "rows")},
                                  {"kRaggedColumns", is_ragged(shape.columns.count, "columns")},
                                  {"kRaggedK", is_ragged(shape.size_k, "depth")},
                                  {"kWarpRows", config.at("warp_rows")},
                                  {"kWarpColumns", config.at("warp_columns")},
                                  {"kStages", config.at("stages")},
                                  {"kStageBytes", stage_bytes(format, config)},
                                  {"kGroup", group_k(format, config)},
                                  {"kSplits", splits},
                                  {"kRowsAlongK", shape.rows.along_k},
                                  {"kRowWidth", rows.width},
                                  {"kRowTail", rows.has_tail()},
                                  {"kColumnsAlongK", shape.columns.along_k},
                                  {"kColumnWidth", columns.width},
                                  {"kColumnTail", columns.has_tail()}}};
  std::vector<Launch> launches{{shape.batches() * ceil_div(shape.rows.count, config.at("rows")) *
                                    ceil_div(shape.columns.count, config.at("columns")) * splits,
                                block}};
  launches[0].shared_bytes = tile_bytes(format, config);
  if (splits > 1) {
    const Expr packets =
        shape.batches() * shape.rows.count * ceil_div(shape.columns.count, kTileResultWidth);
    writer.note_magnitude(packets * kTileResultWidth * splits);
    schedule.scratch_bytes = packets * kTileResultWidth * splits * format.sum_bytes;
    launches.push_back({ceil_div(packets, block), block});
  }
  set_phases(schedule, std::move(launches));
  return schedule;
}

}  // namespace ks
