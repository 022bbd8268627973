// The sort schedule. A first launch sorts runs of each row, and each later one merges pairs of
// lists. Only the wanted count of each list is kept, so a top-k does little more than read its
// input. Its own parameter:
//
//   run  the elements that a task or a block sorts

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "codegen/schedules/parameters.h"
#include "codegen/schedules/products/writer.h"
#include "codegen/schedules/rules.h"

namespace ks {
namespace {

constexpr std::int64_t kLongestRunOfABlock = 2048;
constexpr std::int64_t kMostHeld = 8192;  // Entries on a CPU thread's stack.
constexpr std::int64_t kLongestFilteredRun = 1 << 16;
constexpr std::int64_t kFewestHeld = 128;

// A CPU task sorts when it holds so many candidates, and then keeps the wanted count.
std::int64_t held_for(const Kernel& kernel) {
  const std::int64_t wanted = std::min(kernel.sorting.value().count.range().max, kMostHeld);
  return std::clamp(round_up_to_power_of_two(2 * wanted), kFewestHeld, kMostHeld);
}

std::vector<std::int64_t> runs_for(const Problem& problem) {
  const Kernel& kernel = problem.kernel;
  const bool filters = 2 * kernel.sorting.value().count.range().max <= held_for(kernel);
  const std::int64_t longest = problem.target.is_cuda() ? kLongestRunOfABlock
                               : filters                ? kLongestFilteredRun
                                                        : kMostHeld;
  const std::int64_t length =
      std::clamp<std::int64_t>(kernel.shape.back().range().max, kWarp, longest);
  const std::int64_t most = round_up_to_power_of_two(length);
  return powers_of_two(std::min<std::int64_t>(most, longest / 8), most);
}

SearchSpace sort_space(const Problem& problem) {
  SearchSpace space{{"run", runs_for(problem)}};
  if (!problem.target.is_cuda()) add_threads(problem, space);
  return space;
}

Config sort_default(const Problem& problem, Variant) {
  Config config{{"run", runs_for(problem).back()}};
  if (!problem.target.is_cuda()) config["threads"] = problem.target.processors;
  return config;
}

std::string sort_objection(const Problem&, const Config&) { return {}; }

Schedule write_sort(KernelWriter& writer, const Config& config, Code& body) {
  const Kernel& kernel = writer.kernel();
  const bool cuda = writer.problem().target.is_cuda();
  const auto& [descending, count] = kernel.sorting.value();
  const Write& store = kernel.stores[0];
  const Layout layout = lay_out(kernel, cuda ? 1 : writer.problem().target.register_bytes / 4,
                                kernel.line_axes, {}, kernel.lane_axes);
  const Expr& rows = layout.lines;
  const Expr& length = layout.columns;
  const std::int64_t run = config.at("run");

  std::vector<int> checks(kernel.checks.size());
  std::iota(checks.begin(), checks.end(), 0);
  ProductWriter(writer, kernel.values, body).packets("keys", store.value, layout, checks);
  body.line(fmt::format(
      "sort_rows<Config>(tasks, int(args.phase), {{{}, {}, {}, args.scratch, b{}}}, keys);",
      writer.print(rows), writer.print(length), writer.print(count), store.buffer));

  const auto block = static_cast<int>(std::clamp<std::int64_t>(run / 2, kWarp, 512));
  const std::int64_t chunk = cuda ? 8 : 2048;  // The entries that a thread or a task merges.
  Schedule schedule{.header = "sort.h",
                    .width = layout.width,
                    .constants = {{"kDescending", descending},
                                  {"kTail", layout.has_tail()},
                                  {"kRun", run},
                                  {"kChunk", chunk},
                                  cuda ? std::pair("kBlock", std::int64_t{block})
                                       : std::pair("kHeld", held_for(kernel))}};
  const auto launch = [&](const Expr& tasks, const Expr& elements) {
    writer.note_magnitude(tasks * elements);
    return cuda ? Launch{tasks, block}
                : cpu_launch({{"threads", config.at("threads")}, {"tile", 1 << 12}}, tasks,
                             elements);
  };
  const Expr runs = rows * ceil_div(length, run);
  std::vector<Launch> launches{launch(runs, min(length, run))};
  for (std::int64_t span = run; span < std::min<std::int64_t>(length.range().max, INT32_MAX);
       span *= 2) {
    const Expr is_needed = min(max(length - span, 0), 1);
    const Expr chunks =
        is_needed * rows * ceil_div(length, 2 * span) * ceil_div(min(count, 2 * span), chunk);
    launches.push_back(launch(cuda ? ceil_div(chunks, block) : chunks, min(count, chunk)));
  }
  // Two sets of lists, whose entries are a key and a position.
  const std::int64_t entry_bytes = 2 * std::max(size_of(kernel.values[store.value].dtype), 4);
  schedule.scratch_bytes = min(max(length - run, 0), 1) * 2 * runs * min(count, run) * entry_bytes;
  writer.note_magnitude(schedule.scratch_bytes);
  set_phases(schedule, std::move(launches));
  return schedule;
}

}  // namespace

const ScheduleRules kSortRules = {sort_space, sort_default, sort_objection, write_sort};

}  // namespace ks
