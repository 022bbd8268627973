#pragma once

// The simulator's counters (docs/simulator.md).

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "runtime/device/device.h"

namespace ks {

inline constexpr int kSectorBytes = 32;

struct SectorCounts {
  std::int64_t requests = 0;  // By whole warps.
  std::int64_t sectors = 0;
};

struct LaunchCounters {
  std::map<const void*, SectorCounts> reads;  // By the allocation's address, as are `writes`.
  std::map<const void*, SectorCounts> writes;
  std::map<std::string, std::int64_t> instructions;  // Of warps, by class.
  std::int64_t bank_conflicts = 0;
};

// The simulated device that is nearest to a GPU, of those that can run its PTX. Throws
// std::runtime_error if there is none.
std::shared_ptr<Device> open_simulator_for(const Target& target);

// Waits for a simulated device, and adds its last launch to `counters`.
void count_last_launch(const Device& simulated, LaunchCounters& counters);

}  // namespace ks
