// The default configs of reductions.

#include <algorithm>
#include <cmath>

#include "codegen/schedules/reduction.h"
#include "codegen/schedules/rules.h"

namespace ks {
namespace {

bool is_legal(const Problem& problem, const Config& config) {
  return kReductionRules.objection_to(problem, config).empty();
}

// Every launch after the first combines all the partial results again.
std::int64_t useful_splits(const Problem& problem, const Passes& passes, std::int64_t wanted,
                           std::int64_t steps) {
  const bool several_passes = passes.passes.size() > 1 || passes.has_scan();
  if (several_passes) wanted = std::min(wanted, static_cast<std::int64_t>(std::sqrt(steps) / 2));
  return powers_of_two(1, std::min(wanted, largest_split(problem))).back();
}

// How much parallel work there is, and how much a GPU wants.
struct Demand {
  std::int64_t count;
  std::int64_t steps;
  std::int64_t threads;

  std::int64_t team_to_fill_device() const { return round_up_to_power_of_two(threads / count); }
  // Fewer than four parts do not repay another launch.
  std::int64_t splits(std::int64_t team) const {
    const std::int64_t parts = std::min(threads / (count * team), steps / (team * 8));
    return parts < 4 ? 1 : parts;
  }
};

// About 64 bytes a thread, but at least a warp for the sake of coalescing. Each thread repeats the
// work between passes, so the narrow packets of an odd row must not make the team larger.
void choose_row_team(const Demand& demand, const Passes& passes, std::int64_t packet_bytes,
                     Config& config) {
  const std::int64_t packets = std::clamp<std::int64_t>(64 / packet_bytes, 4, 16);
  const std::int64_t most = std::min<std::int64_t>(round_up_to_power_of_two(demand.steps),
                                                   passes.kept_bytes > 0 ? 1024 : 512);
  config["team"] =
      std::min(most, std::max({round_up_to_power_of_two(demand.steps / packets), kWarp,
                               std::min<std::int64_t>(demand.team_to_fill_device(), 256)}));
  config["block"] = std::max<std::int64_t>(config["team"], 128);
}

// Narrow, tall blocks fill the device in one launch. If even they cannot, the split takes wide
// ones.
void choose_column_team(const Problem& problem, const Demand& demand, const Passes& passes,
                        Config& config) {
  constexpr std::int64_t kBurstBytes =
      64;  // Of DRAM, and so the least that a block reads of a line.
  constexpr std::int64_t kLargestBlock = 512;
  const auto at_most = [](std::int64_t limit) { return powers_of_two(1, limit).back(); };
  const std::int64_t widest = std::min(round_up_to_power_of_two(demand.count), kWarp);
  const std::int64_t narrowest =
      std::min(widest, at_most(kBurstBytes / (config["width"] * widest_lane(problem))));

  std::int64_t across =
      std::clamp(at_most(demand.count / problem.target.processors), narrowest, widest);
  const std::int64_t to_be_resident =
      passes.kept_bytes > 0 ? round_up_to_power_of_two(demand.steps / 8) : 1;
  std::int64_t team = std::min({std::max(demand.team_to_fill_device(), to_be_resident),
                                round_up_to_power_of_two(demand.steps / 4), kLargestBlock / across,
                                kLargestColumnTeam});
  if (demand.splits(team) > 1) {
    across = widest;
    team = std::min(256 / across, kLargestColumnTeam);
  }
  config["team"] = passes.has_scan() ? 1 : team;
  config["block"] = std::max<std::int64_t>(config["team"] * across, team == 1 ? 128 : 64);
  // The partial results may overflow shared memory, and a team of one has none.
  while (!is_legal(problem, config)) {
    config["team"] /= 2;
    config["block"] = std::max<std::int64_t>(config["block"] / 2, 64);
  }
}

void choose_for_cuda(const Problem& problem, const Passes& passes, Config& config) {
  const Reduction reduction(problem, config);
  const Demand demand{.count = std::max<std::int64_t>(reduction.count.evaluate(problem.sizes), 1),
                      .steps = reduction.steps.evaluate(problem.sizes),
                      .threads = 1024 * std::int64_t{problem.target.processors}};
  const std::int64_t packet_bytes = config["width"] * widest_lane(problem);
  reduction.by_rows ? choose_row_team(demand, passes, packet_bytes, config)
                    : choose_column_team(problem, demand, passes, config);
  const std::int64_t team = config["team"];
  config["splits"] = useful_splits(problem, passes, demand.splits(team), demand.steps);

  // Narrow packets, as in rows of an odd length, need more loads to have as many bytes in flight.
  const std::int64_t bytes = passes.passes.size() > 1 ? 32 : reduction.by_rows ? 64 : 128;
  const std::int64_t most = std::min<std::int64_t>(bytes / packet_bytes, 8);
  config["unroll"] =
      powers_of_two(1, std::min(most, demand.steps / (team * config["splits"]))).back();
}

// Counted from 1. The next row arrives for free during costly arithmetic, whose results are kept.
// The first pass is still waiting for its own row.
std::int64_t pass_to_prefetch_in(const Passes& passes) {
  const std::int64_t last = std::ssize(passes.passes);
  for (std::int64_t pass = 2; pass < last; ++pass) {
    if (!passes.passes[pass - 1].keeps.empty()) return pass;
  }
  return last;
}

void choose_for_cpu(const Problem& problem, const Passes& passes, Config& config) {
  // A walk down a column is a stream for each line, and prefetchers follow only so many.
  constexpr std::int64_t kLinesInAPart = 32;
  constexpr std::int64_t kCoreCacheBytes = 1 << 20;
  const Reduction reduction(problem, config);
  const std::int64_t count = reduction.count.evaluate(problem.sizes);
  const std::int64_t steps = reduction.steps.evaluate(problem.sizes);
  const std::int64_t threads = problem.target.processors;
  std::int64_t wanted = 1;
  if (threads > 1 && count < 2 * threads && !passes.has_scan()) {
    wanted = std::min(4 * threads, steps * config["width"] / config["tile"]);
  }
  if (!reduction.by_rows && count > 1 && bytes_moved(problem) > kCoreCacheBytes) {
    wanted = std::max(wanted, steps / kLinesInAPart);
  }
  config["splits"] = useful_splits(problem, passes, wanted, steps);
  const bool is_whole_row = reduction.by_rows && config["splits"] == 1;
  choose_prefetching(problem, is_whole_row ? pass_to_prefetch_in(passes) : 1, config);
}

}  // namespace

Config default_reduction_config(const Problem& problem, Variant variant) {
  const Kernel& kernel = problem.kernel;
  const Passes passes(problem);
  const std::int64_t lanes =
      element_count(kernel.extents(kernel.lane_axes)).evaluate(problem.sizes);
  // Each register is a chain of dependent additions, and a core can overlap several.
  const int registers = passes.has_scan() && kernel.kind == KernelKind::Row ? 1
                        : lanes >= 256                                      ? 4
                                                                            : 2;

  Config config{{"unroll", 1}, {"splits", 1}};
  choose_packing(problem, variant, natural_width(problem, registers),
                 kReductionRules.search_space(problem), config);
  choose_device_parameters(problem, config);
  problem.target.is_cuda() ? choose_for_cuda(problem, passes, config)
                           : choose_for_cpu(problem, passes, config);

  if (passes.kept_bytes > 0) {
    Config resident = config;
    resident["resident"] = resident["unroll"] = 1;
    config["resident"] = 0;
    const Reduction reduction(problem, resident);
    Guards guards(problem.sizes, variant == Variant::Guarded);
    if (is_legal(problem, resident) &&
        guards.at_most(reduction.steps, resident_packets(problem, reduction) * reduction.team)) {
      return resident;
    }
  }
  return config;
}

}  // namespace ks
