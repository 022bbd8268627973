#include "tuner/search/restricted_configs.h"

#include <gtest/gtest.h>

#include <set>

#include "tuner/search/search.h"

namespace ks {
namespace {

SearchSpace digits_named(std::string_view letters) {
  SearchSpace space;
  for (const char letter : letters) space.push_back({{letter}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9}});
  return space;
}

Restriction same(const std::string& a, const std::string& b) {
  return {{a, b}, [=](const Config& config) { return config.at(a) == config.at(b); }};
}

TEST(RestrictedConfigs, AFewAmongATrillionAreAllFound) {
  const SearchSpace space = digits_named("abcdefghijkl");
  std::vector<Restriction> restrictions;
  for (std::size_t k = space.size() - 1; k > 1; --k)
    restrictions.push_back(same(space[k].name, space[k - 1].name));

  std::set<Config> expected;
  for (int number = 0; number < 100; ++number) {
    Config config;
    for (const Parameter& parameter : space) config[parameter.name] = number % 10;
    config["a"] = number / 10;
    expected.insert(config);
  }
  const ConfigPool pool = restricted_configs(space, restrictions, 0, 1000);
  EXPECT_TRUE(pool.is_whole);
  EXPECT_EQ(std::set(pool.configs.begin(), pool.configs.end()), expected);
}

TEST(RestrictedConfigs, ASampleIsLegalAndSpreadOut) {
  const std::vector restrictions = {same("a", "x")};
  const ConfigPool pool =
      restricted_configs(digits_named("abcdefghijklmnopqrstuvwx"), restrictions, 1, 1000);
  EXPECT_FALSE(pool.is_whole);
  ASSERT_EQ(pool.configs.size(), 1000);
  std::map<std::pair<std::string, std::int64_t>, int> counts;
  for (const Config& config : pool.configs) {
    EXPECT_EQ(config.at("a"), config.at("x"));
    for (const auto& setting : config) ++counts[setting];
  }
  EXPECT_EQ(counts.size(), 240);
  for (const auto& [setting, count] : counts) EXPECT_NEAR(count, 100, 45) << setting.first;
}

TEST(RestrictedConfigs, AHopelessWalkEnds) {
  Restriction never{.holds = [](const Config&) { return false; }};
  const SearchSpace space = digits_named("abcdefghijkl");
  for (const Parameter& parameter : space) never.parameters.push_back(parameter.name);
  const ConfigPool pool = restricted_configs(space, {&never, 1}, 0, 1000);
  EXPECT_TRUE(pool.configs.empty());
  EXPECT_FALSE(pool.is_whole);
}

TEST(RestrictedConfigs, ASearchTakesMoreOfThemAsItGoes) {
  std::vector<Config> configs;
  for (int k = 0; k < 8; ++k) configs.push_back({{"a", 2 * k}});
  Search search(configs, 0);
  std::set<int> asked;
  while (const std::optional<int> next = search.ask()) {
    EXPECT_TRUE(asked.insert(*next).second);
    search.tell(*next, 1.0 + *next);
    if (asked.size() != 6) continue;
    for (int k = 0; k < 8; ++k) configs.push_back({{"a", 2 * k + 1}});
    search.grow(configs);
  }
  EXPECT_EQ(asked.size(), 16);
}

}  // namespace
}  // namespace ks
