#pragma once

// What a CUDA program's kernels do on the simulator, beside the least that they must.

#include <cstdint>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "runtime/device/sim_counters.h"
#include "runtime/program/program.h"

namespace ks {

// A step's reads, or its writes, of one buffer.
struct BufferTraffic {
  std::optional<std::size_t> binding;  // An entry of Step::bindings. With none, scratch memory.
  bool is_write = false;
  bool is_broadcast = false;  // Several points of the kernel need each of its elements.
  SectorCounts counts;
  std::int64_t least_sectors = 0;
};

// Summed over a step's launches.
struct StepProfile {
  std::vector<BufferTraffic> traffic;
  std::map<std::string, std::int64_t> instructions;  // Of warps, by class.
  std::int64_t bank_conflicts = 0;
};

// A kernel raced, overran or otherwise faulted.
struct SimulatedFault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Runs the PTX of each step on the simulator, with generated inputs. The program may be for a real
// GPU. Throws std::runtime_error, with the reason, if it cannot or if that would take too long.
std::vector<StepProfile> profile(const Program& program, const DimValues& dims);

}  // namespace ks
