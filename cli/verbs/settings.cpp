#include "cli/verbs/settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "cli/text/units.h"
#include "cli/verbs/arguments.h"

namespace ks::cli {
namespace {

std::string list_values(const Parameter& parameter) {
  std::vector<std::string> texts;
  for (const std::int64_t value : parameter.values)
    texts.push_back(value_text(parameter.name, value));
  return join(texts);
}

// The space of the config's schedule.
SearchSpace space_for(const Problem& problem, const Config& config) {
  for (SearchSpace& space : search_spaces(problem)) {
    const auto named = config.find(kSchedule);
    if (named != config.end() && space.back().values[0] == named->second) return std::move(space);
  }
  return search_space(problem);
}

// Another schedule has other parameters, which start from its own defaults.
void choose_schedule(const std::string& name, const Problem& problem, Config& config) {
  std::vector<std::string> names;
  for (Config& each : default_configs(problem)) {
    const auto schedule = each.find(kSchedule);
    if (schedule == each.end()) return;
    if (names.emplace_back(value_text(kSchedule, schedule->second)) != name) continue;
    if (std::ranges::count(config, *schedule) == 0) config = std::move(each);
    return;
  }
  throw std::invalid_argument(fmt::format("--set schedule={}: valid values for this {} kernel: {}",
                                          name, kind_name(problem.kernel), join(names)));
}

void apply(const Config& changes, const Problem& problem, Config& config) {
  SearchSpace changed = space_for(problem, config);
  std::erase_if(changed, [&](const Parameter& p) { return !changes.contains(p.name); });
  // A winner was checked for overlapping only as it is.
  const auto overlap = changes.find(kOverlap);
  if (!changed.empty() || (overlap != changes.end() && overlap->second == 0))
    config = without_overlap(config);
  for (const Parameter& parameter : changed) {
    const auto& [name, values] = parameter;
    config[name] = changes.at(name);
    if (std::ranges::count(values, config[name]) == 0) {
      throw std::invalid_argument(fmt::format("--set {}={}: valid values for this {} kernel: {}",
                                              name, config[name], kind_name(problem.kernel),
                                              list_values(parameter)));
    }
  }

  const std::string objection = objection_to(problem, config);
  if (objection.empty() || changes.empty()) return;
  std::string message = fmt::format("--set: {} is not legal: {}", to_string(config), objection);
  for (Parameter& parameter : space_for(problem, config)) {
    std::erase_if(parameter.values, [&](std::int64_t value) {
      Config neighbour = config;
      neighbour[parameter.name] = value;
      return !objection_to(problem, neighbour).empty();
    });
    if (parameter.values.empty()) continue;
    message +=
        fmt::format("\n  it is valid with {} set to: {}", parameter.name, list_values(parameter));
  }
  throw std::invalid_argument(message);
}

}  // namespace

void apply_settings(const Assignments& settings, std::span<const Problem> problems,
                    std::span<Config> configs) {
  constexpr std::string_view kChoice = "schedule=";
  for (const std::string& setting : settings) {
    for (std::size_t k = 0; setting.starts_with(kChoice) && k < problems.size(); ++k)
      choose_schedule(setting.substr(kChoice.size()), problems[k], configs[k]);
  }
  std::vector<std::string> names;
  for (const Config& config : configs) {
    for (const auto& [name, value] : config) {
      if (std::ranges::count(names, name) == 0) names.push_back(name);
    }
  }
  Config changes;
  for (const auto& given : resolve("--set", settings, names)) {
    const std::string& name = names[given.first];
    if (name == kSchedule) continue;
    changes[name] = at_place("--set " + name, [&] { return parse_integer(given.second); });
  }
  for (std::size_t k = 0; k < problems.size(); ++k) apply(changes, problems[k], configs[k]);
}

}  // namespace ks::cli
