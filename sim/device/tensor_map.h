#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace ks::sim {

// Swaps the 16-byte chunks within each `span` bytes of shared memory, by the address's row of 128.
constexpr uint32_t swizzled(uint32_t offset, uint32_t span) {
  return offset ^ (offset >> 3 & (span - 16));
}

// What the simulator keeps in a CUtensorMap. All zeros is where tensormap.replace may start from.
struct TensorMap {
  static constexpr unsigned kBytes = 128;
  static constexpr unsigned kMaxRank = 5;

  uint64_t address;
  std::array<uint64_t, kMaxRank> sizes;
  std::array<uint64_t, kMaxRank - 1> strides;  // in bytes, from the second axis
  std::array<uint32_t, kMaxRank> box;
  std::array<uint32_t, kMaxRank> steps;
  uint8_t last_axis;
  // These have the driver's numbers.
  uint8_t type, interleave, swizzle, fills_with_nan;

  unsigned element_bytes() const;
  uint32_t swizzle_span() const { return 16U << swizzle; }
  // The rule of cuTensorMapEncodeTiled that it breaks, if any.
  std::string objection() const;
  // What in a valid map the simulator cannot copy by, if anything.
  std::string unsupported() const;
};

static_assert(sizeof(TensorMap) == TensorMap::kBytes);

}  // namespace ks::sim
