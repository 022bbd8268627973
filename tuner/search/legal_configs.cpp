#include "tuner/search/legal_configs.h"

#include <random>
#include <set>
#include <utility>

namespace ks {

std::vector<Config> legal_configs(const SearchSpace& space,
                                  const std::function<bool(const Config&)>& is_legal,
                                  std::uint64_t seed, std::size_t most) {
  std::uint64_t size = 1;
  for (const Parameter& parameter : space) size *= parameter.values.size();

  std::set<std::uint64_t> points;
  std::mt19937_64 random(seed);
  while (points.size() < size && points.size() < most) {
    points.insert(size <= most ? points.size() : random() % size);
  }

  std::vector<Config> configs;
  for (std::uint64_t digits : points) {
    Config config;
    for (const Parameter& parameter : space) {
      config[parameter.name] = parameter.values[digits % parameter.values.size()];
      digits /= parameter.values.size();
    }
    if (is_legal(config)) configs.push_back(std::move(config));
  }
  return configs;
}

}  // namespace ks
