#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

#include "runtime/user/package.h"
#include "tuner/daemon/query.h"
#include "tuner/daemon/service.h"

namespace ks {

// What the API accepts.
inline constexpr std::size_t kMostRequestBytes = std::size_t{4} << 20;
inline constexpr std::int64_t kMostSubmittedElements = std::int64_t{1} << 28;  // In any tensor.
inline constexpr std::size_t kLongestQueue = 4096;
inline constexpr double kLongestSubmittedBudget = 3600;

// A request that is well formed, and is refused with this HTTP status.
struct Refusal : std::runtime_error {
  Refusal(int code, const std::string& reason) : std::runtime_error(reason), status(code) {}
  int status;
};

struct Submission {
  struct Kernel {
    TuningKey key;
    std::vector<int> steps;
  };

  DeviceInfo device;
  std::string name;             // The descriptor's.
  std::vector<Kernel> kernels;  // The distinct ones, including those that have a winner.
};

// Queues a job for each of the descriptor's kernels that has no winner. The query may have
// `device`, `budget` and `dim.NAME`. Throws std::invalid_argument or Refusal.
Submission submit_package(TuningService& service, const Package& package, const Query& query);

}  // namespace ks
