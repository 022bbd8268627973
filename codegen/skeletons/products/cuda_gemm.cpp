// The gemm skeleton on CUDA. A block computes a tile of the results, from tiles of the factors that
// pass through shared memory. Its own parameters:
//
//   width                    lanes in a packet of a decoded factor
//   rows, columns, depth     of a block's tiles
//   warp_rows, warp_columns  of a warp's part
//   stages                   tiles of each factor that are on their way at once
//   splits                   blocks that share the depth, at the cost of a second launch

#include <algorithm>

#include "codegen/skeletons/parameters.h"
#include "codegen/skeletons/products/schedules.h"
#include "codegen/skeletons/products/writer.h"

namespace ks {
namespace {

constexpr int kChunkBytes = 16;
constexpr int kResultWidth = 4;
constexpr std::int64_t kMostSplits = 32;

// In shared memory. A half type goes to the tensor cores.
DType element_of(const Problem& problem) {
  const DType dtype = problem.kernel.product.value().narrowest;
  const bool has_mma =
      dtype == DType::Float16 || (dtype == DType::BFloat16 && problem.target.sm >= 80);
  return has_mma ? dtype : accumulator_of(problem.kernel);
}

struct Gemm {
  explicit Gemm(const Problem& problem) : shape(problem), element(element_of(problem)) {
    shape.straighten(shape.columns);
    if (!shape.rows.along_depth) shape.straighten(shape.rows);
  }

  int chunk() const { return kChunkBytes / size_of(element); }
  bool is_packed(const FactorLines& lines) const { return lines.bytes < size_of(element); }

  ProductShape shape;
  DType element;
};

std::int64_t threads_of(const Config& config) {
  return config.at("rows") / config.at("warp_rows") * config.at("columns") /
         config.at("warp_columns") * kWarp;
}

std::int64_t shared_bytes(const Problem& problem, const Config& config) {
  const std::int64_t stage = (config.at("rows") + config.at("columns")) * config.at("depth") *
                             size_of(element_of(problem));
  const std::int64_t results = threads_of(config) / kWarp * 16 * (config.at("warp_columns") + 8) *
                               size_of(accumulator_of(problem.kernel));
  return std::max(stage * config.at("stages"), results);
}

// No wider than a line of its tile, or than gives every thread a packet.
int width_of(const Gemm& gemm, const FactorLines& lines, std::int64_t tile, const Config& config) {
  if (!gemm.is_packed(lines)) return gemm.chunk();
  const std::int64_t depth = config.at("depth");
  return static_cast<int>(
      std::max<std::int64_t>(std::min({config.at("width"), lines.along_depth ? depth : tile,
                                       tile * depth / threads_of(config)}),
                             gemm.chunk()));
}

SearchSpace space_of(const Problem& problem) {
  const Gemm gemm(problem);
  const std::int64_t chunk = gemm.chunk();
  const bool packed = gemm.is_packed(gemm.shape.rows) || gemm.is_packed(gemm.shape.columns);
  return {{"width", powers_of_two(chunk, packed ? 4 * chunk : chunk)},
          {"rows", powers_of_two(16, 256)},
          {"columns", powers_of_two(32, 256)},
          {"depth", powers_of_two(2 * chunk, 8 * chunk)},
          {"warp_rows", powers_of_two(16, 64)},
          {"warp_columns", powers_of_two(32, 64)},
          {"stages", problem.target.sm >= 80 ? std::vector<std::int64_t>{2, 3, 4, 5}
                                             : std::vector<std::int64_t>{2}},
          {"splits", powers_of_two(1, std::min(kMostSplits, gemm.shape.depth.range().max / 64))}};
}

std::string objection(const Problem& problem, const Config& config) {
  if (config.at("warp_rows") > config.at("rows") ||
      config.at("warp_columns") > config.at("columns")) {
    return "a warp's part is larger than the tile";
  }
  if (threads_of(config) < 2 * kWarp || threads_of(config) > 8 * kWarp)
    return "a block needs 2 to 8 warps";
  const std::int64_t sums = config.at("warp_rows") * config.at("warp_columns") / kWarp;
  if (sums * size_of(accumulator_of(problem.kernel)) >
      (is_storage(element_of(problem)) ? 512 : 256)) {
    return "a warp's part needs more registers than it has";
  }
  return problem.target.blocks_that_fit(shared_bytes(problem, config)) > 0
             ? ""
             : "the stages do not fit in shared memory";
}

Config default_of(const Problem& problem, Variant variant) {
  const Gemm gemm(problem);
  const ProductShape& shape = gemm.shape;
  const auto size = [&](const Expr& count) {
    return variant == Variant::General
               ? std::max<std::int64_t>(count.evaluate(problem.sizes),
                                        std::min<std::int64_t>(count.range().max, 64))
               : count.evaluate(problem.sizes);
  };
  const std::int64_t largest = size_of(shape.accumulator) == 8 ? 64 : 128;
  std::int64_t rows =
      std::clamp<std::int64_t>(round_up_to_power_of_two(size(shape.rows.count)), 16, largest);
  std::int64_t columns = std::clamp<std::int64_t>(
      round_up_to_power_of_two(size(shape.columns.count)), rows == 16 ? 64 : 32, largest);
  const auto blocks = [&] {
    return size(shape.batches()) * ((size(shape.rows.count) + rows - 1) / rows) *
           ((size(shape.columns.count) + columns - 1) / columns);
  };
  if (columns > 64 && blocks() < problem.target.processors) columns = 64;
  if (rows > 64 && blocks() < problem.target.processors) rows = 64;

  const SearchSpace space = space_of(problem);
  const std::int64_t wanted = problem.target.processors / std::max<std::int64_t>(blocks(), 1);
  const std::int64_t area = rows * columns;
  Config config{{"width", space.front().values.back()},
                {"rows", rows},
                {"columns", columns},
                {"depth", (rows + columns <= 128 ? 8 : 4) * gemm.chunk()},
                {"warp_rows", std::clamp<std::int64_t>(area / (4 * kWarp), 16,
                                                       std::min<std::int64_t>(rows, 64))},
                {"warp_columns", 32},
                {"stages", problem.target.sm >= 80 ? 3 : 2},
                {"splits", variant == Variant::General
                               ? 1
                               : powers_of_two(1, std::min({2 * wanted, size(shape.depth) / 256,
                                                            space.back().values.back()}))
                                     .back()}};
  if (size_of(shape.accumulator) == 8)
    config["warp_rows"] = std::min<std::int64_t>(config["warp_rows"], 32);
  return config;
}

Schedule write(KernelWriter& writer, const Config& config, Code& body) {
  const Gemm gemm(writer.problem());
  const ProductShape& shape = gemm.shape;
  ProductWriter product(writer, writer.kernel().values, body);
  const auto write_factor = [&](std::string_view name, const FactorLines& lines) {
    Layout layout =
        shape.as_stored(lines, width_of(gemm, lines, config.at(std::string(name)), config));
    const ValueId value = product.cast(product.factor(lines.factor), gemm.element);
    if (writer.problem().target.sm >= 80 && layout.width == gemm.chunk()) {
      product.packets_or_addresses(name, value, layout, lines.factor.checks);
    } else {
      product.packets(name, value, layout, lines.factor.checks);
    }
    return layout;
  };
  const Layout rows = write_factor("rows", shape.rows);
  const Layout columns = write_factor("columns", shape.columns);
  product.results(shape.results(shape.rows, shape.columns, kResultWidth));
  product.call("gemm", shape.extents());

  const auto block = static_cast<int>(threads_of(config));
  const std::int64_t splits = config.at("splits");
  Schedule schedule{.header = "gemm.h",
                    .width = kResultWidth,
                    .constants = {{"kTail", mod(shape.columns.count, kResultWidth) != 0},
                                  {"kBlock", block},
                                  {"kRows", config.at("rows")},
                                  {"kColumns", config.at("columns")},
                                  {"kDepth", config.at("depth")},
                                  {"kRaggedDepth", mod(shape.depth, config.at("depth")) != 0},
                                  {"kWarpRows", config.at("warp_rows")},
                                  {"kWarpColumns", config.at("warp_columns")},
                                  {"kStages", config.at("stages")},
                                  {"kSplits", splits},
                                  {"kRowsAlongDepth", shape.rows.along_depth},
                                  {"kRowWidth", rows.width},
                                  {"kRowTail", rows.has_tail()},
                                  {"kColumnsAlongDepth", shape.columns.along_depth},
                                  {"kColumnWidth", columns.width},
                                  {"kColumnTail", columns.has_tail()}}};
  std::vector<Launch> launches{{shape.batches() * ceil_div(shape.rows.count, config.at("rows")) *
                                    ceil_div(shape.columns.count, config.at("columns")) * splits,
                                block}};
  launches[0].shared_bytes = shared_bytes(writer.problem(), config);
  if (splits > 1) {
    const Expr packets =
        shape.batches() * shape.rows.count * ceil_div(shape.columns.count, kResultWidth);
    writer.note_magnitude(packets * kResultWidth * splits);
    schedule.scratch_bytes = packets * kResultWidth * splits * size_of(shape.accumulator);
    launches.push_back({ceil_div(packets, block), block});
  }
  set_phases(schedule, std::move(launches));
  return schedule;
}

}  // namespace

const SkeletonRules kCudaGemmRules = {space_of, default_of, objection,
                                      write,    nullptr,    ScheduleId::Gemm};

}  // namespace ks
