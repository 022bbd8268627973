#include "tuner/search/search.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include "tuner/search/legal_configs.h"

namespace ks {
namespace {

std::vector<Config> grid(int parameters, std::int64_t values, std::size_t most = 20'000) {
  SearchSpace space;
  for (int p = 0; p < parameters; ++p) {
    space.push_back({std::string(1, static_cast<char>('a' + p))});
    for (std::int64_t v = 0; v < values; ++v) space.back().values.push_back(1 << v);
  }
  return legal_configs(space, [](const Config&) { return true; }, 0, most);
}

// Times for a made-up kernel: a bowl around a random config, with one parameter that does not
// matter, two that interact, some roughness, and a corner that fails.
std::vector<std::optional<double>> landscape(const std::vector<Config>& configs, unsigned seed) {
  std::mt19937 random(seed);
  const double best_a = random() % 5;
  const double best_b = random() % 5;
  const double best_c = random() % 7;
  std::vector<std::optional<double>> times;
  for (const Config& config : configs) {
    const double a = std::log2(config.at("a")) - best_a;
    const double b = std::log2(config.at("b")) - best_b;
    const double c = std::log2(config.at("c")) - best_c;
    const double rough = 1 + 1e-4 * static_cast<double>(random() % 200);
    const double time = (1 + 0.3 * std::abs(a) + 0.2 * std::abs(a + b) + 0.1 * c * c) * rough;
    times.push_back(config.at("a") * config.at("b") > 256 ? std::nullopt : std::optional(time));
  }
  return times;
}

// The candidates in the order asked, with up to `ahead` of them waiting for their results.
std::vector<int> replay(Search& search, const std::vector<std::optional<double>>& times,
                        std::size_t evaluations, std::size_t ahead = 1) {
  std::vector<int> order;
  while (order.size() < evaluations) {
    const std::optional<int> candidate = search.ask();
    if (!candidate) break;
    order.push_back(*candidate);
    if (order.size() < ahead) continue;
    const int answered = order[order.size() - ahead];
    search.tell(answered, times[answered]);
  }
  return order;
}

double best_of(const std::vector<int>& order, const std::vector<std::optional<double>>& times) {
  double best = INFINITY;
  for (const int candidate : order) best = std::min(best, times[candidate].value_or(INFINITY));
  return best;
}

TEST(Search, ExhaustsASpaceWithoutRepeats) {
  const std::vector<Config> configs = grid(3, 6);  // More than the model ever holds.
  using Times = std::vector<std::optional<double>>;
  const std::vector<Times> cases = {
      landscape(configs, 1),
      Times(configs.size(), std::nullopt),
      Times(configs.size(), 1.0),
      Times(configs.size(), 0.0),
  };
  for (const auto& times : cases) {
    Search search(configs, 0);
    const std::vector<int> order = replay(search, times, 1000, 3);
    EXPECT_EQ(order.size(), configs.size());
    EXPECT_EQ(std::set(order.begin(), order.end()).size(), configs.size());
  }
}

TEST(Search, TakesASpaceWithNoParameters) {
  Search search(grid(0, 0), 0);
  EXPECT_EQ(search.ask(), 0);
  EXPECT_EQ(search.ask(), std::nullopt);
}

TEST(Search, StartsWithSuggestionsThatAreNotAlreadyKnown) {
  Search search(grid(2, 5), 0);
  for (const int candidate : {7, 3, 7, 11}) search.suggest(candidate);
  search.tell(3, 1.0);
  EXPECT_EQ(search.ask(), 7);
  EXPECT_EQ(search.ask(), 11);
}

TEST(Search, TakesItsFirstStepsBesideTheSuggestion) {
  const std::vector<Config> configs = grid(2, 9);
  Search search(configs, 0);
  search.suggest(4 * 9 + 4);
  EXPECT_EQ(search.ask(), 4 * 9 + 4);
  for (int step = 0; step < 3; ++step) {
    const Config& config = configs[search.ask().value()];
    const std::int64_t product = config.at("a") * config.at("b");
    EXPECT_TRUE((config.at("a") == 16 || config.at("b") == 16) &&
                (product == 128 || product == 512));
  }
}

// 40 random picks of these 2,401 come within 5% of the optimum about one time in nine.
TEST(Search, FindsTheOptimumOfALargeSpaceInAFewSteps) {
  const std::vector<Config> configs = grid(4, 7);
  for (const std::size_t ahead : {1, 4}) {
    int found = 0;
    for (unsigned seed = 0; seed < 10; ++seed) {
      const auto times = landscape(configs, seed);
      Search search(configs, seed);
      found += best_of(replay(search, times, 40, ahead), times) < 1.05;
    }
    EXPECT_GE(found, 8) << ahead << " ahead";
  }
}

TEST(Search, ResumesFromResultsThatItDidNotAskFor) {
  const std::vector<Config> configs = grid(4, 7);
  constexpr int kEvery = 37;
  int found = 0;
  for (unsigned seed = 0; seed < 10; ++seed) {
    const auto times = landscape(configs, seed);
    Search search(configs, seed);
    for (int stored = 0; stored < std::ssize(configs); stored += kEvery) {
      search.tell(stored, times[stored]);
    }
    const std::vector<int> more = replay(search, times, 10);
    for (const int candidate : more) EXPECT_NE(candidate % kEvery, 0);
    found += best_of(more, times) < 1.05;
  }
  EXPECT_GE(found, 8);
}

TEST(Search, DependsOnlyOnItsSeed) {
  const std::vector<Config> configs = grid(4, 5);
  const auto order = [&](std::uint64_t seed) {
    Search search(configs, seed);
    return replay(search, landscape(configs, 0), 20);
  };
  EXPECT_EQ(order(5), order(5));
  EXPECT_NE(order(5), order(6));
}

TEST(LegalConfigs, ListsASmallSpaceAndSamplesAHugeOne) {
  const auto is_legal = [](const Config& c) { return c.at("x") * c.at("y") < 8; };
  EXPECT_EQ(
      legal_configs({{"x", {1, 4}}, {"y", {1, 2}}}, is_legal, 0),
      (std::vector<Config>{{{"x", 1}, {"y", 1}}, {{"x", 4}, {"y", 1}}, {{"x", 1}, {"y", 2}}}));

  const std::vector<Config> sample = grid(12, 10, 300);
  EXPECT_EQ(std::set(sample.begin(), sample.end()).size(), 300);
  std::set<std::int64_t> last_values;
  for (const Config& config : sample) last_values.insert(config.at("l"));
  EXPECT_EQ(last_values.size(), 10);
}

}  // namespace
}  // namespace ks
