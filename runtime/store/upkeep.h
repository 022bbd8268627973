#pragma once

// `db verify` and `db prune`, on a store's own file. Both throw std::runtime_error if it cannot be
// used.

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/store/store.h"

namespace ks {

// Reads everything, changes nothing, and says what is damaged.
std::vector<std::string> verify_store(Store& store);

struct PruneLimits {
  std::int64_t binary_bytes = 0;
  std::int64_t idle_seconds = 0;
};

struct Pruned {
  std::int64_t damaged_rows = 0;
  std::int64_t binaries = 0;
  std::int64_t measurements = 0;  // Of searches that have neither a winner nor a job.
};

// Removes what is damaged, idle or over the limit, and shrinks the file. Sound winners all stay.
Pruned prune_store(Store& store, const PruneLimits& limits);

}  // namespace ks
