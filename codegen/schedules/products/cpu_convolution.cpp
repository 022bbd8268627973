// A convolution on the CPU, as an implicit gemm. A task copies the windows of some pixels to its
// stack, a stretch of K at a time, and multiplies them by panels of filters. Its own parameters:
//
//   lines    pixels whose sums stay in registers
//   blocks   of so many lines, in a task
//   columns  filters in a task
//   depth    the most of K in a stretch, in 32-bit words

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "codegen/render/functor_writer.h"
#include "codegen/schedules/parameters.h"
#include "codegen/schedules/products/schedules.h"
#include "codegen/schedules/products/writer.h"

namespace ks {
namespace {

constexpr std::int64_t kTileBytes = 512 << 10;  // On the stack.
constexpr int kWidestWindowPacket = 64;

// Where the right factor's first panel starts, if it lies as [panel][K / quad][column][quad].
std::optional<Expr> panels_of(const ProductShape& shape, int quad) {
  const Value& load = shape.kernel->values[shape.columns.factor.value];
  if (load.kind != ValueKind::Load || load.mask != kNoValue || load.index.uses(AtomKind::Indirect))
    return std::nullopt;
  Index axes = axes_of(shape.kernel->shape);
  const Expr k = std::exchange(axes.back(), 0);
  const Expr column = std::exchange(axes.end()[-2], 0);
  const Expr row =
      floor_div(column, kPanelColumns) * ceil_div(shape.size_k, quad) + floor_div(k, quad);
  const Expr first = at_index(load.index, axes);
  const Expr offset = (row * kPanelColumns + mod(column, kPanelColumns)) * quad + mod(k, quad);
  return load.index == first + offset ? std::optional(first) : std::nullopt;
}

struct ImplicitGemm {
  explicit ImplicitGemm(const Problem& problem)
      : shape(problem), lanes(problem.target.register_bytes / size_of(shape.accumulator)) {
    shape.straighten(shape.columns);
    const auto dtype_of = [&](const FactorLines& lines) {
      return problem.kernel.values[lines.factor.value].dtype;
    };
    if (dtype_of(shape.rows) == DType::UInt8 && dtype_of(shape.columns) == DType::Int8 &&
        panels_of(shape, 4))
      quad = 4;
    if (quad > 1 || dtype_of(shape.columns) == shape.accumulator) panels = panels_of(shape, quad);
  }

  // The packet that copies a window in the fewest steps, with no lane read on its own.
  int window_width() const {
    const Kernel scope{.shape = shape.kernel->shape,
                       .buffers = shape.kernel->buffers,
                       .values = shape.kernel->values,
                       .stores = {{.value = shape.rows.factor.value}}};
    const std::int64_t size_k = std::min<std::int64_t>(shape.size_k.range().max, 1 << 20);
    int best = lanes;
    std::int64_t least = size_k * 2;
    for (int width = kWidestWindowPacket; width > 1; --width) {
      const bool is_even = std::has_single_bit<unsigned>(width);
      if (!is_even && (width > kWidestWindowPacket / 2 || mod(shape.size_k, width) != 0)) continue;
      const std::int64_t cost = ((size_k - 1) / width + 1) * (4 + (width - 1) / (lanes * quad));
      if (cost > least || (cost == least && !is_even)) continue;
      const LaneFacts facts(scope, shape.along(shape.rows, width));
      if (std::ranges::all_of(scope.accesses(), [&](const Access& access) {
            if (access.load == kNoValue) return true;
            const ValueId mask = scope.values[access.load].mask;
            return facts[access.load].pattern != Pattern::Gathered &&
                   (mask == kNoValue || facts[mask].uniform);
          })) {
        best = width;
        least = cost;
      }
    }
    return best;
  }

  int registers() const { return shape.columns.count.range().max <= lanes ? 1 : 2; }

  ProductShape shape;
  int lanes;
  int quad = 1;  // The elements of K in a lane.
  std::optional<Expr> panels;
};

std::vector<std::int64_t> line_counts(const Problem& problem) {
  if (register_count(problem) == 32) return {8, 10, 12, 14};
  return {4, 6};
}

SearchSpace space_of(const Problem& problem) {
  SearchSpace space{{"lines", line_counts(problem)},
                    {"blocks", {1, 2, 4, 7, 8, 16}},
                    {"columns", powers_of_two(kPanelColumns, 512)},
                    {"depth", powers_of_two(64, 512)}};
  add_threads(problem, space);
  return space;
}

std::string objection(const Problem& problem, const Config& config) {
  // A stretch is a whole number of packets, which can make it as long as the longest.
  const std::int64_t words =
      config.at("lines") * config.at("blocks") * (config.at("columns") + 512);
  return words * size_of(accumulator_of(problem.kernel)) <= kTileBytes
             ? ""
             : "the tiles do not fit in the cache";
}

// In cycles for each word of K, until the last thread is done.
double duration(const Problem& problem, const ImplicitGemm& gemm, const Config& config) {
  constexpr double kCopyingAPixel = 0.25, kFetchingAFilter = 0.3;
  const auto size = [&](const Expr& count) {
    return static_cast<double>(std::max<std::int64_t>(count.evaluate(problem.sizes), 1));
  };
  const auto lines = static_cast<double>(config.at("lines"));
  const double pixels = std::ceil(size(gemm.shape.rows.count) / (lines / 2)) * (lines / 2);
  const double filters = size(gemm.shape.columns.count);
  const double down = std::ceil(pixels / (lines * static_cast<double>(config.at("blocks"))));
  const double across = std::ceil(filters / static_cast<double>(config.at("columns")));
  const double multiplying = pixels * filters / (2 * gemm.lanes) * (1 + 0.5 / lines);
  const double work =
      multiplying + kCopyingAPixel * pixels * across + kFetchingAFilter * filters * down;
  const double tasks = size(gemm.shape.batches()) * down * across;
  const double threads = problem.target.processors;
  return work / (down * across) * (std::ceil(tasks / threads) + (threads > 1 ? 0.25 : 0));
}

Config default_of(const Problem& problem, Variant) {
  const ImplicitGemm gemm(problem);
  const SearchSpace space = space_of(problem);
  std::vector<Config> configs;
  for (const std::int64_t lines : space[0].values) {
    for (const std::int64_t blocks : space[1].values) {
      for (const std::int64_t columns : space[2].values) {
        Config config{{"lines", lines},
                      {"blocks", blocks},
                      {"columns", columns},
                      {"depth", 256},
                      {"threads", problem.target.processors}};
        if (objection(problem, config).empty()) configs.push_back(std::move(config));
      }
    }
  }
  return std::ranges::min(configs, {},
                          [&](const Config& config) { return duration(problem, gemm, config); });
}

Schedule write(KernelWriter& writer, const Config& config, Code& body) {
  const ImplicitGemm gemm(writer.problem());
  const ProductShape& shape = gemm.shape;
  const int width = gemm.window_width();
  const int panel = gemm.registers() * gemm.lanes;
  ProductWriter product(writer, writer.kernel().values, body);
  const Layout windows = shape.along(shape.rows, width);
  product.packets(
      "windows",
      product.cast(shape.rows.factor.value, gemm.quad > 1 ? DType::UInt8 : shape.accumulator),
      windows, shape.rows.factor.checks);
  const Layout filters = shape.as_stored(shape.columns, gemm.lanes);
  if (gemm.panels) {
    Code address;
    address.line(fmt::format("return b{} + ({});",
                             writer.kernel().values[shape.columns.factor.value].buffer,
                             writer.print(at_index(*gemm.panels, filters.axes), loop_variable)));
    product.define("filters", "auto at", address);
  } else {
    product.packets("filters",
                    product.cast(product.factor(shape.columns.factor), shape.accumulator), filters,
                    shape.columns.factor.checks);
  }
  const Layout results = shape.results(shape.rows, shape.columns, panel);
  product.define("requests", "auto at", product.result_requests(results));
  product.results(results);
  product.call("convolution", shape.extents());

  // Stretches of about equal length, each a whole number of packets of both factors.
  const std::int64_t unit = std::lcm(width, gemm.panels ? gemm.quad : gemm.lanes);
  const std::int64_t units = ceil_div(shape.size_k, unit).range().max;
  const std::int64_t most = std::max<std::int64_t>(config.at("depth") * gemm.quad / unit, 1);
  const std::int64_t stretch = unit * ((units - 1) / ((units - 1) / most + 1) + 1);
  const std::int64_t rows = config.at("lines") * config.at("blocks");
  Schedule schedule{.header = "convolution.h",
                    .width = width,
                    .constants = {{"kLanes", gemm.lanes},
                                  {"kRegisters", gemm.registers()},
                                  {"kQuad", gemm.quad},
                                  {"kLines", config.at("lines")},
                                  {"kRows", rows},
                                  {"kColumns", config.at("columns")},
                                  {"kSizeK", stretch},
                                  {"kOneStretch", units <= most},
                                  {"kWindowTail", windows.has_tail()},
                                  {"kInPanels", gemm.panels.has_value()},
                                  {"kFiltersAlongK", shape.columns.along_k},
                                  {"kFilterTail", filters.has_tail()},
                                  {"kResultTail", mod(shape.columns.count, panel) != 0}}};
  const Expr tasks = shape.batches() * ceil_div(shape.rows.count, rows) *
                     ceil_div(shape.columns.count, config.at("columns"));
  const Expr work =
      min(shape.rows.count, rows) * min(shape.columns.count, config.at("columns")) * shape.size_k;
  set_phases(schedule,
             {cpu_launch({{"threads", config.at("threads")}, {"tile", 1 << 18}}, tasks, work)});
  return schedule;
}

}  // namespace

const ScheduleRules kCpuConvolutionRules = {space_of, default_of, objection, write};

}  // namespace ks
