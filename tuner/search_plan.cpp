#include "tuner/search_plan.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <stdexcept>
#include <utility>

#include "codegen/ir/kernel.h"
#include "codegen/render/legality.h"
#include "codegen/user/user_launch.h"
#include "tuner/search/legal_configs.h"
#include "tuner/search/restricted_configs.h"

namespace ks {
namespace {

constexpr std::size_t kTimedAgain = 2;
constexpr int kNeighbours = 4;
constexpr double kHopelessRival = 2;  // Tuning seldom gains this much over a default.

// Distinct legal configs, each with the number of its first mention.
class Roster {
 public:
  explicit Roster(const Problem& problem) : legality_(problem) {}

  const std::vector<SearchSpace>& spaces() const { return legality_.spaces(); }
  bool is_legal(const Config& config) const { return legality_.objection_to(config).empty(); }
  int size() const { return static_cast<int>(configs_.size()); }

  int add(const Config& config) {
    const auto [entry, is_new] = numbers_.try_emplace(config, size());
    if (is_new) configs_.push_back(config);
    return entry->second;
  }

  std::vector<Config> take() { return std::move(configs_); }

 private:
  Legality legality_;
  std::vector<Config> configs_;
  std::map<Config, int> numbers_;
};

std::vector<Restriction> restrictions_of(const UserKernel& kernel, const DimValues& dims) {
  const DimValues values = evaluate(kernel.sizes, dims);
  const std::vector<Expr> sizes(values.begin(), values.end());
  std::vector<Restriction> restrictions;
  for (const auto* formulas : {&kernel.file.restrictions, &kernel.file.guards}) {
    for (const Formula& formula : *formulas) {
      const auto holds = [&kernel, &formula, sizes](const Config& config) {
        try {
          return evaluate(formula, kernel, config, sizes) != 0;
        } catch (const std::invalid_argument&) {
          return false;  // It divides by zero, or overflows.
        }
      };
      restrictions.push_back({parameters_in(formula, kernel), holds});
    }
  }
  return restrictions;
}

ConfigPool pool_of(const Problem& problem, const SearchSpace& space, const Roster& roster,
                   std::uint64_t seed) {
  const auto is_legal = [&](const Config& config) { return roster.is_legal(config); };
  if (!problem.kernel.user) return {legal_configs(space, is_legal, seed)};
  ConfigPool pool = restricted_configs(space, restrictions_of(*problem.kernel.user, problem.sizes),
                                       seed, kLargestPool);
  std::erase_if(pool.configs, std::not_fn(is_legal));
  return pool;
}

std::vector<Config> fastest(std::vector<Measurement> stored) {
  std::erase_if(stored, [](const auto& m) { return m.outcome != Measurement::Outcome::Timed; });
  std::stable_sort(stored.begin(), stored.end(),
                   [](const auto& a, const auto& b) { return a.seconds < b.seconds; });
  std::vector<Config> configs;
  for (std::size_t i = 0; i < std::min(stored.size(), kTimedAgain); ++i) {
    configs.push_back(stored[i].config);
  }
  return configs;
}

}  // namespace

SearchPlan plan_search(const Problem& problem, const TuningKey& key, Store& store,
                       std::uint64_t seed, bool is_busy) {
  Roster roster(problem);
  roster.add(default_config(problem));
  std::optional<Winner> incumbent = store.find_winner(key);
  // Whichever config wins is checked for that anew.
  if (incumbent && !incumbent->pinned) incumbent->config = without_overlap(incumbent->config);
  if (incumbent && roster.is_legal(incumbent->config)) roster.add(incumbent->config);
  const int required = roster.size();

  std::vector<Measurement> stored = store.measurements(key);
  std::erase_if(stored, [&](const Measurement& m) {
    // What a user's source lacked, such as a library's header, may have been installed since.
    if (problem.kernel.user && m.outcome == Measurement::Outcome::CompileError) return true;
    return m.config.contains(kOverlap) || !roster.is_legal(m.config) ||
           (!is_busy && m.detail.ends_with(kBusyMark));
  });
  for (const Config& config : fastest(stored)) roster.add(config);
  const int fresh = roster.size();

  if (const Config guess = promising_config(problem); roster.is_legal(guess)) roster.add(guess);
  std::vector<int> rivals;
  for (const Config& config : default_configs(problem) | std::views::drop(1))
    rivals.push_back(roster.add(config));
  const int guessed = roster.size();
  std::vector<Winner> neighbours = store.winners_of(key.kernel);
  std::stable_partition(neighbours.begin(), neighbours.end(),
                        [&](const Winner& winner) { return winner.key.device == key.device; });
  for (const Winner& neighbour : neighbours) {
    const bool has_room = roster.size() < guessed + kNeighbours;
    const Config config = without_overlap(neighbour.config);
    if (has_room && roster.is_legal(config)) roster.add(config);
  }
  const int suggested = roster.size();

  std::vector<std::pair<int, double>> results;
  for (const Measurement& measurement : stored) {
    const int number = roster.add(measurement.config);
    if (number >= fresh) results.emplace_back(number, measurement.seconds);
  }
  bool is_sample = false;
  for (const SearchSpace& space : roster.spaces()) {
    const ConfigPool pool = pool_of(problem, space, roster, seed);
    for (const Config& config : pool.configs) roster.add(config);
    is_sample |= !pool.is_whole;
  }

  std::vector<Config> configs = roster.take();
  Search search(configs, seed);
  for (int number = 0; number < suggested; ++number) search.suggest(number);
  for (const auto& [number, seconds] : results) {
    search.tell(number, seconds > 0 ? std::optional(seconds) : std::nullopt);
  }
  SearchPlan plan{
      std::move(configs),   std::move(search), required, static_cast<int>(results.size()),
      std::move(incumbent), std::move(rivals), is_sample};
  double best = HUGE_VAL;
  for (const Measurement& measurement : stored) {
    if (measurement.seconds > 0) best = std::min(best, measurement.seconds);
  }
  for (const auto& [number, seconds] : results) plan.judge_rival(number, seconds, best);
  return plan;
}

void SearchPlan::add_neighbours(const Problem& problem, int number) {
  if (!is_sample) return;
  const std::size_t known = configs.size();
  for (const auto& [name, values] : search_space(problem)) {
    const auto place = std::ranges::find(values, configs[number].at(name)) - values.begin();
    for (const auto next : {place - 1, place + 1}) {
      if (next < 0 || next >= std::ssize(values)) continue;
      Config neighbour = configs[number];
      neighbour[name] = values[next];
      if (objection_to(problem, neighbour).empty() && std::ranges::count(configs, neighbour) == 0)
        configs.push_back(std::move(neighbour));
    }
  }
  if (configs.size() > known) search.grow(configs);
}

void SearchPlan::judge_rival(int number, double seconds, double best_seconds) {
  if (std::ranges::count(rivals, number) == 0 || seconds <= kHopelessRival * best_seconds) return;
  const auto schedule = *configs[number].find(kSchedule);
  for (int other = required; other < std::ssize(configs); ++other) {
    if (std::ranges::count(configs[other], schedule) != 0) search.drop(other);
  }
}

}  // namespace ks
