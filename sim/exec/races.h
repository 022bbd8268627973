#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "sim/exec/launch.h"

namespace ks::sim {

class Block;

enum class AccessKind : uint8_t {
  Read,
  Write,
  AtomicRead,  // volatile, relaxed and acquire loads too
  AtomicWrite,
  AsyncWrite,  // the issue of a cp.async
};

// Finds accesses to shared memory by two threads, one of them a write, with no barrier between.
// It judges by what the program guarantees and not by the order in which warps happened to run.
// Each cell of memory remembers its last writer and two readers, so a third reader can be missed.
class RaceDetector {
 public:
  RaceDetector(Block& block, const Launch& launch);

  bool enabled() const { return !cells_.empty(); }
  void start_block();

  // Call before memory changes. `data` is what a write or copy stores: threads that store the
  // bytes already there do not race with the writer, as Triton's replicated layouts assume.
  void read(const Step& step, unsigned thread, uint32_t offset, uint32_t bytes, AccessKind kind);
  void write(const Step& step, unsigned thread, uint32_t offset, uint32_t bytes, AccessKind kind,
             const std::byte* data = nullptr);
  void finish_async_write(unsigned thread, uint32_t offset, uint32_t bytes);

  // The `waiting` warps now see all that the `arrived` ones did. Both have a bit per warp.
  void join_warps(uint32_t arrived, uint32_t waiting);
  // Lanes have met. Their earlier reads are over; their writes are visible only after a fence.
  void join_lanes(unsigned warp, LaneMask lanes, bool fence) {
    if (enabled()) record_meeting(warp, lanes, fence);
  }

 private:
  using Time = uint32_t;
  static constexpr Time kUnfinished = ~Time{0};

  struct Stamp {
    Time time = 0;
    uint32_t thread : 10 = 0;
    uint32_t atomic : 1 = 0;
    uint32_t line : 21 = 0;
  };
  struct Cell {
    Stamp writer, reader, other_reader;
  };
  // When lanes last met: all of them, and each pair.
  struct Meetings {
    Time whole_warp = 0;
    std::array<std::array<Time, kWarpSize>, kWarpSize> pairs{};
  };
  struct WarpClock {
    std::array<Time, kWarpSize> warps{};  // what it has seen of each warp, through barriers
    Meetings met, fenced;
  };

  void record_meeting(unsigned warp, LaneMask lanes, bool fence);
  Stamp stamp(const Step& step, unsigned thread, AccessKind kind) const;
  bool conflicts(Stamp earlier, Stamp now, bool earlier_wrote) const;
  [[noreturn]] void report(const Step& step, Stamp earlier, Stamp now, size_t cell,
                           const char* earlier_verb, const char* verb) const;

  Block& block_;
  unsigned cell_shift_ = 2;
  std::vector<Cell> cells_;
  std::vector<WarpClock> clocks_;
  Time now_ = 1;
  Time barrier_ = 1;  // every thread sees every access before this time
};

}  // namespace ks::sim
