#pragma once

// Devices as a tuner knows them. A CUDA context takes hundreds of megabytes of a GPU for as long as
// its process lives, so only workers open one.

#include <memory>
#include <string>

#include "tuner/protocol/messages.h"

namespace ks {

// It takes what open_device() takes, and throws as that does. Thread-safe.
DeviceFacts describe_device(const std::string& name, int cpu_threads = 0);

// The one that a program on the device uses.
std::shared_ptr<const Compiler> compiler_for(const DeviceFacts& device);

}  // namespace ks
