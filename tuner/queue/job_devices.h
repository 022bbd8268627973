#pragma once

#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "runtime/device/device.h"
#include "runtime/store/jobs.h"
#include "tuner/measure/stopwatch.h"

namespace ks {

// The devices of this machine that do jobs. Thread-safe.
class JobDevices {
 public:
  // With no names: each GPU, the CPU, and whichever simulators jobs ask for. A named device that
  // cannot be opened throws as open_device() does.
  explicit JobDevices(const std::vector<std::string>& names);

  // Those that can be used now, with `jobs` in the queue. The default comes first.
  std::vector<DeviceInfo> usable(std::span<const JobStatus> jobs);

  // The empty name means the default. Throws std::invalid_argument for one that is not served.
  DeviceInfo find(const std::string& name);

 private:
  void try_to_add(const std::string& name);

  const bool is_fixed_;
  int gpus_ = 0;
  std::mutex mutex_;
  std::vector<DeviceInfo> devices_;
  std::map<std::string, Stopwatch> failed_;  // Since each last failed to open.
};

}  // namespace ks
