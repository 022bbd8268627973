// A few vectors times a quantised matrix whose lines run along K, on the CPU: in floats, or
// in integers if the vectors are quantised too. Its own parameters:
//
//   vectors   that are multiplied at once
//   depth     how much of them stays in the first cache
//   prefetch  lines that it asks for ahead

#include <algorithm>

#include "codegen/render/prefetch.h"
#include "codegen/schedules/parameters.h"
#include "codegen/schedules/products/quantized_writer.h"
#include "codegen/schedules/products/schedules.h"

namespace ks {
namespace {

constexpr std::int64_t kLinesInATask = 32;
constexpr std::int64_t kShortestStretch = 512;
constexpr std::int64_t kLongestStretch = 16384;
constexpr std::int64_t kCachedElements = 6144;  // Three quarters of a small first cache.

template <bool Integers>
bool applies(const Problem& problem, Variant variant) {
  Guards guards(problem.sizes, variant == Variant::Guarded);
  return (Integers || are_few(gemv_shape(problem).rows.count, problem, variant)) &&
         CodeTile::plan(problem, guards, Integers);
}

SearchSpace space_of(const Problem& problem) {
  SearchSpace space{vector_counts(problem),
                    {"depth", powers_of_two(kShortestStretch, kLongestStretch)},
                    {"prefetch", {0, 1, 2, 4, 8}}};
  add_tile_and_threads(problem, space);
  return space;
}

std::string objection(const Problem&, const Config&) { return {}; }

Config default_of(const Problem& problem, Variant) {
  const std::int64_t count = vector_count(problem, gemv_shape(problem));
  const std::int64_t vectors = count <= 4 ? count : count <= 6 ? 3 : register_count(problem) / 4;
  Config config{{"vectors", vectors},
                {"depth", round_up_to_power_of_two(kCachedElements / vectors)},
                {"prefetch", vectors == 1 ? 2 : 4}};
  choose_thread_parameters(problem, config);
  return config;
}

template <bool Integers>
Schedule write(KernelWriter& writer, const Config& config, Code& body) {
  const CodeTile tile = CodeTile::plan(writer.problem(), writer.guards(), Integers).value();
  const ProductShape& shape = tile.shape;
  if (!Integers) guard_vectors(writer, shape.rows.count);
  const Kernel reads = step_scope(tile);
  ProductWriter product(writer, tile.values, body);
  Schedule schedule = write_tile(writer, product, tile, [&](int slab) {
    Code code;
    if (slab > 0 || config.at("prefetch") == 0) return code;
    Code requests = prefetches(writer, LaneFacts(reads, tile.whole_step(0)),
                               {kLine, config.at("prefetch")}, true);
    code.block("[&](auto at) KS_LAMBDA {", requests, "}(step);");
    return code;
  });
  product.call("quantized_gemv", tile_extents(tile));

  const std::int64_t vectors = config.at("vectors");
  schedule.constants.insert(
      schedule.constants.end(),
      {{"kVectors", vectors},
       {"kPanel", kLinesInATask / tile.column_slabs},
       {"kCachedSteps", std::max<std::int64_t>(config.at("depth") / tile.step / tile.k_slabs, 1)}});
  const Expr blocks = shape.batches() * ceil_div(shape.rows.count, vectors);
  const Expr padded_step = ceil_div(Expr(tile.step), schedule.width) * schedule.width;
  schedule.scratch_bytes = blocks * ceil_div(tile.size_k, tile.step) * padded_step * tile.k_slabs *
                           vectors * size_of(shape.accumulator);
  set_phases(schedule,
             {cpu_launch(config, blocks, shape.size_k * vectors),
              cpu_launch(config, blocks * ceil_div(tile.columns, kLinesInATask / tile.column_slabs),
                         shape.size_k * kLinesInATask)});
  schedule.staged_form = staged_form(shape, schedule, schedule.staged_form);
  return schedule;
}

}  // namespace

const ScheduleRules kCpuQuantizedGemvRules = {space_of, default_of, objection, write<false>,
                                              applies<false>};
const ScheduleRules kCpuIntegerGemvRules = {space_of, default_of, objection, write<true>,
                                            applies<true>};

}  // namespace ks
