#include "codegen/schedules/parameters.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "codegen/fusion/loop_order.h"
#include "codegen/render/lane_facts.h"

namespace ks {
namespace {

constexpr int kMostLanes = 128;
constexpr std::int64_t kSmallestTile = 1 << 12;
// In the op table's units: some tens of microseconds, and what repays the start of a thread.
constexpr std::int64_t kMostWorkInATile = 1 << 20;
constexpr std::int64_t kLeastWorkInATile = 1 << 16;

// The bytes that each access moves for a lane, for those that move along the lanes.
std::vector<int> lane_sizes(const Problem& problem) {
  const Kernel& kernel = problem.kernel;
  std::vector<int> sizes;
  for (const Access& access : kernel.accesses()) {
    const double stride =
        kernel.lane_axes.empty()
            ? 1
            : probe_strides(kernel, access.offset, problem.sizes)[kernel.lane_axes.back()];
    const int interleaved = stride > 1 && stride <= 8
                                ? static_cast<int>(std::bit_floor(static_cast<unsigned>(stride)))
                                : 1;
    if (stride != 0) sizes.push_back(size_of(kernel.buffers[access.buffer].dtype) * interleaved);
  }
  return sizes.empty() ? std::vector{4} : sizes;
}

// Estimates how much slower than ideal the kernel's accesses are in this layout.
double access_cost(const Problem& problem, Variant variant, const Layout& layout) {
  const Kernel& kernel = problem.kernel;
  const LaneFacts facts(kernel, layout);
  Guards guards(problem.sizes, variant == Variant::Guarded);
  double ideal = 1;
  double actual = 1;
  for (const Access& access : kernel.accesses()) {
    const Pattern pattern = facts.pattern_of(access);
    // A fixed arrangement under a mask is gathered only at the edges of the padding.
    const bool at_edges = access.load != kNoValue && facts[access.load].spread &&
                          !facts.is_always_true(kernel.values[access.load].mask);
    double penalty = pattern == Pattern::Gathered && !at_edges ? 4 : 1;
    if (pattern == Pattern::Contiguous && problem.target.is_cuda()) {
      const Spread spread = facts.spread_of(facts.place(access.offset)).value();
      const int wanted = std::min(layout.width & -layout.width,
                                  kWidestAccess / size_of(kernel.buffers[access.buffer].dtype));
      const std::int64_t aligned = variant == Variant::Guarded
                                       ? guards.multiple_of(spread.base + spread.offsets[0], wanted)
                                       : 1;
      penalty = std::min(4.0, static_cast<double>(wanted) / static_cast<double>(aligned));
    }
    const double bytes = kernel.footprint(access, problem.sizes);
    ideal += bytes;
    actual += bytes * penalty;
  }
  return actual / ideal;
}

const Parameter* find(const SearchSpace& space, std::string_view name) {
  const auto found =
      std::find_if(space.begin(), space.end(), [&](const Parameter& p) { return p.name == name; });
  return found == space.end() ? nullptr : &*found;
}

bool combines_in_memory(const Kernel& kernel) { return kernel.stores[0].op != Op::Copy; }

}  // namespace

std::vector<std::int64_t> powers_of_two(std::int64_t first, std::int64_t last) {
  std::vector<std::int64_t> values{first};
  while (values.back() * 2 <= last) values.push_back(values.back() * 2);
  return values;
}

std::int64_t round_up_to_power_of_two(std::int64_t value) {
  return static_cast<std::int64_t>(
      std::bit_ceil<std::uint64_t>(std::clamp<std::int64_t>(value, 1, std::int64_t{1} << 62)));
}

std::int64_t value_of(const Config& config, std::string_view name, std::int64_t absent) {
  const auto found = config.find(name);
  return found == config.end() ? absent : found->second;
}

int widest_lane(const Problem& problem) {
  const std::vector<int> sizes = lane_sizes(problem);
  int widest = *std::max_element(sizes.begin(), sizes.end());
  if (problem.target.is_cuda()) return widest;
  for (const ValueId id : problem.kernel.live_values()) {
    const Value& value = problem.kernel.values[id];
    if (is_floating(value.dtype)) widest = std::max(widest, size_of(value.dtype));
  }
  return widest;
}

int natural_width(const Problem& problem, int registers) {
  const int widest = widest_lane(problem);
  if (problem.target.is_cuda()) return std::max(kWidestAccess / widest, 1);
  const std::vector<int> sizes = lane_sizes(problem);
  const int bytes = problem.target.register_bytes;
  const int fills_narrowest = bytes / *std::min_element(sizes.begin(), sizes.end());
  const int least = widest == 1 ? bytes : std::max(registers * bytes / widest, 1);
  return std::max(least, std::min(fills_narrowest, 4 * bytes / widest));
}

void add_packing(const Problem& problem, int most_bytes, SearchSpace& space) {
  const Kernel& kernel = problem.kernel;
  const std::int64_t lanes = element_count(kernel.extents(kernel.lane_axes)).range().max;
  space.push_back({"width", powers_of_two(1, std::min<std::int64_t>(
                                                 {kMostLanes, most_bytes / widest_lane(problem),
                                                  round_up_to_power_of_two(lanes)}))});
  if (problem.target.is_cuda() &&
      axes_to_collapse(kernel, 1, kernel.lane_axes) < kernel.lane_axes.size() &&
      mod(kernel.shape[kernel.lane_axes.back()], kWidestAccess) != 0) {
    space.push_back({"flat", {0, 1}});
  }
}

void choose_packing(const Problem& problem, Variant variant, int width, const SearchSpace& space,
                    Config& config) {
  const std::vector<std::int64_t>& widths = find(space, "width")->values;
  const int wanted = std::min<int>(width, static_cast<int>(widths.back()));
  const bool can_flatten = find(space, "flat") != nullptr;

  // Candidates by how far they are from what is wanted, which is the least that each can cost.
  std::vector<std::tuple<double, int, bool>> candidates;
  for (const std::int64_t each : widths) {
    const double doublings = std::log2(static_cast<double>(each) / wanted);
    if (doublings < 0 && !problem.target.is_cuda()) continue;
    const double distance = 1 + (doublings < 0 ? -0.2 * doublings : 0.1 * doublings);
    candidates.emplace_back(distance, each, false);
    if (can_flatten) candidates.emplace_back(distance + 0.05, each, true);
  }
  std::sort(candidates.begin(), candidates.end());

  double best = HUGE_VAL;
  for (const auto& [distance, each, flat] : candidates) {
    if (distance >= best) break;
    const double cost =
        distance * access_cost(problem, variant, lay_out(problem.kernel, each, flat));
    if (cost >= best) continue;
    best = cost;
    config["width"] = each;
    if (can_flatten) config["flat"] = flat ? 1 : 0;
  }
}

Layout layout_for(const Kernel& kernel, const Config& config) {
  return lay_out(kernel, static_cast<int>(config.at("width")), value_of(config, "flat") != 0);
}

void add_threads(const Problem& problem, SearchSpace& space) {
  // Atomics would cost more than more threads gain, and would make sums differ between runs.
  const std::int64_t most = combines_in_memory(problem.kernel) ? 1 : problem.target.processors;
  std::vector<std::int64_t> threads = powers_of_two(1, most);
  if (threads.back() != most) threads.push_back(most);
  space.push_back({"threads", std::move(threads)});
}

void add_tile_and_threads(const Problem& problem, SearchSpace& space) {
  space.push_back({"tile", {kSmallestTile, 4 * kSmallestTile, kLargestTile / 4, kLargestTile}});
  add_threads(problem, space);
}

void add_device_parameters(const Problem& problem, SearchSpace& space) {
  space.push_back({"stream", {0, 1}});
  if (!problem.target.is_cuda()) add_tile_and_threads(problem, space);
}

void choose_thread_parameters(const Problem& problem, Config& config) {
  config["tile"] = 1 << 16;
  config["threads"] = problem.target.processors;
}

void choose_device_parameters(const Problem& problem, Config& config) {
  config["stream"] = 0;
  if (problem.target.is_cuda()) return;
  const Kernel& kernel = problem.kernel;
  config["stream"] = bytes_moved(problem) > problem.target.cache_bytes ? 1 : 0;
  config["threads"] = combines_in_memory(kernel) ? 1 : problem.target.processors;

  std::int64_t cost = 4 * static_cast<std::int64_t>(kernel.buffers.size());
  for (const ValueId id : kernel.live_values()) cost += info(kernel.values[id].op).cost;
  std::int64_t tile = kLargestTile;
  const std::int64_t share =
      element_count(kernel.shape).evaluate(problem.sizes) / config["threads"];
  while (tile > kSmallestTile && (tile * cost > kMostWorkInATile ||
                                  (tile > share && tile / 4 * cost >= kLeastWorkInATile))) {
    tile /= 4;
  }
  config["tile"] = tile;
}

void add_prefetching(const Problem& problem, std::int64_t passes, SearchSpace& space) {
  if (problem.target.is_cuda()) return;
  std::vector<std::int64_t> choices(passes + 1);
  std::iota(choices.begin(), choices.end(), 0);
  space.push_back({"prefetch", std::move(choices)});
}

void choose_prefetching(const Problem& problem, std::int64_t pass, Config& config) {
  if (problem.target.is_cuda()) return;
  config["prefetch"] = bytes_moved(problem) > problem.target.cache_bytes / 2 ? pass : 0;
}

Launch cpu_launch(const Config& config, const Expr& tasks, const Expr& elements) {
  return {.tasks = tasks,
          .threads = static_cast<int>(config.at("threads")),
          .tile = ceil_div(config.at("tile"), max(elements, 1))};
}

std::string lattice_of(KernelWriter& writer, const Layout& layout) {
  writer.note_magnitude(layout.packets_per_line());
  return fmt::format("{{{}, {}}}", writer.print(layout.segments), writer.print(layout.columns));
}

}  // namespace ks
