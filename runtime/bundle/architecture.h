#pragma once

// An architecture names the code in a bundle: "x86_64", "aarch64", "avx2", "avx512" or "sm_90".
// Code with the simulator's winners is for "sim:sm_90", since those never serve a real GPU.

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/device/device.h"

namespace ks {

std::string architecture_of(const DeviceInfo& device);
std::vector<std::string> architectures_that_run_on(const DeviceInfo& device);  // Best first.

// A device that code is compiled for, which need not be here. Its model chooses the winners.
struct Destination {
  DeviceInfo device;
  std::shared_ptr<const Compiler> compiler;

  static Destination of(const std::shared_ptr<Device>& device);
  // Of no model. Throws std::invalid_argument for an architecture that it cannot compile for.
  static Destination typical(std::string_view architecture);
};

}  // namespace ks
