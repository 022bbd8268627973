#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "runtime/device/device.h"

namespace ks {

// The device's quickest ways to copy, each reading and writing `traffic` bytes in all, on warmed
// buffers. Each has been checked, and launches on the default stream. The device must outlive them.
//
// CPU: a plain and a streaming copy, on all threads. CUDA: 16 bytes for each thread.
std::vector<std::function<void()>> copies(Device& device, std::int64_t traffic);

}  // namespace ks
