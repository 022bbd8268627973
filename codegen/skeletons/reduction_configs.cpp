// The search space, legality and defaults of reductions.

#include <algorithm>
#include <cmath>
#include <set>

#include "codegen/skeletons/reduction.h"
#include "codegen/skeletons/skeleton.h"

namespace ks {
namespace {

constexpr std::int64_t kWarp = 32;
constexpr std::int64_t kRegisterFileBytes = 256 << 10;  // Of a multiprocessor.
constexpr std::int64_t kKeptBytesPerThread = 512;
constexpr std::int64_t kKeptBytesOnCpu = 128 << 10;
constexpr std::int64_t kMostResidentPackets = 32;  // CUDA unrolls each pass this many times.
constexpr std::int64_t kSharedBytes = 48 << 10;
constexpr std::int64_t kMostSplits = 1024;
constexpr std::int64_t kLeastStepsInASplit = 4;  // For each thread.

std::int64_t largest_split(const Problem& problem) {
  const Kernel& kernel = problem.kernel;
  const Expr length = element_count(
      kernel.extents(kernel.skeleton == Skeleton::Row ? kernel.lane_axes : kernel.line_axes));
  return std::min(kMostSplits, length.range().max / kLeastStepsInASplit);
}

SearchSpace space_of(const Problem& problem) {
  const bool cuda = problem.target.is_cuda();
  const bool by_rows = problem.kernel.skeleton == Skeleton::Row;
  const Passes passes(problem);
  SearchSpace space;
  add_packing(problem, cuda ? 64 : 8 * problem.target.register_bytes, space);
  space.push_back({"unroll", powers_of_two(1, cuda || !by_rows ? 4 : 2)});
  if (cuda) {
    space.push_back({"block", powers_of_two(64, 1024)});
    space.push_back({"team", powers_of_two(1, by_rows ? 1024 : passes.has_scan() ? 1 : 64)});
  }
  space.push_back({"splits", powers_of_two(1, largest_split(problem))});
  if (passes.kept_bytes > 0) space.push_back({"resident", {0, 1}});
  add_device_parameters(problem, space);
  return space;
}

std::int64_t column_shared_bytes(const Kernel& kernel, const Passes& passes, const Config& config) {
  std::set<DType> cell_types;
  for (const Pass& pass : passes.passes) {
    for (const ValueId total : pass.totals) {
      const DType dtype = kernel.values[total].dtype;
      cell_types.insert(size_of(dtype) < 4 ? DType::Int32 : dtype);
    }
  }
  std::int64_t bytes = 0;
  for (const DType dtype : cell_types)
    bytes += size_of(dtype) * config.at("width") * config.at("block");
  return bytes;
}

std::string objection_to_residence(const Problem& problem, const Config& config,
                                   const Passes& passes) {
  if (config.at("splits") > 1) return "a split reduction cannot be resident: each pass is a launch";
  const std::int64_t packets = resident_packets(problem, Reduction(problem, config));
  const std::int64_t bytes = packets * config.at("width") * passes.kept_bytes;
  if (!problem.target.is_cuda())
    return bytes <= kKeptBytesOnCpu ? "" : "the row does not fit in the cache";
  if (config.at("unroll") > 1) return "a resident reduction is already unrolled";
  const std::int64_t room =
      std::min(kKeptBytesPerThread, kRegisterFileBytes * 3 / 4 / config.at("block"));
  return packets <= kMostResidentPackets && bytes <= room
             ? ""
             : "the row does not fit in the team's registers";
}

std::string objection(const Problem& problem, const Config& config) {
  const Passes passes(problem);
  if (problem.target.is_cuda()) {
    if (config.at("team") > config.at("block")) return "a team is larger than the block";
    if (problem.kernel.skeleton == Skeleton::Column && config.at("team") > 1 &&
        column_shared_bytes(problem.kernel, passes, config) > kSharedBytes) {
      return "the partial results do not fit in shared memory";
    }
  }
  return value_of(config, "resident") != 0 ? objection_to_residence(problem, config, passes) : "";
}

// Every launch after the first combines all the partial results again.
std::int64_t useful_splits(const Problem& problem, const Passes& passes, std::int64_t wanted,
                           std::int64_t steps) {
  const bool several_passes = passes.passes.size() > 1 || passes.has_scan();
  if (several_passes) wanted = std::min(wanted, static_cast<std::int64_t>(std::sqrt(steps) / 2));
  return powers_of_two(1, std::min(wanted, largest_split(problem))).back();
}

void choose_for_cuda(const Problem& problem, const Passes& passes, Config& config) {
  const Reduction reduction(problem, config);
  const std::int64_t count = std::max<std::int64_t>(reduction.count.evaluate(problem.sizes), 1);
  const std::int64_t steps = reduction.steps.evaluate(problem.sizes);
  const std::int64_t threads_wanted = 1024 * std::int64_t{problem.target.processors};
  const std::int64_t to_fill_device = round_up_to_power_of_two(threads_wanted / count);

  std::int64_t team = 1;
  if (reduction.by_rows) {
    // Four packets a thread, but at least a warp for the sake of coalescing.
    const std::int64_t most =
        std::min<std::int64_t>(round_up_to_power_of_two(steps), passes.kept_bytes > 0 ? 1024 : 512);
    team = std::min(most, std::max({round_up_to_power_of_two(steps / 4), kWarp,
                                    std::min<std::int64_t>(to_fill_device, 256)}));
    config["block"] = std::max<std::int64_t>(team, 128);
  } else {
    if (!passes.has_scan()) {
      const std::int64_t most = count < kWarp ? 32 : 8;
      team = std::min({most, round_up_to_power_of_two(steps / 4),
                       std::max(to_fill_device, passes.kept_bytes > 0 ? most : 1)});
    }
    config["block"] = team == 1 ? 128 : 256;
  }
  config["team"] = team;
  // Only a column's partial results can overflow shared memory, and a team of one has none.
  while (config["block"] > 64 && !objection(problem, config).empty()) config["block"] /= 2;
  if (!objection(problem, config).empty()) team = config["team"] = 1;

  const std::int64_t to_split = std::min(threads_wanted / (count * team), steps / (team * 8));
  config["splits"] = to_split < 4 ? 1 : useful_splits(problem, passes, to_split, steps);
  config["unroll"] = steps >= 2 * team * config["splits"] ? (passes.passes.size() > 1 ? 2 : 4) : 1;
}

void choose_for_cpu(const Problem& problem, const Passes& passes, Config& config) {
  // A walk down a column is a stream for each line, and prefetchers follow only so many.
  constexpr std::int64_t kLinesInAPart = 32;
  constexpr std::int64_t kCachedBytes = 1 << 20;
  const Reduction reduction(problem, config);
  const std::int64_t count = reduction.count.evaluate(problem.sizes);
  const std::int64_t steps = reduction.steps.evaluate(problem.sizes);
  const std::int64_t threads = problem.target.processors;
  std::int64_t wanted = 1;
  if (threads > 1 && count < 2 * threads && !passes.has_scan()) {
    wanted = std::min(4 * threads, steps * config["width"] / config["tile"]);
  }
  if (!reduction.by_rows && count > 1 && bytes_moved(problem) > kCachedBytes) {
    wanted = std::max(wanted, steps / kLinesInAPart);
  }
  config["splits"] = useful_splits(problem, passes, wanted, steps);
}

Config default_of(const Problem& problem, Variant variant) {
  const Kernel& kernel = problem.kernel;
  const Passes passes(problem);
  const std::int64_t lanes =
      element_count(kernel.extents(kernel.lane_axes)).evaluate(problem.sizes);
  // Each register is a chain of dependent additions, and a core can overlap several.
  const int registers = passes.has_scan() && kernel.skeleton == Skeleton::Row ? 1
                        : lanes >= 256                                        ? 4
                                                                              : 2;

  Config config{{"unroll", 1}, {"splits", 1}};
  choose_packing(problem, variant, natural_width(problem, registers), space_of(problem), config);
  choose_device_parameters(problem, config);
  problem.target.is_cuda() ? choose_for_cuda(problem, passes, config)
                           : choose_for_cpu(problem, passes, config);

  if (passes.kept_bytes > 0) {
    Config resident = config;
    resident["resident"] = resident["unroll"] = 1;
    config["resident"] = 0;
    const Reduction reduction(problem, resident);
    Guards guards(problem.sizes, variant == Variant::Guarded);
    if (objection(problem, resident).empty() &&
        guards.at_most(reduction.steps, resident_packets(problem, reduction) * reduction.team)) {
      return resident;
    }
  }
  return config;
}

}  // namespace

Reduction::Reduction(const Problem& problem, const Config& config)
    : by_rows(problem.kernel.skeleton == Skeleton::Row),
      layout(layout_for(problem.kernel, config)),
      count(by_rows ? layout.lines : layout.packets_per_line()),
      steps(by_rows ? layout.packets_per_line() : layout.lines),
      team(value_of(config, "team", 1)),
      splits(max(min(config.at("splits"), floor_div(steps, team * kLeastStepsInASplit)), 1)) {}

std::int64_t resident_packets(const Problem& problem, const Reduction& reduction) {
  const Expr packets = ceil_div(reduction.steps, reduction.team);
  const std::int64_t now = round_up_to_power_of_two(packets.evaluate(problem.sizes));
  const std::int64_t slack = problem.target.is_cuda()
                                 ? 2 * now
                                 : std::max<std::int64_t>(2 * now, 8192 / reduction.layout.width);
  return packets.range().max <= slack ? std::max<std::int64_t>(packets.range().max, 1)
         : problem.target.is_cuda()   ? now
                                      : slack;
}

const SkeletonRules kReductionRules = {space_of, default_of, objection, write_reduction};

}  // namespace ks
