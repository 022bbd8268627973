// The gemm schedule on the CPU. The rows are the lesser factor, which a first launch lays out in
// panels. A task computes a tile of the results, and dequantises the columns that it needs as it
// goes. Its own parameters:
//
//   registers  of rows, and
//   lines      of columns, whose products stay in registers
//   rows, columns, depth   of the tiles that stay in the caches
//   pairs      a lane holds two elements of K, and `width` and `depth` count lanes
//
// Where AMX can multiply the factors it always does, on 32 lines and one or two registers of rows.

#include <algorithm>
#include <numeric>
#include <optional>

#include "codegen/ir/value_range.h"
#include "codegen/schedules/parameters.h"
#include "codegen/schedules/products/normal_form.h"
#include "codegen/schedules/products/repetition.h"
#include "codegen/schedules/products/schedules.h"
#include "codegen/schedules/products/writer.h"

namespace ks {
namespace {

constexpr std::int64_t kStackBytes = 512 << 10;
// Every count of lines divides it.
constexpr std::int64_t kFewestColumns = 48;
constexpr std::int64_t kWidthAcross = 16;
constexpr std::int64_t kAmxLines = 32;
constexpr std::int64_t kLongestPeriod = 256;
constexpr std::int64_t kMostPhases = 32;
constexpr std::int64_t kLead = 64;

struct Gemm {
  explicit Gemm(const Problem& problem)
      : shape(problem), lanes(problem.target.register_bytes / size_of(shape.accumulator)) {
    shape.straighten(shape.columns);
    if (!shape.rows.along_k) shape.straighten(shape.rows);
    exchanged = shape.put_lesser_first(problem.sizes);
  }

  ProductShape shape;
  int lanes;
  bool exchanged = false;  // Then the results lie in memory along the rows.
};

// The 16-bit type in which both factors can be multiplied, two elements of K at a time.
std::optional<DType> pair_type(const ProductShape& shape) {
  if (mod(shape.size_k, 2) != 0) return std::nullopt;
  if (shape.kernel->product.value().narrowest == DType::BFloat16) return DType::BFloat16;
  const auto fits = [&](const FactorLines& lines) {
    return holds(DType::Int16, shape.kernel->values[lines.factor.value].integers);
  };
  if (shape.accumulator == DType::Int32 && fits(shape.rows) && fits(shape.columns))
    return DType::Int16;
  return std::nullopt;
}

bool uses_amx(const Problem& problem, const ProductShape& shape) {
  return problem.target.has_amx && pair_type(shape) == DType::BFloat16;
}

// Across the columns, a packet is as wide as it takes for its fields to be at fixed places.
std::int64_t widest(const Problem& problem, const Gemm& gemm) {
  const FactorLines& columns = gemm.shape.columns;
  if (columns.along_k) return 4 * gemm.lanes;
  if (!columns.factor.dequantized || columns.axes.empty()) return kWidthAcross;
  ValueDag values = problem.kernel.values;
  const ValueId root = normal_form(values, problem.kernel.buffers, columns.factor.value);
  const Repetition across =
      repetition_along(columns.axes[0], values, {root}, problem, 2 * kWidthAcross);
  return across.period == 2 * kWidthAcross ? across.period : kWidthAcross;
}

SearchSpace space_of(const Problem& problem) {
  const Gemm gemm(problem);
  SearchSpace space{{"width", powers_of_two(gemm.lanes, widest(problem, gemm))}};
  if (uses_amx(problem, gemm.shape)) {
    space.insert(space.end(), {{"registers", {1, 2}},
                               {"lines", {kAmxLines}},
                               {"rows", powers_of_two(64, 1024)},
                               {"columns", powers_of_two(kAmxLines, 8 * kAmxLines)},
                               {"depth", powers_of_two(64, 512)},
                               {"pairs", {1}}});
  } else {
    space.insert(space.end(), {{"registers", powers_of_two(1, 4)},
                               {"lines", {4, 6, 8, 12}},
                               {"rows", powers_of_two(64, 1024)},
                               {"columns", powers_of_two(kFewestColumns, 8 * kFewestColumns)},
                               {"depth", powers_of_two(64, 512)}});
    if (pair_type(gemm.shape)) space.push_back({"pairs", {0, 1}});
  }
  add_threads(problem, space);
  return space;
}

std::string objection(const Problem& problem, const Config& config) {
  const std::int64_t registers = config.at("registers");
  const std::int64_t lines = config.at("lines");
  if (lines != kAmxLines && registers * (lines + 1) >= register_count(problem)) {
    return "registers x lines needs more registers than a core has";
  }
  if (config.at("columns") % config.at("width") != 0 && !Gemm(problem).shape.columns.along_k)
    return "width must divide columns";
  const std::int64_t elements = config.at("columns") * (config.at("rows") + config.at("depth"));
  const DType accumulator = accumulator_of(problem.kernel);
  return elements * size_of(accumulator) <= kStackBytes ? "" : "the tiles do not fit in the cache";
}

Config default_of(const Problem& problem, Variant variant) {
  const Gemm gemm(problem);
  const ProductShape& shape = gemm.shape;
  // The general variant serves the sizes that are too large for a gemv.
  const std::int64_t rows = variant == Variant::General ? shape.rows.count.range().max
                                                        : shape.rows.count.evaluate(problem.sizes);
  const std::int64_t registers = rows <= gemm.lanes ? 1 : 2;
  const std::int64_t most = widest(problem, gemm);
  const bool is_packed = shape.columns.bytes < 1 || !shape.columns.along_k;
  Config config{{"width", is_packed ? most : std::min<std::int64_t>(2 * gemm.lanes, most)},
                {"registers", registers},
                {"lines", register_count(problem) / registers >= 16 ? 12 : 6},
                {"rows", std::clamp<std::int64_t>(round_up_to_power_of_two(rows), 64,
                                                  2048 / size_of(shape.accumulator))},
                {"columns", 2 * kFewestColumns},
                {"depth", 256},
                {"threads", problem.target.processors}};
  // For bfloat16 it pays only on some processors, and drops subnormals there, so the tuner decides.
  if (const auto type = pair_type(shape))
    config["pairs"] = type == DType::Int16 && problem.target.register_bytes > 16;
  const auto tasks = [&] {
    return (shape.batches() * ceil_div(shape.rows.count, config["rows"]) *
            ceil_div(shape.columns.count, config["columns"]))
        .evaluate(problem.sizes);
  };
  const std::int64_t wanted = problem.target.processors == 1 ? 1 : 6 * problem.target.processors;
  if (tasks() < wanted && (shape.columns.along_k || kFewestColumns % most == 0))
    config["columns"] = kFewestColumns;
  if (uses_amx(problem, shape)) {
    config["pairs"] = config["registers"] = 1;
    config["lines"] = config["columns"] = kAmxLines;
    config["depth"] = 128;  // So that the columns stay in the nearest cache.
  }
  while (variant == Variant::Guarded && config["rows"] > 64 && tasks() < wanted)
    config["rows"] /= 2;
  return config;
}

Config promising(const Problem& problem) {
  const bool can_pair =
      problem.target.multiplies_bfloat16 && pair_type(Gemm(problem).shape) == DType::BFloat16;
  return can_pair ? Config{{"pairs", 1}} : Config();
}

Schedule write(KernelWriter& writer, const Config& config, Code& body) {
  const Gemm gemm(writer.problem());
  const ProductShape& shape = gemm.shape;
  const auto width = static_cast<int>(config.at("width"));
  ProductWriter product(writer, writer.kernel().values, body);
  const int in_a_lane = 1 + static_cast<int>(value_of(config, "pairs"));
  const DType element = in_a_lane == 1 ? shape.accumulator : pair_type(shape).value();
  const auto write_factor = [&](std::string_view name, const FactorLines& lines, int lanes) {
    Layout layout = shape.as_stored(lines, lines.along_k ? lanes * in_a_lane : lanes);
    const ValueId value = product.cast(product.factor(lines.factor), element);
    const std::int64_t period =
        repetition_along(shape.k_axis, product.values(), {value}, writer.problem(),
                         lines.along_k ? kLongestPeriod : kMostPhases)
            .period;
    const std::int64_t phases =
        lines.along_k ? period / std::gcd<std::int64_t>(period, layout.width) : period;
    const bool unrolls = lines.factor.dequantized && phases <= kMostPhases;
    // A tile's part of a packed line is too short for the processor to see a stream in it.
    const bool prefetches = lines.factor.dequantized && !lines.along_k;
    product.packets_in_phases(name, value, layout, lines.factor.checks,
                              lines.along_k ? kPacket : kLine, unrolls ? phases : 1,
                              prefetches ? kLead : 0);
    return layout;
  };
  const Layout rows = write_factor("rows", shape.rows, gemm.lanes);
  const Layout columns = write_factor("columns", shape.columns, width);
  const FactorLines& inner = gemm.exchanged ? shape.rows : shape.columns;
  product.results(shape.results(gemm.exchanged ? shape.columns : shape.rows, inner, gemm.lanes));
  product.call("gemm", shape.extents());

  const std::int64_t panel = config.at("registers") * gemm.lanes;
  const Expr panels = shape.batches() * ceil_div(shape.rows.count, panel);
  const Expr panel_elements =
      ceil_div(shape.size_k, std::int64_t{gemm.lanes} * in_a_lane) * gemm.lanes * panel;
  Schedule schedule{.header = "gemm.h",
                    .width = width,
                    .constants = {{"kLanes", gemm.lanes},
                                  {"kPairs", in_a_lane > 1},
                                  {"kAmx", uses_amx(writer.problem(), shape)},
                                  {"kRegisters", config.at("registers")},
                                  {"kLines", config.at("lines")},
                                  {"kRows", config.at("rows")},
                                  {"kColumns", config.at("columns")},
                                  {"kSizeK", config.at("depth")},
                                  {"kRowsAlongK", shape.rows.along_k},
                                  {"kRowTail", rows.has_tail()},
                                  {"kColumnsAlongK", shape.columns.along_k},
                                  {"kColumnTail", columns.has_tail()},
                                  {"kResultsAlongRows", gemm.exchanged},
                                  {"kResultTail", mod(inner.count, gemm.lanes) != 0}},
                    .scratch_bytes = panels * panel_elements * size_of(shape.accumulator)};
  const Config threading{{"threads", config.at("threads")}, {"tile", 1 << 15}};
  const Expr tiles = shape.batches() * ceil_div(shape.rows.count, config.at("rows")) *
                     ceil_div(shape.columns.count, config.at("columns"));
  const Expr tile_work = min(shape.columns.count, config.at("columns")) * shape.size_k *
                         ceil_div(min(shape.rows.count, config.at("rows")), panel);
  set_phases(schedule, {cpu_launch(threading, panels, panel_elements),
                        cpu_launch(threading, tiles, tile_work)});
  schedule.staged_form = staged_form(shape, schedule, name_of(element));
  return schedule;
}

}  // namespace

const ScheduleRules kCpuGemmRules = {space_of, default_of, objection, write, nullptr, promising};

}  // namespace ks
