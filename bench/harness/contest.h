#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "bench/harness/harness.h"
#include "codegen/render/config.h"
#include "runtime/program/call.h"

namespace ks::bench {

// Times are medians.
struct Standing {
  double seconds = 0;
  double copy_seconds = 0;  // Of the quickest copy of the same bytes.
  std::optional<double> rival_seconds;
  std::string rival_problem;
  bool estimated = false;
  std::int64_t traffic = 0;
  int kernels = 0;

  // Of the first kernel.
  Config config;
  std::string vector_type;
  int candidates = 0;
};

// Another library's way to make the call, on the default stream. Empty if it has none.
using Rival = std::function<std::function<void()>(Device&, const Call&)>;

// Tunes a descriptor, unless the budget is zero, and times it in turns with the copies and the
// rival. Throws std::runtime_error if a candidate fails or our result is wrong. A rival that fails
// or is wrong gets no time.
Standing hold_contest(const Settings& settings, const std::string& descriptor,
                      const Rival& rival = {});

}  // namespace ks::bench
