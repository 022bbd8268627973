// CUDA's gemv for a matrix that is stored across its lines. Its own parameters:
//
//   width    columns of a thread
//   across   neighbouring threads that lie along the columns
//   team     threads that share a column
//   step     elements of K that a thread takes at a time
//   vectors  that it multiplies at once
//   splits   blocks that share K, at the cost of a second launch

#include <algorithm>

#include "codegen/schedules/parameters.h"
#include "codegen/schedules/products/columns.h"
#include "codegen/schedules/products/schedules.h"

namespace ks {
namespace {

constexpr std::int64_t kMostSplits = 32;
constexpr std::int64_t kMostThreads = 512;
constexpr std::int64_t kMostSums = 32;
constexpr double kSectorBytes = 32;

SearchSpace space_of(const Problem& problem) {
  const ColumnMatrix matrix(problem);
  return {
      {"width", powers_of_two(2, 16)},
      {"across", powers_of_two(4, kWarp)},
      {"team", powers_of_two(1, 128)},
      {"step", powers_of_two(matrix.period, std::min<std::int64_t>(matrix.group, 32))},
      vector_counts(problem),
      {"splits", powers_of_two(1, std::min(kMostSplits, matrix.shape.size_k.range().max / 64))}};
}

// The groups that can be selected, and then the sums of each warp.
std::int64_t shared_bytes(const Problem& problem, const Config& config) {
  const ColumnMatrix matrix(problem);
  const std::int64_t groups = matrix.selectable > 0 ? matrix.group_bytes() * config.at("width") : 0;
  const std::int64_t sums = config.at("across") * config.at("team") / kWarp * config.at("width") *
                            config.at("vectors") * size_of(accumulator_of(problem.kernel));
  return (groups + sums + kWidestAccess) * config.at("across");
}

std::string objection(const Problem& problem, const Config& config) {
  const std::int64_t threads = config.at("across") * config.at("team");
  if (threads < kWarp || threads > kMostThreads) return "across x team must be 32 to 512 threads";
  const std::int64_t sums = config.at("width") * config.at("vectors");
  const std::int64_t bytes = sums * size_of(accumulator_of(problem.kernel));
  if (bytes > 4 * kMostSums) return "width x vectors needs more registers than a thread has";
  return shared_bytes(problem, config) <= kMostSharedBytes
             ? ""
             : "the sums and the groups do not fit in shared memory";
}

Config default_of(const Problem& problem, Variant variant) {
  const ColumnMatrix matrix(problem);
  const ProductShape& shape = matrix.shape;
  const std::int64_t count = vector_count(problem, shape);
  const std::int64_t vectors = count == 5 || count == 7 ? count + 1 : count;
  const std::int64_t most_sums = 4 * kMostSums / size_of(shape.accumulator) / vectors;
  const double bytes = std::max(shape.columns.bytes, 0.125);
  const std::int64_t width =
      powers_of_two(2, std::min({static_cast<std::int64_t>(kWidestAccess / bytes), most_sums,
                                 std::int64_t{8}}))
          .back();
  const auto in_a_sector = static_cast<std::int64_t>(kSectorBytes / bytes);
  const std::int64_t across =
      std::clamp<std::int64_t>(round_up_to_power_of_two(in_a_sector / width), 8, kWarp);
  // The threads of a warp that share a group read its scales in one request.
  const std::int64_t step =
      powers_of_two(matrix.period, std::min<std::int64_t>(matrix.group, matrix.quantized ? 32 : 16))
          .back();
  const std::int64_t steps = ceil_div(shape.size_k, step).evaluate(problem.sizes);
  const std::int64_t team = powers_of_two(kWarp / across, std::min(steps, 256 / across)).back();
  const std::int64_t blocks = std::max<std::int64_t>(
      (shape.batches() * ceil_div(shape.columns.count, width * across)).evaluate(problem.sizes), 1);
  const std::int64_t wanted = std::min({3 * std::int64_t{problem.target.processors} / blocks,
                                        steps / team, space_of(problem).back().values.back()});
  // Each split would read all the groups that can be selected.
  const bool splits = variant == Variant::Guarded && matrix.selectable == 0;
  Config config{{"width", width},     {"across", across},
                {"team", team},       {"step", step},
                {"vectors", vectors}, {"splits", splits ? powers_of_two(1, wanted).back() : 1}};
  while (config["width"] > 2 && !objection(problem, config).empty()) config["width"] /= 2;
  while (config["across"] > 4 && !objection(problem, config).empty())
    config["across"] /= 2, config["team"] *= 2;
  return config;
}

Schedule write(KernelWriter& writer, const Config& config, Code& body) {
  ColumnMatrix matrix(writer.problem());
  const ProductShape& shape = matrix.shape;
  const std::int64_t width = config.at("width");
  Schedule schedule = matrix.write(writer, body, static_cast<int>(width), 1, config.at("step"), 0);
  const auto block = static_cast<int>(config.at("across") * config.at("team"));
  schedule.constants.insert(
      schedule.constants.end(),
      {{"kBlock", block}, {"kAcross", config.at("across")}, {"kVectors", config.at("vectors")}});
  launch_in_splits(writer, shape,
                   ceil_div(shape.rows.count, config.at("vectors")) *
                       ceil_div(shape.columns.count, width * config.at("across")),
                   block, config.at("splits"), schedule);
  schedule.launches[0].shared_bytes = shared_bytes(writer.problem(), config);
  schedule.resident_blocks = static_cast<int>(kMostThreads / block);
  return schedule;
}

}  // namespace

const ScheduleRules kCudaColumnGemvRules = {space_of, default_of, objection, write, is_column_gemv};

}  // namespace ks
