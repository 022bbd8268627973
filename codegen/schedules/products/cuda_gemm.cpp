// The gemm on CUDA, which takes any product, and `dequantize_first`, which runs it on a dequantised
// copy of the matrix. cuda_tiling.h has their parameters.

#include <algorithm>

#include "codegen/schedules/parameters.h"
#include "codegen/schedules/products/cuda_tiling.h"
#include "codegen/schedules/products/schedules.h"
#include "codegen/schedules/products/tile_dequantizer.h"
#include "codegen/schedules/products/writer.h"

namespace ks {
namespace {

// Up to here, one tile has all the rows, and so the gemm too dequantises only once.
constexpr std::int64_t kRowsOfOneTile = 64;
constexpr std::int64_t kLargestDefaultCopy = 256 << 20;
// In TileDequantizer's instructions, fitted to the simulator's counters for an A100.
constexpr double kCostOfAByte = 1.2;
constexpr double kCostOfALaunch = 30'000;  // For each multiprocessor.

// In shared memory. A half type goes to the tensor cores.
DType element_of(const Problem& problem) {
  const DType dtype = problem.kernel.product.value().narrowest;
  const bool has_mma =
      dtype == DType::Float16 || (dtype == DType::BFloat16 && problem.target.sm >= 80);
  return has_mma ? dtype : accumulator_of(problem.kernel);
}

TileFormat format_of(const Problem& problem) {
  return {size_of(element_of(problem)), size_of(accumulator_of(problem.kernel))};
}

struct Gemm {
  explicit Gemm(const Problem& given) : problem(given) {}

  // Whether its packets may be wider than a chunk.
  bool is_packed(const FactorLines& lines) const {
    return lines.factor.dequantized || lines.bytes < format.element_bytes;
  }

  // The instructions for an element, or 0 if it is copied.
  double cost_of(const FactorLines& lines, Variant variant) const {
    ValueDag values = problem.kernel.values;
    const TileDequantizer dequantizer(values, shape, lines, element);
    const Layout layout = shape.as_stored(lines, (is_packed(lines) ? 4 : 1) * format.chunk());
    const bool is_copied = !is_packed(lines) && lines.factor.checks.empty() &&
                           can_copy(problem, variant, values, dequantizer.roots[0], layout);
    return is_copied ? 0 : dequantizer.cost(problem.kernel, values, layout);
  }

  Config default_config(Variant variant, bool dequantizes_first) const {
    return default_tiles(
        problem, variant, shape, format, space(),
        {cost_of(shape.rows, variant), dequantizes_first ? 0 : cost_of(shape.columns, variant)});
  }

  Layout write_factor(ProductWriter& product, std::string_view side, const FactorLines& lines,
                      const Config& config) const {
    Layout layout = shape.as_stored(
        lines, is_packed(lines) ? packet_width(format, lines, side, config) : format.chunk());
    const TileDequantizer dequantizer(product.values(), shape, lines, element);
    const std::vector<int>& checks = lines.factor.checks;
    if (problem.target.sm >= 80 && !is_packed(lines)) {
      product.packets_or_addresses(side, dequantizer.roots[0], layout, checks);
    } else {
      product.define(side, "auto at",
                     product.statements(dequantizer.roots, layout, checks, dequantizer.wrapper));
    }
    return layout;
  }

  // Returns the layouts of the rows and of the columns.
  std::pair<Layout, Layout> write_call(KernelWriter& writer, std::string_view function,
                                       const Config& config, Code& body) const {
    ProductWriter product(writer, problem.kernel.values, body);
    Layout rows = write_factor(product, "rows", shape.rows, config);
    Layout columns = write_factor(product, "columns", shape.columns, config);
    product.results(shape.results(shape.rows, shape.columns, kTileResultWidth));
    product.call(function, shape.extents());
    return {std::move(rows), std::move(columns)};
  }

  SearchSpace space() const {
    const std::int64_t chunk = format.chunk();
    const bool packed = is_packed(shape.rows) || is_packed(shape.columns);
    return tile_space(problem, shape, powers_of_two(chunk, packed ? 4 * chunk : chunk),
                      powers_of_two(2 * chunk, 8 * chunk));
  }

  const Problem& problem;
  ProductShape shape = tiled_shape(problem);
  DType element = element_of(problem);
  TileFormat format = format_of(problem);
};

SearchSpace space_of(const Problem& problem) { return Gemm(problem).space(); }

std::string objection(const Problem& problem, const Config& config) {
  return objection_to_tiles(problem.target, format_of(problem), config);
}

template <bool DequantizesFirst>
Config default_of(const Problem& problem, Variant variant) {
  return Gemm(problem).default_config(variant, DequantizesFirst);
}

Schedule write(KernelWriter& writer, const Config& config, Code& body) {
  const Gemm gemm(writer.problem());
  const auto [rows, columns] = gemm.write_call(writer, "gemm", config, body);
  Schedule schedule = tile_schedule(writer, gemm.shape, gemm.format, config, rows, columns);
  schedule.header = "gemm.h";
  return schedule;
}

bool can_dequantize_first(const Problem& problem, Variant variant) {
  if (variant == Variant::General || problem.target.sm < 80 ||
      !problem.kernel.product.value().rights[0].factor.dequantized) {
    return false;
  }
  const ProductShape shape = tiled_shape(problem);
  // A matrix that several batches share would be copied for each.
  const std::vector<bool> used = axes_used(problem.kernel, shape.columns.factor);
  return shape.rows.count.evaluate(problem.sizes) > kRowsOfOneTile &&
         std::ranges::all_of(shape.batch_axes, [&](int axis) { return used[axis]; });
}

Schedule write_dequantizing_first(KernelWriter& writer, const Config& config, Code& body) {
  const Gemm gemm(writer.problem());
  const ProductShape& shape = gemm.shape;
  const auto [rows, dequantized] = gemm.write_call(writer, "dequantize_first", config, body);
  Schedule schedule = tile_schedule(writer, shape, gemm.format, config, rows,
                                    shape.as_stored(shape.columns, gemm.format.chunk()));
  schedule.header = "dequantize_first.h";
  schedule.constants.insert(
      schedule.constants.end(),
      {{"kDequantizingWidth", dequantized.width}, {"kDequantizingTail", dequantized.has_tail()}});

  const Expr tiles = shape.batches() * ceil_div(shape.columns.count, config.at("columns")) *
                     ceil_div(shape.size_k, config.at("depth"));
  const std::int64_t elements = config.at("columns") * config.at("depth");
  writer.note_magnitude(tiles * elements);
  schedule.scratch_bytes = schedule.scratch_bytes + tiles * elements * gemm.format.element_bytes;
  std::vector<Launch>& launches = schedule.launches;
  launches.insert(launches.begin(), {.tasks = tiles,
                                     .threads = launches[0].threads,
                                     .shared_bytes = elements * gemm.format.element_bytes});
  for (Launch& launch : launches) launch.arguments = {&launch - launches.data()};
  return schedule;
}

}  // namespace

// The gemm dequantises the matrix again for each tile of rows. A copy saves all but one of those,
// and costs a launch, and its bytes twice. Plain arithmetic takes so long that neither matters.
bool is_quicker_dequantized_first(const Problem& problem) {
  if (!format_of(problem).is_on_tensor_cores() || !can_dequantize_first(problem, Variant::Guarded))
    return false;
  const Gemm gemm(problem);
  const ProductShape& shape = gemm.shape;
  const Expr bytes =
      shape.batches() * shape.columns.count * shape.size_k * gemm.format.element_bytes;
  if (bytes.evaluate(problem.sizes) > kLargestDefaultCopy) return false;

  const std::int64_t rows = gemm.default_config(Variant::Guarded, false).at("rows");
  const auto at_sizes = [&](const Expr& size) {
    return static_cast<double>(size.evaluate(problem.sizes));
  };
  const double repeats = at_sizes(ceil_div(shape.rows.count, rows) - 1);
  const double weights = at_sizes(bytes) / gemm.format.element_bytes;
  return repeats * weights * gemm.cost_of(shape.columns, Variant::Guarded) >
         2 * at_sizes(bytes) * kCostOfAByte + problem.target.processors * kCostOfALaunch;
}

const ScheduleRules kCudaGemmRules = {space_of, default_of<false>, objection, write};
const ScheduleRules kCudaDequantizeFirstRules = {space_of, default_of<true>, objection,
                                                 write_dequantizing_first, can_dequantize_first};

}  // namespace ks
