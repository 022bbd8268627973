#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "codegen/render/config.h"

namespace ks {

inline constexpr std::size_t kLargestPool = 20'000;

// The legal points of a space. Of one with more than `most` points, those of a seeded sample.
std::vector<Config> legal_configs(const SearchSpace& space,
                                  const std::function<bool(const Config&)>& is_legal,
                                  std::uint64_t seed, std::size_t most = kLargestPool);

}  // namespace ks
