#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "runtime/store/store.h"
#include "tuner/tune.h"

namespace ks {

// What to claim a job for. It is the longest that a dead tuner keeps one from the others.
inline constexpr std::chrono::seconds kJobLease(15);
inline constexpr double kDefaultJobSeconds = 10;

struct JobResult {
  enum class Kind : std::uint8_t {
    Tuned,
    Failed,       // It is tried again after a pause, or set aside.
    Cancelled,    // It left the queue meanwhile: somebody removed it, or stored a winner.
    Interrupted,  // TuneOptions::stop asked for that, and it waits again.
  };

  Kind kind = Kind::Failed;
  KernelReport kernel;
  double elapsed_seconds = 0;
};

// Does a job that the caller has claimed, renews its lease meanwhile, and records how it ended.
// The job and the store replace `dims`, `only` and `store` in the options.
JobResult run_job(Store& store, const Job& job, const TuneOptions& options);

}  // namespace ks
