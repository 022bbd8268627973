// A few vectors times any matrix whose lines run along K. Each element of it is worked out
// as it was written. Its own parameters:
//
//   step      CPU: elements in straight-line code
//   unroll    CUDA: packets in straight-line code
//   lines     of the matrix, and
//   vectors   that a thread multiplies at once
//   depth     CPU: how much of the vectors stays in the first cache
//   prefetch  CPU: it asks ahead for the matrix
//   team      CUDA: threads that share a line
//   splits    CUDA: blocks that share a line, at the cost of a second launch

#include <algorithm>
#include <bit>
#include <stdexcept>

#include "codegen/schedules/parameters.h"
#include "codegen/schedules/products/schedules.h"
#include "codegen/schedules/products/writer.h"

namespace ks {
namespace {

constexpr std::int64_t kMostLanes = 128;
constexpr std::int64_t kMostLanesOnCuda = 64;
constexpr std::int64_t kMostPacketsInAStep = 8;
constexpr std::int64_t kLongestStretch = 8192;
constexpr std::int64_t kMostSplits = 32;
constexpr std::int64_t kLinesInATask = 32;
constexpr int kVectorWidthOnCuda = 8;
// Beyond these a kernel compiles slowly.
constexpr std::int64_t kMostUnrolledElements = 512;
constexpr std::int64_t kMostUnrolledProducts = 2048;

bool applies(const Problem& problem, Variant variant) {
  const ProductShape shape = gemv_shape(problem);
  return are_few(shape.rows.count, problem, variant) && shape.columns.along_k;
}

// The elements that take about this many bytes of the matrix.
std::int64_t elements_in(const Problem& problem, int bytes) {
  const double each = std::max(gemv_shape(problem).columns.bytes, 0.125);
  const std::uint64_t count = std::max<std::uint64_t>(static_cast<std::uint64_t>(bytes / each), 1);
  return std::min(static_cast<std::int64_t>(std::bit_floor(count)),
                  problem.target.is_cuda() ? kMostLanesOnCuda : kMostLanes);
}

SearchSpace space_of(const Problem& problem) {
  const bool cuda = problem.target.is_cuda();
  const std::int64_t lanes = gemv_lanes(problem);
  SearchSpace space{
      {"width",
       powers_of_two(lanes, elements_in(problem, cuda ? 32 : 2 * problem.target.register_bytes))},
      cuda ? Parameter{"unroll", powers_of_two(1, 4)}
           : Parameter{"step", powers_of_two(lanes, kMostLanes)},
      {"lines", powers_of_two(1, cuda ? 8 : 4)},
      vector_counts(problem)};
  if (cuda) {
    space.push_back({"block", powers_of_two(64, 512)});
    space.push_back({"team", powers_of_two(1, 256)});
    space.push_back(
        {"splits",
         powers_of_two(1, std::min(kMostSplits, problem.kernel.shape.back().range().max / 64))});
  } else {
    space.push_back({"depth", powers_of_two(512, kLongestStretch)});
    add_prefetching(problem, 1, space);
    add_tile_and_threads(problem, space);
  }
  return space;
}

std::string objection(const Problem& problem, const Config& config) {
  const bool cuda = problem.target.is_cuda();
  const std::int64_t width = config.at("width");
  const std::int64_t step = value_of(config, "step", width);
  const std::int64_t sums = config.at("lines") * config.at("vectors");
  const std::int64_t unrolled = config.at("lines") * step * value_of(config, "unroll", 1);
  if (cuda) {
    if (config.at("team") > config.at("block")) return "a team is larger than the block";
    if (config.at("team") * 32 < config.at("block")) return "a block has more than 32 teams";
    if (sums * size_of(accumulator_of(problem.kernel)) > 128)
      return "lines x vectors needs more registers than a thread has";
  } else if (sums > register_count(problem) * 3 / 4) {
    return "lines x vectors needs more registers than a core has";
  }
  if (unrolled > kMostUnrolledElements || unrolled * config.at("vectors") > kMostUnrolledProducts)
    return "it would compile too slowly";
  if (step < width || step > kMostPacketsInAStep * width) return "a step has 1 to 8 packets";
  const bool fits =
      step == width || problem.kernel.shape.back().evaluate(problem.sizes) % step == 0;
  return fits ? "" : "this needs a K that is a whole number of steps";
}

void choose_for_cuda(const Problem& problem, const ProductShape& shape, Config& config) {
  const std::int64_t packets = ceil_div(shape.size_k, config["width"]).evaluate(problem.sizes);
  const std::int64_t lines = (shape.batches() * shape.columns.count).evaluate(problem.sizes);
  const std::int64_t threads_wanted = 256 * std::int64_t{problem.target.processors};
  // More lines share the loads of the vectors, and fewer make more threads.
  std::int64_t& each = config["lines"] = 4;
  while (each > 1 &&
         (lines * packets < each * threads_wanted || !objection(problem, config).empty()))
    each /= 2;

  const std::int64_t sharing =
      round_up_to_power_of_two(threads_wanted * each / std::max<std::int64_t>(lines, 1));
  const std::int64_t most =
      std::max(round_up_to_power_of_two(packets / 4),
               std::min<std::int64_t>(round_up_to_power_of_two(packets), kWarp));
  config["team"] =
      std::clamp<std::int64_t>(std::min(std::max<std::int64_t>(sharing, 8), most), 4, 128);
  const std::int64_t splits =
      std::min({sharing, most, kMostSplits * config["team"]}) / config["team"];
  config["splits"] = splits >= 4 && splits <= shape.size_k.range().max / 64 ? splits : 1;
}

Config default_of(const Problem& problem, Variant) {
  const ProductShape shape = gemv_shape(problem);
  const bool cuda = problem.target.is_cuda();
  const std::int64_t count = vector_count(problem, shape);
  const std::int64_t vectors = count <= 4 ? count : count <= 6 ? (cuda ? 6 : 3) : (cuda ? 8 : 4);
  const std::int64_t lanes = gemv_lanes(problem);
  std::int64_t width = elements_in(problem, cuda ? kWidestAccess : problem.target.register_bytes);
  // A short packet is more likely to share one scale. And a load can widen bytes on its way.
  if (shape.columns.factor.dequantized) width = std::min<std::int64_t>(width, cuda ? 16 : 32);
  if (!cuda && shape.columns.bytes == 1) width = lanes;
  Config config{{"width", std::max(width, lanes)}, {"vectors", vectors}, {"lines", 1}};
  if (cuda) {
    config.insert({{"unroll", 1}, {"block", 128}, {"team", kWarp}, {"splits", 1}});
    choose_for_cuda(problem, shape, config);
  } else {
    config["step"] = config["width"];
    config["lines"] = 8 * vectors <= register_count(problem) ? 4 : 2;
    // Long streams of the matrix matter more than keeping the vectors in the first cache.
    config["depth"] = kLongestStretch;
    config["prefetch"] = 1;
    choose_thread_parameters(problem, config);
  }
  return config;
}

void plan_for_cpu(const Problem& problem, const ProductShape& shape, const Config& config,
                  Schedule& schedule) {
  const std::int64_t vectors = config.at("vectors");
  const std::int64_t step = config.at("step");
  schedule.constants.insert(
      schedule.constants.end(),
      {{"kLanes", gemv_lanes(problem)},
       {"kPanel", kLinesInATask},
       {"kCachedSteps", std::max<std::int64_t>(config.at("depth") / step, 1)}});
  const Expr blocks = shape.batches() * ceil_div(shape.rows.count, vectors);
  schedule.scratch_bytes =
      blocks * ceil_div(shape.size_k, step) * vectors * step * size_of(shape.accumulator);
  set_phases(schedule, {cpu_launch(config, blocks, shape.size_k * vectors),
                        cpu_launch(config, blocks * ceil_div(shape.columns.count, kLinesInATask),
                                   shape.size_k * kLinesInATask)});
  schedule.staged_form = staged_form(shape, schedule);
}

void plan_for_cuda(KernelWriter& writer, const ProductShape& shape, const Config& config,
                   Schedule& schedule) {
  const auto block = static_cast<int>(config.at("block"));
  schedule.constants.insert(schedule.constants.end(),
                            {{"kVectorWidth", std::min(schedule.width, kVectorWidthOnCuda)},
                             {"kBlock", block},
                             {"kTeam", config.at("team")}});
  const std::int64_t lines = block / config.at("team") * config.at("lines");
  launch_in_splits(
      writer, shape,
      ceil_div(shape.rows.count, config.at("vectors")) * ceil_div(shape.columns.count, lines),
      block, config.at("splits"), schedule);
  // A team's neighbours in one warp read at least a cache line of 16-byte packets.
  const std::int64_t team = config.at("team");
  const std::int64_t neighbours = team < 8 ? team : block / team < 4 ? kWarp * team / block : 8;
  schedule.launches[0].shared_bytes =
      team / neighbours * lines * config.at("vectors") * size_of(shape.accumulator);
  schedule.constants.emplace_back("kNeighbours", neighbours);
  schedule.resident_blocks = config.at("vectors") > 4 ? 1 : 0;
}

Schedule write(KernelWriter& writer, const Config& config, Code& body) {
  const Problem& problem = writer.problem();
  const bool cuda = problem.target.is_cuda();
  const ProductShape shape = gemv_shape(problem);
  const auto width = static_cast<int>(config.at("width"));
  const std::int64_t step = value_of(config, "step", width);
  guard_vectors(writer, shape.rows.count);
  if (step > width && !writer.guards().divides(step, shape.size_k))
    throw std::logic_error("a gemv's steps do not divide K");

  ProductWriter product(writer, problem.kernel.values, body);
  product.packets(
      "vectors", product.cast(shape.rows.factor.value, shape.accumulator),
      shape.along(shape.rows, cuda ? std::min(width, kVectorWidthOnCuda) : gemv_lanes(problem)),
      shape.rows.factor.checks);
  product.packets("matrix", product.factor(shape.columns.factor), shape.along(shape.columns, width),
                  shape.columns.factor.checks, value_of(config, "prefetch") != 0);
  product.results(shape.results(shape.rows, shape.columns, 1));
  product.call("gemv", shape.extents());

  Schedule schedule{.header = "gemv.h",
                    .width = width,
                    .constants = {{"kTail", step == width && mod(shape.size_k, width) != 0},
                                  {"kUnroll", value_of(config, "unroll", step / width)},
                                  {"kLines", config.at("lines")},
                                  {"kVectors", config.at("vectors")}}};
  cuda ? plan_for_cuda(writer, shape, config, schedule)
       : plan_for_cpu(problem, shape, config, schedule);
  return schedule;
}

}  // namespace

const ScheduleRules kGemvRules = {space_of, default_of, objection, write, applies};

}  // namespace ks
