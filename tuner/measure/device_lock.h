#pragma once

#include <functional>

#include "runtime/device/device.h"
#include "tuner/measure/owned_file.h"

namespace ks {

// The sole right to time kernels on a device, among all threads and processes that share a
// temporary folder. It is a lock on a file there, so the system frees it if its holder dies.
class DeviceLock {
 public:
  // While it waits it calls `watch` many times a second, which gives up by throwing. Estimates
  // disturb nobody and take no lock. If the file cannot be opened, it warns and takes none either.
  DeviceLock(const DeviceInfo& device, const std::function<void()>& watch);
  DeviceLock(const DeviceLock&) = delete;
  DeviceLock& operator=(const DeviceLock&) = delete;
  ~DeviceLock();

 private:
  OwnedFile file_;
};

}  // namespace ks
