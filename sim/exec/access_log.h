#pragma once

#include <vector>

#include "sim/exec/ordering.h"

namespace ks::sim {

class GlobalRaces;

// What one block did to global memory, in order.
struct AccessLog {
  static constexpr uint32_t kNoData = ~0U;

  // Bytes that neighbouring lanes accessed with one instruction. `thread` is the first of them.
  struct Run {
    uint64_t address;
    const Step* step;
    const Handover* acquired;  // by the thread, by then
    uint32_t bytes;
    uint32_t data;  // where in the log's data is what it stored
    Time time;
    uint16_t thread;
    bool writes;
  };

  uint64_t block = 0;
  std::vector<Run> runs;
  std::vector<std::byte> data;
};

// One warp-wide access within an allocation. Lane i addresses `page + low[i]`.
struct GlobalAccess {
  const Step& step;
  unsigned warp;
  LaneMask lanes;
  uint64_t page;
  const Lanes& low;
  uint32_t bytes;
  bool writes;
  const std::byte* data;  // what the lanes store, back to back, if that is known
};

// Writes a block's log, and follows its releases and acquires.
class AccessRecorder {
 public:
  AccessRecorder(const Kernel& kernel, Ordering& ordering, GlobalRaces& races)
      : ordering_(ordering), races_(races), synchronises_(kernel.releases) {}

  void start_block(uint64_t index);
  void record(const GlobalAccess& access);
  // `data` is what it stores, or null for a read.
  void record_bulk(const Step& step, unsigned thread, uint64_t address, uint32_t bytes,
                   const std::byte* data);
  void fence(const Step& step, unsigned warp, LaneMask lanes);
  void finish_block();

 private:
  const Handover* hand_over(View view);
  void observe(const GlobalAccess& access);
  void publish(const GlobalAccess& access);

  Ordering& ordering_;
  GlobalRaces& races_;
  AccessLog log_;
  bool synchronises_;
};

}  // namespace ks::sim
