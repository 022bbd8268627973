// The CPU's gemv for a matrix that is stored across its lines. Its own parameters:
//
//   step     elements of K whose sum is scaled at once
//   vectors  that are multiplied at once
//   columns  in a task

#include <algorithm>

#include "codegen/schedules/parameters.h"
#include "codegen/schedules/products/columns.h"
#include "codegen/schedules/products/repetition.h"
#include "codegen/schedules/products/schedules.h"

namespace ks {
namespace {

constexpr std::int64_t kFewestColumns = 64;
constexpr std::int64_t kMostColumns = 1024;
constexpr std::int64_t kCachedBytes = 40 << 10;
constexpr std::int64_t kStackBytes = 256 << 10;

// Those whose groups fit in `bytes`.
std::vector<std::int64_t> panel_widths(const ColumnMatrix& matrix, std::int64_t bytes,
                                       std::int64_t most) {
  return powers_of_two(kFewestColumns,
                       std::min(most, bytes / std::max<std::int64_t>(matrix.group_bytes(), 1)));
}

SearchSpace space_of(const Problem& problem) {
  const ColumnMatrix matrix(problem);
  const std::int64_t lanes = gemv_lanes(problem);
  SearchSpace space{{"width", powers_of_two(lanes, 4 * lanes)},
                    {"step", powers_of_two(std::max<std::int64_t>(matrix.period, 2),
                                           std::min<std::int64_t>(matrix.group, 16))},
                    {"vectors", powers_of_two(1, 4)},
                    {"columns", panel_widths(matrix, kStackBytes, kMostColumns)}};
  add_tile_and_threads(problem, space);
  return space;
}

std::string objection(const Problem& problem, const Config& config) {
  const std::int64_t sums = config.at("vectors") * config.at("width") / gemv_lanes(problem);
  return sums <= 8 ? "" : "width x vectors needs more registers than a core has";
}

Config default_of(const Problem& problem, Variant) {
  const ColumnMatrix matrix(problem);
  const ProductShape& shape = matrix.shape;
  const std::int64_t vectors =
      std::min<std::int64_t>(round_up_to_power_of_two(vector_count(problem, shape)), 4);
  const std::int64_t columns = (shape.batches() * shape.columns.count).evaluate(problem.sizes);
  // Fields are taken from their words where they lie, and the fewest that are at fixed places are
  // the cheapest.
  const std::int64_t lanes = gemv_lanes(problem);
  std::int64_t width = lanes * (vectors < 4 && shape.columns.bytes <= 1 ? 4 : 2);
  if (shape.columns.factor.dequantized && !shape.columns.axes.empty()) {
    const std::int64_t most = lanes * std::min<std::int64_t>(4, 8 / vectors);
    const Repetition across =
        repetition_along(shape.columns.axes[0], matrix.values, {matrix.levels}, problem, most);
    if (matrix.period > 1 || across.period > 1)
      width = std::max(round_up_to_power_of_two(across.period), lanes);
  }
  Config config{
      {"width", width},
      {"step", powers_of_two(matrix.period, 8).back()},
      {"vectors", vectors},
      {"columns",
       panel_widths(matrix, kCachedBytes,
                    std::min(columns / (2 * std::int64_t{problem.target.processors}), kMostColumns))
           .back()}};
  choose_thread_parameters(problem, config);
  return config;
}

Schedule write(KernelWriter& writer, const Config& config, Code& body) {
  ColumnMatrix matrix(writer.problem());
  const ProductShape& shape = matrix.shape;
  const auto width = static_cast<int>(config.at("width"));
  const std::int64_t step = config.at("step");
  const std::int64_t vectors = config.at("vectors");
  const std::int64_t columns = config.at("columns");
  // A panel's part of a packed line is too short for the processor to see a stream in it.
  Schedule schedule = matrix.write(writer, body, width, width, step,
                                   shape.columns.factor.dequantized ? 2 * step : 0);
  schedule.constants.insert(schedule.constants.end(), {{"kVectors", vectors}, {"kPanel", columns}});

  const Expr blocks = shape.batches() * ceil_div(shape.rows.count, vectors);
  schedule.scratch_bytes = blocks * shape.size_k * (vectors + (matrix.selectable > 0 ? 1 : 0)) *
                           size_of(shape.accumulator);
  set_phases(schedule, {cpu_launch(config, blocks, shape.size_k * vectors),
                        cpu_launch(config, blocks * ceil_div(shape.columns.count, columns),
                                   shape.size_k * min(shape.columns.count, columns))});
  return schedule;
}

}  // namespace

const ScheduleRules kCpuColumnGemvRules = {space_of, default_of, objection, write, is_column_gemv};

}  // namespace ks
