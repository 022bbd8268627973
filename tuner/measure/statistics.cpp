#include "tuner/measure/statistics.h"

#include <algorithm>
#include <cmath>

namespace ks {
namespace {

// A smaller gain is not worth a change of config, which may change the order of a sum.
constexpr double kLeastGain = 0.01;

double quantile(std::vector<double>& samples, double share) {
  std::sort(samples.begin(), samples.end());
  const double place = share * static_cast<double>(samples.size() - 1);
  const auto below = static_cast<std::size_t>(place);
  const std::size_t above = std::min(below + 1, samples.size() - 1);
  return std::lerp(samples[below], samples[above], place - static_cast<double>(below));
}

}  // namespace

double median(std::vector<double> samples) { return quantile(samples, 0.5); }

double interquartile_range(std::vector<double> samples) {
  return quantile(samples, 0.75) - quantile(samples, 0.25);
}

// A sign test, which no outlier sways. Between equals, n rounds give n/2 wins with a deviation of
// sqrt(n)/2, and the challenger must exceed that by two deviations.
bool is_clearly_ahead(std::span<const double> challenger, std::span<const double> holder,
                      bool estimated) {
  const std::size_t rounds = std::min(challenger.size(), holder.size());
  double wins = 0;
  for (std::size_t i = 0; i < rounds; ++i) wins += challenger[i] < (1 - kLeastGain) * holder[i];
  const auto n = static_cast<double>(rounds);
  return wins > n / 2 + (estimated ? 0 : std::sqrt(n));
}

}  // namespace ks
