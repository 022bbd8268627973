#include "tuner/queue/job_devices.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "runtime/support/log.h"
#include "tuner/devices.h"

namespace ks {
namespace {

// A GPU that is too full for one more context may have room later.
constexpr double kRetrySeconds = 60;

int gpus_or_none() {
  try {
    return count_gpus();
  } catch (const std::runtime_error&) {
    return 0;
  }
}

bool has(const std::vector<DeviceInfo>& devices, const std::string& name) {
  return std::ranges::find(devices, name, &DeviceInfo::name) != devices.end();
}

}  // namespace

JobDevices::JobDevices(const std::vector<std::string>& names)
    : is_fixed_(!names.empty()), gpus_(is_fixed_ ? 0 : gpus_or_none()) {
  for (const std::string& name : names) {
    const DeviceInfo device = describe_device(name).info;
    if (!has(devices_, device.name)) devices_.push_back(device);
  }
}

std::vector<DeviceInfo> JobDevices::usable(std::span<const JobStatus> jobs) {
  const std::lock_guard lock(mutex_);
  if (is_fixed_) return devices_;
  for (int gpu = 0; gpu < gpus_; ++gpu) try_to_add(fmt::format("cuda:{}", gpu));
  try_to_add("cpu");
  for (const JobStatus& job : jobs) {
    if (job.device.starts_with("sim:")) try_to_add(job.device);
  }
  return devices_;
}

DeviceInfo JobDevices::find(const std::string& name) {
  const std::vector<DeviceInfo> known = usable({});
  if (name.empty()) return known.at(0);
  DeviceInfo device;
  try {
    device = describe_device(name).info;
  } catch (const std::runtime_error& error) {
    throw std::invalid_argument(fmt::format("cannot tune on {}: {}", name, error.what()));
  }
  if (is_fixed_ && !has(known, device.name)) {
    throw std::invalid_argument(fmt::format("this daemon does not tune on {}", device.name));
  }
  return device;
}

void JobDevices::try_to_add(const std::string& name) {
  const auto failure = failed_.find(name);
  const bool has_failed = failure != failed_.end();
  if (has(devices_, name) || (has_failed && failure->second.seconds() < kRetrySeconds)) return;
  try {
    const DeviceInfo device = describe_device(name).info;
    if (!has(devices_, device.name)) devices_.push_back(device);
  } catch (const std::exception& error) {
    if (!has_failed) warn(fmt::format("cannot tune on {}: {}", name, error.what()));
    failed_[name] = Stopwatch();
  }
}

}  // namespace ks
