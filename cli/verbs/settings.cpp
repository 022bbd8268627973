#include "cli/verbs/settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "cli/text/units.h"
#include "cli/verbs/arguments.h"

namespace ks::cli {
namespace {

std::string list_values(const std::vector<std::int64_t>& values) {
  std::vector<std::string> texts;
  for (const std::int64_t value : values) texts.push_back(std::to_string(value));
  return join(texts);
}

void apply(const Config& changes, const Problem& problem, Config& config) {
  SearchSpace changed = search_space(problem);
  std::erase_if(changed, [&](const Parameter& p) { return !changes.contains(p.name); });
  for (const auto& [name, values] : changed) {
    config[name] = changes.at(name);
    if (std::ranges::count(values, config[name]) == 0) {
      throw std::invalid_argument(fmt::format("--set {}={}: valid values for this {} kernel: {}",
                                              name, config[name], skeleton_name(problem.kernel),
                                              list_values(values)));
    }
  }

  const std::string objection = objection_to(problem, config);
  if (objection.empty()) return;
  std::string message = fmt::format("--set: {} is not legal: {}", to_string(config), objection);
  for (Parameter& parameter : search_space(problem)) {
    std::erase_if(parameter.values, [&](std::int64_t value) {
      Config neighbour = config;
      neighbour[parameter.name] = value;
      return !objection_to(problem, neighbour).empty();
    });
    if (parameter.values.empty()) continue;
    message += fmt::format("\n  it is valid with {} set to: {}", parameter.name,
                           list_values(parameter.values));
  }
  throw std::invalid_argument(message);
}

}  // namespace

void apply_settings(const Assignments& settings, std::span<const Problem> problems,
                    std::span<Config> configs) {
  std::vector<std::string> names;
  for (const Config& config : configs) {
    for (const auto& [name, value] : config) {
      if (std::ranges::count(names, name) == 0) names.push_back(name);
    }
  }
  Config changes;
  for (const auto& given : resolve("--set", settings, names)) {
    const std::string& name = names[given.first];
    changes[name] = at_place("--set " + name, [&] { return parse_integer(given.second); });
  }
  for (std::size_t k = 0; k < problems.size(); ++k) apply(changes, problems[k], configs[k]);
}

}  // namespace ks::cli
