// What a block's asynchronous instructions keep between them. Each does its work when it is issued,
// and the race detector then holds everyone off until they have waited for it.
#pragma once

#include <map>
#include <set>

#include "sim/exec/ordering.h"

namespace ks::sim {

// Operations that finish in order, as one agent beside the block's threads.
struct Timeline {
  enum Kind : uint8_t { Mbarrier, Warpgroup, BulkGroups };

  unsigned agent = 0;
  uint32_t committed = 0;  // bulk groups
  Time awaited = 0;        // somebody has waited for all before this

  // The latest operation.
  const Step* step = nullptr;
  unsigned thread = 0;
  Time time = 0;

  void issue(const Step& by, unsigned in_thread, Time at) {
    step = &by;
    thread = in_thread;
    time = at;
  }
};

struct Mbarrier {
  uint32_t expected = 0;  // arrivals in each phase
  uint32_t pending = 0;
  int64_t pending_bytes = 0;
  uint32_t phase = 0;
  View arriving;   // what this phase and the earlier ones release
  View completed;  // the same, without this phase
};

struct AsyncState {
  std::map<uint32_t, Mbarrier> mbarriers;  // by offset in shared memory
  std::map<std::pair<Timeline::Kind, uint32_t>, Timeline> timelines;
  std::set<uint64_t> unacquired_maps;  // tensor maps that the block has written
  uint32_t spare_registers = 0;        // that setmaxnreg has given back, for one warp's threads
};

// One register of a factor, as [element][lane]. Products of small integers and their sums are exact
// in float.
using Unpacked = std::array<std::array<float, kWarpSize>, 8>;

// A warp's part in its warpgroup's wgmma instructions.
struct WarpgroupMember {
  // The latest use of a register that some wgmma names.
  struct Register {
    uint32_t group = 0;  // it is in flight until this many groups are complete
    bool accumulates = false;
    int wgmma_line = 0;
    uint32_t fences = 0;  // so many had passed at its last ordinary access
    int access_line = 0;
  };

  uint32_t committed = 0;
  uint32_t completed = 0;
  uint32_t fences = 0;
  std::vector<Register> registers;
  uint32_t owned_registers = 0;  // by each thread, after setmaxnreg

  // Of the wgmma that is being issued.
  View issuer;
  std::array<Unpacked, 4> a;
  uint64_t b = 0;
  bool adds_to_d = false;
};

}  // namespace ks::sim
