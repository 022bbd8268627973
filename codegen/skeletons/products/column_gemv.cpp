// The CPU's gemv for a matrix that is stored across its lines. Packets lie along the results. Its
// own parameters:
//
//   step     elements of depth whose sum is scaled at once
//   vectors  that are multiplied at once
//   columns  in a task

#include <algorithm>

#include "codegen/skeletons/parameters.h"
#include "codegen/skeletons/products/gemv.h"
#include "codegen/skeletons/products/writer.h"
#include "codegen/skeletons/skeleton.h"

namespace ks {
namespace {

constexpr std::int64_t kFewestColumns = 64;
constexpr std::int64_t kMostColumns = 1024;

ProductShape shape_of(const Problem& problem) {
  ProductShape shape = gemv_shape(problem);
  shape.straighten(shape.columns);
  return shape;
}

SearchSpace space_of(const Problem& problem) {
  const std::int64_t lanes = gemv_lanes(problem);
  SearchSpace space{{"width", powers_of_two(lanes, 4 * lanes)},
                    {"step", powers_of_two(2, 16)},
                    {"vectors", powers_of_two(1, 4)},
                    {"columns", powers_of_two(kFewestColumns, kMostColumns)}};
  add_tile_and_threads(problem, space);
  return space;
}

std::string objection(const Problem& problem, const Config& config) {
  const std::int64_t sums = config.at("vectors") * config.at("width") / gemv_lanes(problem);
  return sums <= 8 ? "" : "width x vectors needs more registers than a core has";
}

Config default_of(const Problem& problem, Variant) {
  const ProductShape shape = shape_of(problem);
  const std::int64_t vectors =
      std::min<std::int64_t>(round_up_to_power_of_two(shape.rows.count.evaluate(problem.sizes)), 4);
  const std::int64_t columns = (shape.batches() * shape.columns.count).evaluate(problem.sizes);
  Config config{
      {"width", gemv_lanes(problem) * (vectors < 4 && shape.columns.bytes <= 1 ? 4 : 2)},
      {"step", 8},
      {"vectors", vectors},
      {"columns", powers_of_two(kFewestColumns,
                                std::min(columns / (2 * std::int64_t{problem.target.processors}),
                                         kMostColumns))
                      .back()}};
  choose_thread_parameters(problem, config);
  return config;
}

Schedule write(KernelWriter& writer, const Config& config, Code& body) {
  const ProductShape shape = shape_of(writer.problem());
  const auto width = static_cast<int>(config.at("width"));
  const std::int64_t step = config.at("step");
  const std::int64_t vectors = config.at("vectors");
  const std::int64_t columns = config.at("columns");
  const ScaledCodes matrix(shape, shape.columns, step);
  guard_vectors(writer, shape.rows.count);

  ProductWriter product(writer, matrix.values, body);
  const Layout layout = shape.across(shape.columns, width);
  product.packets("vectors", product.cast(shape.rows.factor.value, shape.accumulator),
                  shape.along(shape.rows, 1), shape.rows.factor.checks);
  product.packets("codes", product.cast(matrix.codes, shape.accumulator), layout,
                  shape.columns.factor.checks);
  product.packets_or_none("scales", matrix.scale, layout);
  product.packets_or_none("offsets", matrix.offset, layout);
  product.results(shape.results(shape.rows, shape.columns, width));
  product.call("column_gemv", shape.extents());

  const Expr blocks = shape.batches() * ceil_div(shape.rows.count, vectors);
  Schedule schedule{.header = "column_gemv.h",
                    .width = width,
                    .constants = {{"kTail", layout.has_tail()},
                                  {"kRagged", mod(shape.depth, step) != 0},
                                  {"kUnroll", step},
                                  {"kVectors", vectors},
                                  {"kPanel", columns}},
                    .scratch_bytes = blocks * ceil_div(shape.depth, step) * vectors * (step + 1) *
                                     size_of(shape.accumulator)};
  set_phases(schedule, {cpu_launch(config, blocks, shape.depth * vectors),
                        cpu_launch(config, blocks * ceil_div(shape.columns.count, columns),
                                   shape.depth * min(shape.columns.count, columns))});
  return schedule;
}

}  // namespace

const SkeletonRules kColumnGemvRules = {space_of, default_of, objection, write};

}  // namespace ks
