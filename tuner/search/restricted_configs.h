#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "codegen/render/config.h"

namespace ks {

struct Restriction {
  std::vector<std::string> parameters;
  std::function<bool(const Config&)> holds;  // It looks only at those.
};

struct ConfigPool {
  std::vector<Config> configs;
  bool is_whole = true;  // If not, it is a seeded sample.
};

// The points of a space that pass every restriction, or `most` of them. Each restriction is tried
// as soon as its parameters have values, so time and memory are bounded however large the space is.
ConfigPool restricted_configs(const SearchSpace& space, std::span<const Restriction> restrictions,
                              std::uint64_t seed, std::size_t most);

}  // namespace ks
