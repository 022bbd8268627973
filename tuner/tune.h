#pragma once

// The tuner's entry point (docs/tuning.md).

#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "codegen/ir/expr.h"
#include "codegen/render/config.h"
#include "runtime/store/records.h"
#include "runtime/user/snapshot.h"

namespace ks {

struct Graph;
struct Step;

// A config, and how it did.
struct TimedConfig {
  Config config;
  std::string vector_type;  // Such as "uint8x16".
  double seconds = 0;       // The median run. Zero if it was not timed.
  double spread = 0;        // The runs' interquartile range, in seconds.
};

struct CandidateCounts {
  int legal = 0;    // The size of the search space.
  int timed = 0;    // Checked and timed by this search.
  int resumed = 0;  // Taken from the store's measurements.
  int skipped = 0;  // They spill registers, or are the same code as another.
  int failed = 0;   // They did not compile, crashed, hung or gave a wrong result.
};

struct KernelReport {
  std::vector<int> steps;    // The pipeline's steps that run this kernel, ascending.
  std::vector<int> origins;  // The first step's entries of Graph::origins.
  std::string kind;          // "map", "row", ...
  std::int64_t bytes_moved = 0;
  TimedConfig baseline;  // The default config.
  TimedConfig best;      // The stored winner: the default, unless another is clearly ahead.
  CandidateCounts candidates;
  std::vector<std::string> failures;  // "block=64 width=8: what went wrong", for each that failed.
  std::string error;                  // Why no winner was stored. Empty if one was.
  bool may_pass = false;              // The error is a lack of memory or of a context.
  bool was_disturbed = false;         // Other work kept the device busy during some timings.
  double generated_seconds = 0;       // For a user's kernel: of generated code for the same work.
};

struct TuneReport {
  std::string device;      // The model that was tuned for.
  bool estimated = false;  // Whether times come from the simulator's model, and not from a clock.
  double elapsed_seconds = 0;
  std::vector<KernelReport> kernels;  // One for each distinct kernel, in the order of their steps.
};

struct TuneProgress {
  double fraction = 0;  // Of the whole job, from 0 to 1. It never falls.
  int kernel = 0;       // The entry of TuneReport::kernels that is being worked on,
  int kernels = 0;      // and how many there are.
  const KernelReport& so_far;
  bool waiting = false;  // Another job has the device. The budget starts when it is free.
  bool put_off = false;  // Other work keeps the device busy. The budget rests meanwhile.
};

struct TuneOptions {
  std::string device;  // "cpu", "cuda:1", "sim:sm_90", ... Empty for the default.
  std::string store;   // The database's path. Empty for the default.
  DimValues dims;      // The sizes to tune at, one for each of Graph::dims. Empty for their `opt`.
  // Wall time for all kernels together. However short it is, one kernel gets a winner.
  double budget_seconds = 20;
  std::uint64_t seed = 0;  // Of the search and of the test data.
  // Called on the caller's thread, after each candidate and many times a second between them.
  std::function<void(const TuneProgress&)> on_progress;
  // Ends the search early. Measurements are kept, but an unfinished kernel gets no winner.
  std::stop_token stop;
  // Tunes only this kernel, and for its thread count, as a Job asks.
  std::optional<TuningKey> only;
  // How long, in all, timing may be put off while other work keeps the device busy.
  double patience_seconds = 0;
  // The user's own. If one is for the device, it alone is tuned.
  std::vector<KernelSnapshot> kernels;
};

// A fallback is tuned when its descriptor is, with no user's kernel.
bool is_for_tuning(const Step& step);

// The sizes that TuneOptions::dims means. Throws std::invalid_argument if the graph forbids them.
DimValues dims_to_tune_at(const Graph& graph, const DimValues& given);

// Searches for each kernel's fastest config, and leaves measurements, winners and the winners'
// binaries in the store. Candidates run in worker processes, on buffers of their own. Thread-safe.
//
// Throws std::invalid_argument for a bad descriptor or option, and std::runtime_error if the
// device, its compiler or the worker program is missing. A candidate's failure is only reported,
// and so is a lack of memory. A device that has never had a context to spare throws
// DeviceUnavailable.
TuneReport tune(const std::string& descriptor, const TuneOptions& options);

}  // namespace ks
