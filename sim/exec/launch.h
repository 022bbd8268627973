#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "sim/base/bytes.h"
#include "sim/base/error.h"
#include "sim/device/address_space.h"
#include "sim/exec/kernel.h"

namespace ks::sim {

struct Options {
  bool races = true;
  uint64_t threads = 1;
  uint64_t max_instructions = uint64_t{1} << 28;  // warp instructions per block
  uint64_t memory = UINT64_MAX;                   // the most bytes that any card has
};

// An allocation that an earlier launch may still be using when a dependent one starts.
struct InUse {
  uint64_t address;
  bool written;
  std::string kernel;
  bool can_be_awaited = true;  // not if a launch in between ended without waiting for it
};

struct Launch {
  std::shared_ptr<const Kernel> kernel;
  Dim3 grid;
  Dim3 block;
  uint32_t dynamic_shared_bytes = 0;
  std::vector<std::byte> parameters;
  int device = 0;
  Options options;
  std::vector<InUse> in_use;

  uint32_t shared_bytes() const { return kernel->static_shared_bytes + dynamic_shared_bytes; }
  unsigned warps() const { return static_cast<unsigned>(ceil_div(block.volume(), kWarpSize)); }

  std::string describe_block(uint64_t index) const;
  std::string describe_thread(unsigned thread) const;
  // Throws an Error that names the kernel, block, thread and PTX line.
  [[noreturn]] void fault(uint64_t block_index, unsigned thread, const Step& step, Status status,
                          Message cause) const;
};

struct Counters {
  std::array<uint64_t, kUncounted + 1> warp_instructions{};
  uint64_t lane_instructions = 0;
  uint64_t shared_wavefronts = 0;
  uint64_t bank_conflicts = 0;
  uint64_t matrix_macs = 0;  // scaled to 16-bit operands
  std::vector<KernsmithSimBufferCounters> buffers;
  bool waited = false;        // some block ran griddepcontrol.wait
  bool waited_first = false;  // before it let dependents launch

  void add(const Counters& other);
};

// Runs the grid to its end. If several blocks fault, it throws the first one's Error, however many
// threads ran them.
Counters run_grid(const Launch& launch, const AddressSpace& memory);

// What a launch that depends on this one must take to be in use.
std::vector<InUse> left_in_use(const Launch& launch, const Counters& counters);

}  // namespace ks::sim
