// The map schedule: pointwise work, gathers and scatters.

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "codegen/render/functor_writer.h"
#include "codegen/render/prefetch.h"
#include "codegen/schedules/parameters.h"
#include "codegen/schedules/rules.h"

namespace ks {
namespace {

constexpr int kManyTaps = 3;
constexpr std::int64_t kBytesInFlight = 16;  // For each thread, to hide a GPU's memory latency.

// Where indices repeat every 3, 5 or 7 lanes, as when fields of that width are packed into bytes,
// only a multiple of that many lanes has a fixed arrangement.
void add_odd_widths(const Kernel& kernel, std::vector<std::int64_t>& widths) {
  std::int64_t period = 1;
  const auto note = [&](const Expr& cycle) {
    if (!cycle.is_constant() || cycle.constant() <= 0 || cycle.constant() > 8) return;
    period =
        std::max(period, cycle.constant() >> std::countr_zero<std::uint64_t>(cycle.constant()));
  };
  if (kernel.lane_axes.size() > 1) note(kernel.shape[kernel.lane_axes.back()]);
  for (const Access& access : kernel.accesses()) {
    for (const Term& term : access.offset.terms()) {
      for (const AtomPtr& atom : term.factors) note(atom->right);
    }
  }
  if (period == 1) return;
  const std::int64_t widest = widths.back();
  for (std::int64_t width = period; width < widest; width *= 2) widths.push_back(width);
  std::sort(widths.begin(), widths.end());
}

SearchSpace space_of(const Problem& problem) {
  const bool cuda = problem.target.is_cuda();
  SearchSpace space;
  add_packing(problem, cuda ? 256 : 8 * problem.target.register_bytes, space);
  add_odd_widths(problem.kernel, space[0].values);
  space.push_back({"unroll", powers_of_two(1, cuda ? 8 : 4)});
  if (cuda) space.push_back({"block", powers_of_two(64, 1024)});
  add_prefetching(problem, 1, space);
  add_device_parameters(problem, space);
  return space;
}

// Enough packets for a thread to have kBytesInFlight of loads under way, if the device stays full.
std::int64_t cuda_unroll(const Problem& problem, std::int64_t width, std::int64_t waves) {
  const Kernel& kernel = problem.kernel;
  std::map<int, double> by_buffer;  // Several loads of one buffer mostly share a window.
  for (const Access& access : kernel.accesses()) {
    if (access.load == kNoValue) continue;
    double& bytes = by_buffer[access.buffer];
    bytes = std::max(bytes, kernel.footprint(access, problem.sizes));
  }
  double bytes_read = 0;
  for (const auto& [buffer, bytes] : by_buffer) bytes_read += bytes;
  const std::int64_t packets = element_count(kernel.shape).evaluate(problem.sizes) / width;
  // The margin keeps a small broadcast operand from halving the result.
  const double wanted =
      1.25 * kBytesInFlight * static_cast<double>(packets) / std::max(bytes_read, 1.0);
  const std::int64_t packet_bytes = width * widest_lane(problem);
  const std::int64_t most = std::min({2 * waves, 64 / packet_bytes, width == 1 ? 8L : 4L});
  return powers_of_two(1, static_cast<std::int64_t>(std::min(wanted, static_cast<double>(most))))
      .back();
}

Config default_of(const Problem& problem, Variant variant) {
  Config config{{"unroll", 1}};
  choose_packing(problem, variant, natural_width(problem, 2), space_of(problem), config);
  choose_prefetching(problem, 1, config);
  choose_device_parameters(problem, config);
  if (problem.target.is_cuda()) {
    const std::int64_t waves = element_count(problem.kernel.shape).evaluate(problem.sizes) /
                               (config["width"] * 2048 * problem.target.processors);
    config["block"] = waves > 0 ? 256 : 128;
    config["unroll"] = cuda_unroll(problem, config["width"], waves);
  }
  return config;
}

std::string objection(const Problem& problem, const Config& config) {
  const std::int64_t bytes = config.at("width") * config.at("unroll") * widest_lane(problem);
  if (bytes <= (problem.target.is_cuda() ? 256 : 8 * problem.target.register_bytes) ||
      config.at("unroll") == 1)
    return {};
  return "width x unroll needs more registers than a thread has";
}

Code write_body(KernelWriter& writer, const LaneFacts& facts, bool streaming) {
  FunctorWriter functor(writer, facts, streaming);
  functor.write(all_effects(writer.kernel()));
  return functor.code();
}

// Padding makes tests that come out one way in all but the packets at its edge. Those that are
// clear of it get a body of their own, with plain loads and whole-word fields.
struct Interior {
  std::map<ValueId, bool> outcomes;
  std::vector<std::string> conditions;
};

Interior find_interior(KernelWriter& writer, const LaneFacts& facts) {
  // A test that all lanes share is cheap, unless it is made for each tap of a window.
  const bool has_many_taps = !writer.problem().target.is_cuda() &&
                             std::ranges::count_if(facts.windows(), [](const Window& window) {
                               return window.mask != kNoValue;
                             }) >= kManyTaps;
  Interior interior;
  for (const ValueId id : writer.kernel().live_values()) {
    const LaneFact& fact = facts[id];
    if (writer.kernel().values[id].kind != ValueKind::Test || (fact.uniform && !has_many_taps) ||
        fact.is_constant() || !fact.spread || fact.index.uses(AtomKind::Indirect)) {
      continue;
    }
    const std::int64_t above = upper_bound(fact.index).evaluate(writer.problem().sizes);
    const std::int64_t below = -lower_bound(fact.index).evaluate(writer.problem().sizes);
    if (std::max(above, below) < 3 * std::min(above, below)) continue;
    const bool holds = interior.outcomes[id] = above > below;
    const auto [low, high] =
        std::minmax_element(fact.spread->offsets.begin(), fact.spread->offsets.end());
    const std::string nearest =
        writer.print(fact.spread->base + (holds ? *low : *high), loop_variable);
    interior.conditions.push_back(nearest + (holds ? " >= 0" : " < 0"));
  }
  return interior;
}

// Whether a warp can read its windows of odd sizes together: see
// templates/cuda/schedule/coalesced.h.
bool reads_coalesced(KernelWriter& writer, const LaneFacts& facts) {
  constexpr std::int64_t kWidestLoad = 16;
  const Layout& layout = facts.layout();
  if (layout.segments != 1 && layout.has_tail()) return false;
  const Expr packets = ceil_div(layout.columns, layout.width);
  const Expr item = Expr::variable(AtomKind::Loop, kSegment, layout.segments) * packets +
                    Expr::variable(AtomKind::Loop, kPacket, packets);

  std::map<int, int> element_bytes;  // By buffer.
  for (const Window& window : facts.windows()) {
    if (std::has_single_bit<std::uint64_t>(window.count)) continue;
    const int size = size_of(writer.kernel().buffers[window.buffer].dtype);
    const std::int64_t bytes = window.count * size;
    const Expr start = (window.base + window.first - item * window.count) * size;
    if (window.mask != kNoValue || bytes + 4 - std::gcd(bytes, 4) > kWidestLoad ||
        !start.is_constant() || start.constant() % kWidestLoad != 0) {
      return false;
    }
    element_bytes[window.buffer] = size;
  }
  return !element_bytes.empty() && std::ranges::all_of(element_bytes, [&](const auto& entry) {
    return writer.alignment(entry.first, 0, kWidestLoad / entry.second) == kWidestLoad;
  });
}

Schedule write(KernelWriter& writer, const Config& config, Code& body) {
  const Layout layout = layout_for(writer.kernel(), config);
  const bool streaming = config.at("stream") != 0;
  const LaneFacts facts(writer.kernel(), layout);
  Code functor;
  if (value_of(config, "prefetch") != 0)
    functor = prefetches(writer, facts, lead_along_line(layout), streaming);
  const Interior interior = find_interior(writer, facts);
  if (!interior.outcomes.empty()) {
    Code fast =
        write_body(writer, LaneFacts(writer.kernel(), layout, interior.outcomes), streaming);
    fast.line("return;");
    functor.block(fmt::format("if (at.kWhole && {}) {{", fmt::join(interior.conditions, " && ")),
                  fast, "}");
  }
  functor.append(write_body(writer, facts, streaming));
  body.block(fmt::format("for_each_packet<Config>(tasks, {}, [&](auto at) KS_LAMBDA {{",
                         lattice_of(writer, layout)),
             functor, "});");

  Schedule schedule{.header = "map.h",
                    .width = layout.width,
                    .constants = {{"kTail", layout.has_tail()},
                                  {"kUnroll", config.at("unroll")},
                                  {"kStreaming", streaming}}};
  if (writer.problem().target.is_cuda()) {
    const std::int64_t block = config.at("block");
    const std::int64_t in_block = block * config.at("unroll");
    const Expr packets = layout.packets_per_line();
    schedule.constants.emplace_back("kBlock", block);
    schedule.constants.emplace_back("kRagged", layout.has_tail() || mod(packets, in_block) != 0);
    schedule.constants.emplace_back("kCoalesced",
                                    interior.outcomes.empty() && reads_coalesced(writer, facts));
    schedule.launches = {{ceil_div(packets, in_block), static_cast<int>(block)}};
  } else {
    schedule.launches = {cpu_launch(config, layout.packets_per_line(), layout.width)};
  }
  return schedule;
}

}  // namespace

const ScheduleRules kMapRules = {space_of, default_of, objection, write};

}  // namespace ks
