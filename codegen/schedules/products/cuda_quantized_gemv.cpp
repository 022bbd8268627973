// A few vectors times a quantised matrix whose lines run along K, on CUDA: in floats, or in
// integers if the vectors are quantised too. Its own parameters:
//
//   vectors  that a thread multiplies at once
//   lines    of the matrix in a block
//   team     threads that share a line, each with a step of its own

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "codegen/render/functor_writer.h"
#include "codegen/schedules/parameters.h"
#include "codegen/schedules/products/quantized_writer.h"
#include "codegen/schedules/products/schedules.h"
#include "codegen/schedules/products/staging.h"

namespace ks {
namespace {

constexpr std::int64_t kMostThreads = 512;
constexpr std::int64_t kUsualThreads = 256;
constexpr std::int64_t kReservedBytes = 1024;  // For a table.

// What a block keeps in shared memory.
struct Stage {
  Stage(const Problem& problem, Guards& guards, bool integers)
      : tile(CodeTile::plan(problem, guards, integers).value()), runs(staged_runs(tile)) {}

  // An odd number of chunks, so that the same chunk of eight lines is on all 32 banks.
  std::int64_t line_bytes(std::int64_t team) const {
    std::int64_t bytes = 0;
    for (const StagedRun& run : runs) bytes += run.bytes_for(team);
    return bytes | kWidestAccess;
  }

  // Of one vector, in one step. Integers are followed by their scales.
  std::int64_t input_bytes() const {
    const auto chunks = [](std::int64_t bytes) {
      return (bytes + kWidestAccess - 1) & -kWidestAccess;
    };
    const std::int64_t slab =
        tile.vectors
            ? chunks(tile.step) + chunks(std::int64_t{4} * ((tile.step - 1) / tile.group + 1))
            : chunks(std::int64_t{4} * tile.step);
    return slab * tile.k_slabs | kWidestAccess;
  }

  std::int64_t bytes(const Config& config) const {
    const std::int64_t team = config.at("team");
    const std::int64_t sums =
        config.at("lines") * (team + 1) * tile.column_slabs * config.at("vectors");
    return std::max(
        config.at("lines") * line_bytes(team) + config.at("vectors") * team * input_bytes(),
        sums * size_of(tile.shape.accumulator));
  }

  bool fits(const Config& config) const {
    return bytes(config) + kReservedBytes <= kMostSharedBytes;
  }

  CodeTile tile;
  std::vector<StagedRun> runs;
};

template <bool Integers>
Stage stage_of(const Problem& problem) {
  Guards guards(problem.sizes, true);
  return {problem, guards, Integers};
}

// Its copies need aligned buffers, and so guards.
template <bool Integers>
bool applies(const Problem& problem, Variant variant) {
  Guards guards(problem.sizes, true);
  return variant == Variant::Guarded &&
         (Integers || are_few(gemv_shape(problem).rows.count, problem, variant)) &&
         CodeTile::plan(problem, guards, Integers) &&
         stage_of<Integers>(problem).fits({{"lines", 8}, {"team", 4}, {"vectors", 1}});
}

SearchSpace space_of(const Problem& problem) {
  return {
      vector_counts(problem), {"lines", powers_of_two(8, kWarp)}, {"team", powers_of_two(1, 64)}};
}

template <bool Integers>
std::string objection(const Problem& problem, const Config& config) {
  const std::int64_t threads = config.at("lines") * config.at("team");
  if (threads < kWarp || threads > kMostThreads) return "lines x team must be 32 to 512 threads";
  return stage_of<Integers>(problem).fits(config) ? ""
                                                  : "a team's steps do not fit in shared memory";
}

template <bool Integers>
Config default_of(const Problem& problem, Variant) {
  const Stage stage = stage_of<Integers>(problem);
  const CodeTile& tile = stage.tile;
  const std::int64_t count = vector_count(problem, tile.shape);
  const std::int64_t lines = (tile.shape.batches() * tile.columns).evaluate(problem.sizes);
  const std::int64_t steps = ceil_div(tile.size_k, tile.step).evaluate(problem.sizes);
  // More lines share the work of staging the vectors, and fewer make more blocks.
  Config config{
      {"vectors", count == 5 || count == 7 ? count + 1 : count},
      {"lines", powers_of_two(8, std::min(lines / 3 / problem.target.processors, kWarp)).back()}};
  std::int64_t& team = config["team"] = kUsualThreads / config["lines"];
  const auto can_halve = [&] { return team * config["lines"] > kWarp; };
  // A last round with few steps would leave most of a team idle.
  while (can_halve() && (!stage.fits(config) || 4 * steps < 3 * ((steps + team - 1) / team * team)))
    team /= 2;
  while (!stage.fits(config)) {
    if (config["lines"] == 8) {
      config["vectors"] = config["vectors"] > 4 ? 4 : config["vectors"] - 1;
    } else {
      config["lines"] /= 2;
      team *= 2;
    }
  }
  return config;
}

template <bool Integers>
Schedule write(KernelWriter& writer, const Config& config, Code& body) {
  const Stage stage(writer.problem(), writer.guards(), Integers);
  const CodeTile& tile = stage.tile;
  if (!Integers) guard_vectors(writer, tile.shape.rows.count);
  const std::int64_t team = config.at("team");

  Code copies;
  std::vector<Code> views(tile.slabs());
  std::int64_t place = 0;
  std::set<int> staged;
  for (const StagedRun& run : stage.runs) {
    staged.insert(run.buffer);
    writer.alignment(run.buffer, 0, kWidestAccess);
    const std::string first = fmt::format("[&](auto at) KS_LAMBDA {{ return Index({}); }}",
                                          writer.print(run.first, loop_variable));
    copies.line(fmt::format("stage.template copy<{}, {}, {}>(b{}, {}, {});", place,
                            run.bytes_for(team), run.span_bytes, run.buffer,
                            writer.print(writer.kernel().buffers[run.buffer].size), first));
    for (const int slab : run.slabs) {
      views[slab].line(fmt::format("const auto* const b{0} = stage.template view<{1}, {3}>({2});",
                                   run.buffer, place, first,
                                   name_of(writer.kernel().buffers[run.buffer].dtype)));
    }
    place += run.bytes_for(team);
  }
  writer.set_staged(staged);
  ProductWriter product(writer, tile.values, body);
  product.define("copies", "const auto& stage", copies);
  Schedule schedule = write_tile(writer, product, tile, [&](int slab) { return views[slab]; });
  product.call("quantized_gemv", tile_extents(tile));
  writer.set_staged({});

  const auto block = static_cast<int>(config.at("lines") * team);
  schedule.constants.insert(schedule.constants.end(), {{"kBlock", block},
                                                       {"kVectors", config.at("vectors")},
                                                       {"kLines", config.at("lines")},
                                                       {"kTeam", team},
                                                       {"kLineBytes", stage.line_bytes(team)},
                                                       {"kInputBytes", stage.input_bytes()}});
  set_phases(schedule,
             {{tile.shape.batches() * ceil_div(tile.shape.rows.count, config.at("vectors")) *
                   ceil_div(tile.columns, config.at("lines")),
               block}});
  schedule.launches[0].shared_bytes = kReservedBytes + stage.bytes(config);
  schedule.resident_blocks = ((config.at("vectors") > 1 ? 256 : 512) + block - 1) / block;
  return schedule;
}

}  // namespace

const ScheduleRules kCudaQuantizedGemvRules = {space_of, default_of<false>, objection<false>,
                                               write<false>, applies<false>};
const ScheduleRules kCudaIntegerGemvRules = {space_of, default_of<true>, objection<true>,
                                             write<true>, applies<true>};

}  // namespace ks
