#pragma once

#include <functional>

#include "runtime/device/device.h"
#include "tuner/queue/job_runner.h"

namespace ks {

struct DrainOptions {
  // For each job. An empty `device` means all of this machine's.
  TuneOptions tuning;
  bool retry = false;  // Whether jobs that failed before are tried afresh.
  std::function<void(const Job&, const DeviceInfo&)> on_start;
  std::function<void(const Job&, const DeviceInfo&, const JobResult&)> on_end;
};

// Does the store's jobs for this machine's devices, one at a time, until none is left but those
// that have failed. It waits for those under another's lease, since that other may be dead. Throws
// std::runtime_error if the store cannot be used.
void drain_jobs(Store& store, const DrainOptions& options);

}  // namespace ks
