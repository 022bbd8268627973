#pragma once

// What passes between stores: configs and descriptors, and never code (docs/store.md).

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/store/store.h"

namespace ks {

struct Exchange {
  std::vector<Winner> winners;
  std::map<TuningKey, std::vector<Measurement>> measurements;  // Of those winners' searches.
  std::vector<Job> jobs;
};

inline constexpr std::size_t kMostExchangeBytes = std::size_t{32} << 20;

std::string to_json(const Exchange& exchange);
// Throws std::invalid_argument, which names the place.
Exchange parse_exchange(std::string_view text);

struct Merged {
  std::int64_t added = 0;
  std::int64_t replaced = 0;
  std::int64_t kept = 0;     // Winners for which the store's own stays.
  std::int64_t refused = 0;  // Winners whose config the store knows to give wrong results.
  std::int64_t measurements = 0;
  std::int64_t jobs = 0;
};

// Winners and measurements go in together or not at all. Merging again changes nothing. Throws
// std::runtime_error if the store cannot be written.
Merged merge(Store& store, const Exchange& exchange);

}  // namespace ks
