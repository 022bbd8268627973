#include "sim/device/architecture.h"

#include <algorithm>

#include "sim/base/bytes.h"

namespace ks::sim {

uint32_t Architecture::resident_blocks(uint32_t threads, uint32_t registers,
                                       uint64_t shared_bytes) const {
  if (threads == 0 || threads > kMaxThreadsPerBlock || shared_bytes > max_shared_bytes()) return 0;
  const uint64_t warps = ceil_div(threads, 32);
  const uint64_t registers_per_warp = round_up(uint64_t{std::max(registers, 1U)} * 32, 256);
  // Each of an SM's four schedulers has its own quarter of the registers.
  const uint64_t warps_by_registers = kRegistersPerSm / 4 / registers_per_warp * 4;
  const uint64_t shared =
      round_up(std::max<uint64_t>(shared_bytes + reserved_shared_bytes(), 1), sm >= 80 ? 128 : 256);
  return static_cast<uint32_t>(
      std::min({uint64_t{blocks_per_sm}, threads_per_sm / 32 / warps, warps_by_registers / warps,
                uint64_t{shared_kib_per_sm} * 1024 / shared}));
}

std::span<const Architecture> architectures() {
  // clang-format off
  static constexpr Architecture kAll[] = {
  //  sm shared threads blocks  SMs clock  L2  GiB mclock   bus  f32 f64   mma
      { 80, 164, 2048, 32,      108, 1410, 40,  40,  1215, 5120,  64, 32, 1024},  // A100
      { 75,  64, 1024, 16,       40, 1590,  4,  16,  5001,  256,  64,  2,  512},  // T4
      { 86, 100, 1536, 16,       82, 1695,  6,  24,  9751,  384, 128,  2,  256},  // RTX 3090
      { 89, 100, 1536, 24,      128, 2520, 72,  24, 10501,  384, 128,  2,  256},  // RTX 4090
      { 90, 228, 2048, 32,      132, 1980, 50,  80,  2619, 5120, 128, 64, 1024},  // H100
      {100, 228, 2048, 32,      148, 1965, 126, 180, 3996, 7680, 128, 64, 1024},  // B200
      {120, 100, 1536, 24,      170, 2407, 96,  32, 14001,  512, 128,  2,  256},  // RTX 5090
  };
  // clang-format on
  return kAll;
}

}  // namespace ks::sim
