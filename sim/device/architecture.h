#pragma once

#include <cstdint>
#include <span>

namespace ks::sim {

inline constexpr uint32_t kMaxThreadsPerBlock = 1024;
inline constexpr uint32_t kMaxBlockDepth = 64;
inline constexpr uint32_t kMaxGridWidth = 0x7fffffff;
inline constexpr uint32_t kMaxGridHeight = 65535;
inline constexpr uint32_t kMaxParameterBytes = 32764;
inline constexpr uint32_t kMaxLocalBytes = 512 * 1024;
inline constexpr uint32_t kDefaultSharedLimit = 48 * 1024;
inline constexpr uint32_t kRegistersPerSm = 65536;
inline constexpr uint32_t kMaxRegistersPerThread = 255;

// An architecture's limits, and the size and speed of one typical card.
struct Architecture {
  int sm;
  uint32_t shared_kib_per_sm;
  uint32_t threads_per_sm;
  uint32_t blocks_per_sm;

  uint32_t sm_count;
  uint32_t clock_mhz;
  uint32_t l2_mib;
  uint32_t memory_gib;
  uint32_t memory_clock_mhz;
  uint32_t bus_bits;
  uint32_t float_lanes;  // per SM and cycle, as are the next two
  uint32_t double_lanes;
  uint32_t matrix_macs;  // on 16-bit operands

  uint32_t reserved_shared_bytes() const { return sm >= 80 ? 1024 : 0; }
  uint32_t max_shared_bytes() const { return shared_kib_per_sm * 1024 - reserved_shared_bytes(); }
  double bytes_per_second() const { return 2e6 * memory_clock_mhz * bus_bits / 8; }

  // How many blocks of this size fit on one SM at once; 0 if not even one does.
  uint32_t resident_blocks(uint32_t threads, uint32_t registers, uint64_t shared_bytes) const;
};

// Indexed by device ordinal.
std::span<const Architecture> architectures();

}  // namespace ks::sim
