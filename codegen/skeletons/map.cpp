// The map skeleton: pointwise work, gathers and scatters.

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "codegen/render/functor_writer.h"
#include "codegen/skeletons/parameters.h"
#include "codegen/skeletons/skeleton.h"

namespace ks {
namespace {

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
  add_device_parameters(problem, space);
  return space;
}

Config default_of(const Problem& problem, Variant variant) {
  Config config{{"unroll", 1}};
  choose_packing(problem, variant, natural_width(problem, 2), space_of(problem), config);
  choose_device_parameters(problem, config);
  if (problem.target.is_cuda()) {
    const std::int64_t packets =
        element_count(problem.kernel.shape).evaluate(problem.sizes) / config["width"];
    const bool fills_device = packets >= 2048 * std::int64_t{problem.target.processors};
    config["block"] = fills_device ? 256 : 128;
    if (fills_device) {
      const std::int64_t wanted = kBytesInFlight / (config["width"] * widest_lane(problem));
      config["unroll"] = powers_of_two(1, std::min<std::int64_t>(wanted, 4)).back();
    }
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
  Interior interior;
  for (const ValueId id : writer.kernel().live_values()) {
    const LaneFact& fact = facts[id];
    if (writer.kernel().values[id].kind != ValueKind::Test || fact.uniform || fact.is_constant() ||
        !fact.spread || fact.index.uses(AtomKind::Indirect)) {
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

Schedule write(KernelWriter& writer, const Config& config, Code& body) {
  const Layout layout = layout_for(writer.kernel(), config);
  const bool streaming = config.at("stream") != 0;
  const LaneFacts facts(writer.kernel(), layout);
  Code functor;
  if (const Interior interior = find_interior(writer, facts); !interior.outcomes.empty()) {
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
    schedule.constants.emplace_back("kBlock", block);
    schedule.launches = {{ceil_div(layout.packets_per_line(), block * config.at("unroll")),
                          static_cast<int>(block)}};
  } else {
    schedule.launches = {cpu_launch(config, layout.packets_per_line(), layout.width)};
  }
  return schedule;
}

}  // namespace

const SkeletonRules kMapRules = {space_of, default_of, objection, write};

}  // namespace ks
