#pragma once

#include <functional>
#include <string>

#include "tuner/protocol/messages.h"

namespace ks {

// Tells whether other work keeps a device busy. Ours must rest meanwhile.
struct LoadGauge {
  std::function<bool()> is_busy;  // Null if there is no way to know, or no need.
  double seconds = 0;             // The longest that a reading takes.
};

// The CPU is busy if, of the cores that this process may use, too few are idle for its threads. A
// GPU is busy if NVML says so.
LoadGauge load_gauge(const DeviceFacts& device);

}  // namespace ks
