#pragma once

#include "sim/exec/block.h"

namespace ks::sim {

// One warp-wide memory request. Lane i addresses (high[i], low[i]) + offset.
struct Request {
  Space space;
  AccessKind kind;
  const Lanes& low;
  const Lanes& high;
  uint64_t offset;
  uint32_t bytes;  // a power of two, to which each address must be aligned
  LaneMask lanes;
  const std::byte* data = nullptr;  // what a store's lanes write, back to back
};

// The request of a step whose first two sources are its address.
inline Request request_of(Warp& warp, const Step& step, AccessKind kind) {
  return {step.space,  kind,       warp.source(step, 0), warp.source(step, 1),
          step.offset, step.bytes, warp.active()};
}

// Where each lane's bytes are in host memory. Other lanes point at something readable.
struct Located {
  std::array<std::byte*, kWarpSize> at;
  LaneMask watched = 0;  // lanes whose writes to shared memory must be checked for races
};

// Checks and counts a request. The race detectors see all of it but its writes to shared memory.
Located locate(Warp& warp, const Step& step, const Request& request);

// Checks, counts and logs one lane's access to a range of global memory. `data` is what it is about
// to store, or null for a read.
std::byte* locate_bulk(Warp& warp, const Step& step, unsigned lane, uint64_t address,
                       uint32_t bytes, const std::byte* data = nullptr);

// Checks one lane's write to shared memory for races. Call before making it.
inline void watch_write(Warp& warp, const Step& step, const Located& located, unsigned lane,
                        AccessKind kind, const std::byte* data = nullptr) {
  if (!has_lane(located.watched, lane)) return;
  Block& block = warp.block();
  const auto offset = static_cast<uint32_t>(located.at[lane] - block.shared().data());
  block.races().write(step, warp.thread(lane), offset, step.bytes, kind, data);
}

}  // namespace ks::sim
