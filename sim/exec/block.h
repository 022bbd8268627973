#pragma once

#include <span>
#include <vector>

#include "sim/base/bytes.h"
#include "sim/exec/global_races.h"
#include "sim/exec/launch.h"
#include "sim/exec/shared_races.h"
#include "sim/exec/warp.h"

namespace ks::sim {

// The state of one thread block, reused for each block that one host thread runs.
// Borrows the launch and the memory.
class Block {
 public:
  // An allocation that the kernel has touched.
  struct Buffer {
    const Allocation* allocation;
    bool may_be_written;
    KernsmithSimBufferCounters* counters;
  };

  Block(const Launch& launch, const AddressSpace& memory, GlobalRaces& global_races);
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  void run(uint64_t index);

  const Launch& launch() const { return launch_; }
  const Kernel& kernel() const { return *launch_.kernel; }
  const AddressSpace& memory() const { return memory_; }
  unsigned threads() const { return static_cast<unsigned>(launch_.block.volume()); }
  std::span<std::byte> shared() { return shared_; }
  std::byte* local(unsigned thread) {
    return local_.data() + size_t{thread} * kernel().local_bytes;
  }
  Ordering& ordering() { return ordering_; }
  SharedRaces& races() { return races_; }
  // Null unless races between blocks are looked for.
  AccessRecorder* recorder() { return recorder_ ? &*recorder_ : nullptr; }
  std::span<Warp> warps() { return warps_; }
  AsyncState& async() { return async_; }
  Counters& counters() { return counters_; }
  // Warp instructions since this block started.
  uint64_t executed() const { return executed_; }

  // The usable allocation at an address; its pointers are null if there is none.
  // The result is valid until the next call.
  Buffer buffer_at(uint64_t address);

  void count(const Step& step, LaneMask active) {
    if (step.instruction_class == kUncounted) return;
    ++executed_;
    ++counters_.warp_instructions[step.instruction_class];
    counters_.lane_instructions += std::popcount(active);
  }

  void arrive(Warp& warp, const Step& step, LaneMask lanes);
  void join_lanes(unsigned warp, LaneMask lanes, bool fence) {
    if (launch_.options.races) ordering_.join_lanes(warp, lanes, fence);
  }
  // Something has happened that a waiting warp may care about.
  void note_event() { timeouts_ = 0; }

  // `key` tells it from the others of its kind.
  Timeline& timeline(Timeline::Kind kind, uint32_t key);
  // Notes that a timeline's first groups have been waited for, and returns what that tells.
  View finish(Timeline& timeline, uint32_t groups);

  // Programmatic dependent launch.
  void await_prerequisites(unsigned warp, LaneMask lanes);
  void launch_dependents() { has_launched_dependents_ = true; }
  void check_overlap(const Step& step, unsigned warp, LaneMask lanes, const Allocation& allocation,
                     bool writes) const;

  [[noreturn]] void fault(const Step& step, unsigned thread, Status status, Message cause) const {
    launch_.fault(index_, thread, step, status, cause);
  }

 private:
  struct Barrier {
    uint32_t expected = 0;  // counts a partial warp as whole, as does `arrived`
    uint32_t arrived = 0;
    uint32_t voters = 0;
    uint32_t true_votes = 0;
    uint32_t waiting_warps = 0;  // one bit each
    View arrivals;               // of those that do not wait
  };

  void start(uint64_t index);
  void check_budget(const Warp& warp) const;
  bool time_out();
  void check_finished() const;
  void report_endless_waits();
  [[noreturn]] void report_deadlock();

  const Launch& launch_;
  const AddressSpace& memory_;
  uint64_t index_ = 0;
  std::vector<std::byte> shared_;
  std::vector<std::byte> local_;
  std::vector<Warp> warps_;
  std::vector<Preset> block_indices_;
  std::array<Barrier, 16> barriers_;
  AsyncState async_;
  unsigned timeouts_ = 0;
  bool has_launched_dependents_ = false;
  Ordering ordering_;
  SharedRaces races_;
  GlobalRaces& global_races_;
  std::optional<AccessRecorder> recorder_;
  std::vector<Buffer> touched_;  // parallel to counters_.buffers
  Counters counters_;
  uint64_t executed_ = 0;
};

}  // namespace ks::sim
