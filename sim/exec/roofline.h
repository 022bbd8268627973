#pragma once

#include "sim/device/architecture.h"
#include "sim/exec/launch.h"

namespace ks::sim {

// Estimates in seconds, from counters alone: the same launch always gets the same time.
double estimate_launch(const Architecture& card, const Launch& launch, const Counters& counters);
double estimate_device_traffic(const Architecture& card, uint64_t bytes);
double estimate_host_transfer(uint64_t bytes);

}  // namespace ks::sim
