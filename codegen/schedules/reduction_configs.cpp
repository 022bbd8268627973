// The search space of reductions, and which configs are legal.

#include <algorithm>
#include <set>

#include "codegen/schedules/reduction.h"
#include "codegen/schedules/rules.h"

namespace ks {
namespace {

constexpr std::int64_t kRegisterFileBytes = 256 << 10;  // Of a multiprocessor.
constexpr std::int64_t kKeptBytesPerThread = 512;
constexpr std::int64_t kKeptBytesOnCpu = 128 << 10;
constexpr std::int64_t kMostResidentPackets = 32;  // CUDA unrolls each pass this many times.
constexpr std::int64_t kMostSplits = 1024;
constexpr std::int64_t kLeastStepsInASplit = 4;  // For each thread.

SearchSpace space_of(const Problem& problem) {
  const bool cuda = problem.target.is_cuda();
  const bool by_rows = problem.kernel.kind == KernelKind::Row;
  const Passes passes(problem);
  SearchSpace space;
  add_packing(problem, cuda ? 64 : 8 * problem.target.register_bytes, space);
  space.push_back({"unroll", powers_of_two(1, cuda ? 8 : by_rows ? 2 : 4)});
  if (cuda) {
    space.push_back({"block", powers_of_two(64, 1024)});
    space.push_back({"team", powers_of_two(1, by_rows             ? 1024
                                              : passes.has_scan() ? 1
                                                                  : kLargestColumnTeam)});
  }
  space.push_back({"splits", powers_of_two(1, largest_split(problem))});
  if (passes.kept_bytes > 0) space.push_back({"resident", {0, 1}});
  add_prefetching(problem, by_rows ? std::ssize(passes.passes) : 1, space);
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
  const std::int64_t writers = std::min(
      config.at("block"), config.at("block") / kWarp * config.at("block") / config.at("team"));
  std::int64_t bytes = 0;
  for (const DType dtype : cell_types) bytes += size_of(dtype) * config.at("width") * writers;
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
    if (problem.kernel.kind == KernelKind::Column && config.at("team") > 1 &&
        column_shared_bytes(problem.kernel, passes, config) > kMostSharedBytes) {
      return "the partial results do not fit in shared memory";
    }
  }
  return value_of(config, "resident") != 0 ? objection_to_residence(problem, config, passes) : "";
}

}  // namespace

Reduction::Reduction(const Problem& problem, const Config& config)
    : by_rows(problem.kernel.kind == KernelKind::Row),
      layout(layout_for(problem.kernel, config)),
      count(by_rows ? layout.lines : layout.packets_per_line()),
      steps(by_rows ? layout.packets_per_line() : layout.lines),
      team(value_of(config, "team", 1)),
      splits(max(min(config.at("splits"), floor_div(steps, team * kLeastStepsInASplit)), 1)) {}

std::int64_t largest_split(const Problem& problem) {
  const Kernel& kernel = problem.kernel;
  const Expr length = element_count(
      kernel.extents(kernel.kind == KernelKind::Row ? kernel.lane_axes : kernel.line_axes));
  return std::min(kMostSplits, length.range().max / kLeastStepsInASplit);
}

std::int64_t resident_packets(const Problem& problem, const Reduction& reduction) {
  const Expr packets = ceil_div(reduction.steps, reduction.team);
  const std::int64_t now = round_up_to_power_of_two(packets.evaluate(problem.sizes));
  const std::int64_t slack = problem.target.is_cuda()
                                 ? std::min(2 * now, kMostResidentPackets)
                                 : std::max<std::int64_t>(2 * now, 8192 / reduction.layout.width);
  return packets.range().max <= slack ? std::max<std::int64_t>(packets.range().max, 1)
         : problem.target.is_cuda()   ? now
                                      : slack;
}

const ScheduleRules kReductionRules = {space_of, default_reduction_config, objection,
                                       write_reduction};

}  // namespace ks
