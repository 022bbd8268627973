#pragma once

// The rows of the store (docs/store.md).

#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "codegen/ir/expr.h"
#include "codegen/render/config.h"

namespace ks {

// What a winner is good for. See tuning_key().
struct TuningKey {
  std::string kernel;  // A hash of Step::signature.
  std::string bucket;  // The kernel's dims, each rounded up to a power of two: "1024,64".
  std::string device;  // DeviceInfo::model.
  int threads = 0;     // On a CPU.

  friend auto operator<=>(const TuningKey&, const TuningKey&) = default;
};

// One candidate of a search.
struct Measurement {
  enum class Outcome : std::uint8_t { Timed, Skipped, CompileError, Wrong, Crashed, TimedOut };

  Config config;
  Outcome outcome = Outcome::Timed;
  double seconds = 0;
  double spread = 0;  // Of the samples, as a share of `seconds`.
  bool estimated = false;
  std::string detail;  // Why it was not timed.
};

struct Winner {
  TuningKey key;
  Config config;
  std::vector<std::int64_t> sizes;  // What it was tuned at. See kernel_sizes().
  double seconds = 0;
  double default_seconds = 0;  // Of the default config, in the same run.
  double spread = 0;
  bool estimated = false;
  bool pinned = false;     // Only another pinned winner replaces it.
  bool from_base = false;  // It lies in a read-only database under the user's.

  // For people.
  std::string label;  // The descriptor's name.
  std::string kind;
  std::string vector_type;
  std::int64_t bytes_moved = 0;
};

// A request to tune the step of `descriptor` that has this key at `dims`.
struct Job {
  TuningKey key;
  std::shared_ptr<const std::string> descriptor;  // Shared by the jobs of one program.
  DimValues dims;
  std::string device;  // DeviceInfo::name, in the process that asked.
  std::string label;
  std::int64_t uses = 0;  // Calls of the programs that asked for it.
  // A stored winner that is no longer legal, and so no answer. It is not a column.
  std::optional<Config> obsolete;

  int attempts = 0;   // How often it has been claimed.
  std::string error;  // Why the last attempt failed.
};

struct StoreTotals {
  std::int64_t binaries = 0;
  std::int64_t binary_bytes = 0;
  std::int64_t measurements = 0;
  std::int64_t winners = 0;
  std::int64_t jobs = 0;
};

}  // namespace ks
