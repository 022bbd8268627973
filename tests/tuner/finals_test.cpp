#include "tuner/measure/finals.h"

#include <gtest/gtest.h>

#include <random>

#include "tuner/measure/statistics.h"

namespace ks {
namespace {

Finalist finalist(std::int64_t id, bool is_challenger, std::vector<double> seconds = {1}) {
  return {.config = {{"id", id}}, .seconds = std::move(seconds), .is_challenger = is_challenger};
}

// How often, in 200 races on a machine that drifts by 30% and jitters by 3%, the default loses.
int upsets(double challenger_time) {
  std::mt19937 random(1);
  std::normal_distribution jitter(1.0, 0.03);
  int count = 0;
  for (int trial = 0; trial < 200; ++trial) {
    // The challenger comes with a lucky sample.
    std::vector finalists = {finalist(0, false), finalist(1, true, {0.1})};
    double drift = 1;
    const auto time = [&](const Finalist& f) {
      drift += 0.3 / 82;
      return drift * jitter(random) * (f.is_challenger ? challenger_time : 1);
    };
    race(finalists, time, [] { return true; });
    count += choose_winner(finalists, false).is_challenger;
  }
  return count;
}

TEST(Finals, NoiseSeldomWinsAndARealGainDoes) {
  EXPECT_LE(upsets(1.0), 2);
  EXPECT_GE(upsets(0.93), 198);
}

TEST(Finals, InterleavesAndDropsAFinalistThatFails) {
  std::vector finalists = {finalist(0, false), finalist(1, true), finalist(2, true)};
  std::string order;
  const auto time = [&](const Finalist& f) -> std::optional<double> {
    order += std::to_string(f.config.at("id"));
    return order == "0121" ? std::nullopt : std::optional(1.0);
  };
  race(finalists, time, [] { return false; });
  EXPECT_EQ(order, "012120022002");
  ASSERT_EQ(finalists.size(), 2);
  EXPECT_EQ(finalists[1].seconds.size(), 5);
}

TEST(Finals, TiesGoToTheDefaultAndThenToTheStoredWinner) {
  const auto winner = [](double stored, double first, double second) {
    const std::vector finalists = {finalist(0, false), finalist(1, false, {stored}),
                                   finalist(2, true, {first}), finalist(3, true, {second})};
    return choose_winner(finalists, true).config.at("id");
  };
  EXPECT_EQ(winner(1, 1, 0.995), 0);
  EXPECT_EQ(winner(0.8, 0.8, 0.799), 1);
  EXPECT_EQ(winner(0.8, 0.7, 0.699), 3);
  EXPECT_EQ(winner(1.5, 1.2, 1.1), 0);
}

TEST(Statistics, QuantilesMatchNumPy) {
  EXPECT_EQ(median({9, 1, 4, 2}), 3);
  EXPECT_EQ(interquartile_range({9, 1, 4, 2}), 3.5);
  EXPECT_EQ(interquartile_range({7}), 0);
}

}  // namespace
}  // namespace ks
