#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/device/device.h"

namespace ks {

// A launch with nothing left to work out.
struct Command {
  const Module* module = nullptr;  // From Device::load(). With an empty grid it is not needed.
  Grid grid;
  std::vector<std::uint64_t> arguments;
  // Whether it and those after it need all earlier commands to have finished, even if its own grid
  // is empty. If not, it may run beside those since the last that waits.
  bool waits = true;
};

// Runs a plan's commands as one piece of work, call after call. It is quickest where they differ
// little from the last call's. Their modules must outlive it. For one thread at a time.
class Executor {
 public:
  virtual ~Executor() = default;

  // The CPU starts no command after it has seen a fault in `fault_word`, which may be null. A
  // command that can fault must wait, and so must the next.
  virtual void run(std::span<const Command> commands, const std::int32_t* fault_word,
                   Stream stream) = 0;
};

}  // namespace ks
