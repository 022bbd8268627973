#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/text/terminal.h"
#include "cli/text/units.h"
#include "cli/verbs/db/winners.h"
#include "runtime/program/tuning_key.h"

namespace ks::cli {
namespace {

constexpr std::size_t kConfigsSuggested = 5;

void keep_those_serving(std::vector<Winner>& winners, const std::string& text) {
  std::vector<std::int64_t> sizes;
  for (std::size_t begin = 0, end = 0; end < text.size(); begin = end + 1) {
    end = text.find(',', begin);
    sizes.push_back(
        at_place("--sizes", [&] { return parse_integer(text.substr(begin, end - begin)); }));
  }
  std::erase_if(winners, [&](const Winner& w) { return w.key.bucket != bucket_of(sizes); });
  if (winners.empty()) {
    throw std::invalid_argument(
        fmt::format("--sizes: none of those winners serves {}", format_shape(sizes)));
  }
}

// Another schedule has other parameters, which start from the fastest of its configs.
Config with_schedule(const std::string& name, const Config& config,
                     std::span<const Measurement> timed) {
  std::vector<std::string> names;
  const auto has_it = [&](const Config& other) {
    const auto schedule = other.find(kSchedule);
    if (schedule == other.end()) return false;
    const std::string text = value_text(kSchedule, schedule->second);
    if (std::ranges::count(names, text) == 0) names.push_back(text);
    return name == text || name == std::to_string(schedule->second);
  };
  if (has_it(config)) return config;
  const auto found = std::ranges::find_if(timed, has_it, &Measurement::config);
  if (found != timed.end()) return found->config;
  throw std::invalid_argument(
      fmt::format("--set schedule={}: no search has passed that; {}", name,
                  names.empty() ? "this kernel has one schedule" : "valid values: " + join(names)));
}

Config changed(Config config, const Assignments& settings, std::span<const Measurement> timed) {
  constexpr std::string_view kChoice = "schedule=";
  for (const std::string& setting : settings) {
    if (setting.starts_with(kChoice))
      config = with_schedule(setting.substr(kChoice.size()), config, timed);
  }
  std::vector<std::string> names;
  for (const auto& [name, value] : config) names.push_back(name);
  for (const auto& given : resolve("--set", settings, names)) {
    const std::string& name = names[given.first];
    if (name == kSchedule) continue;
    config[name] = at_place("--set " + name, [&] { return parse_integer(given.second); });
  }
  return config;
}

// Only a config that has been timed is known to be legal, and to give right results on the device.
void change_config(Winner& winner, const Assignments& settings, std::vector<Measurement> timed) {
  std::erase_if(timed, [](const auto& m) { return m.outcome != Measurement::Outcome::Timed; });
  std::ranges::sort(timed, {}, &Measurement::seconds);
  Config config = changed(winner.config, settings, timed);
  if (config == winner.config) return;
  // A winner was checked for overlapping only as it is.
  if (winner.kind != "user") config = without_overlap(config);
  const auto found = std::ranges::find(timed, config, &Measurement::config);
  if (found == timed.end()) {
    std::string message = fmt::format("--set: no search has passed {}", to_string(config));
    for (std::size_t k = 0; k < std::min(timed.size(), kConfigsSuggested); ++k) {
      message += fmt::format("{}\n  {}  {}", k == 0 ? ". The fastest that passed:" : "",
                             to_string(timed[k].config),
                             describe_time(timed[k].seconds, timed[k].estimated));
    }
    throw std::invalid_argument(message);
  }
  winner.config = config;
  winner.seconds = found->seconds;
  winner.spread = found->spread;
  winner.vector_type.clear();  // It takes the descriptor to work that out.
}

std::vector<Winner> choose(const CommonOptions& common, const PinArguments& arguments) {
  Store store(common.db, Store::Purpose::Inspect);
  std::vector<Winner> winners = Selection(common, arguments.kernels).winners(store);
  if (!arguments.sizes.empty()) keep_those_serving(winners, arguments.sizes);
  if (arguments.settings.empty()) return winners;

  if (arguments.undo) throw std::invalid_argument("--set cannot go with --undo");
  if (winners.size() > 1) {
    throw std::invalid_argument(fmt::format(
        "--set is for one winner, and {} match: give a kernel's hash, --sizes or --device",
        winners.size()));
  }
  Winner& winner = winners.front();
  change_config(winner, arguments.settings, store.measurements(winner.key));
  return winners;
}

}  // namespace

bool db_pin(const CommonOptions& common, const PinArguments& arguments) {
  std::vector<Winner> winners = choose(common, arguments);
  Store store(common.db);
  for (Winner& winner : winners) {
    winner.pinned = true;
    if (!(arguments.undo ? store.unpin(winner.key) : store.put_winner(winner)))
      require_sound(store);
    winner = store.find_winner(winner.key).value_or(winner);
  }
  if (arguments.undo && std::ranges::any_of(winners, &Winner::pinned)) {
    throw std::runtime_error("a read-only base pins it too; `db pin --set` can overrule that");
  }

  const Gains gains = gains_of(store);
  if (common.json) {
    print_json({{"db", store.path()}, {"winners", winners_json(winners, gains)}});
  } else {
    print_line(fmt::format("{} {}.", arguments.undo ? "Unpinned" : "Pinned",
                           format_count(std::ssize(winners), "winner")));
    print_winners(winners, gains);
  }
  return true;
}

}  // namespace ks::cli
