#include "sim/exec/roofline.h"

#include <algorithm>

#include "sim/base/bytes.h"

namespace ks::sim {
namespace {

constexpr double kLaunchSeconds = 2e-6;
constexpr double kHostBytesPerSecond = 24e9;
constexpr double kAchievableBandwidth = 0.9;
constexpr double kL2Speedup = 3;
constexpr double kMemoryLatencySeconds = 500e-9;
constexpr double kRequestsInFlightPerWarp = 2;
constexpr double kSchedulersPerSm = 4;
constexpr double kWarpsToFillScheduler = 2;
constexpr double kCyclesPerBlock = 64;
constexpr double kSectorBytes = 32;
// How much of the time of the other limits does not hide behind the tightest one.
constexpr double kExposedFraction = 0.1;

double real(uint64_t count) { return static_cast<double>(count); }

// The cycles that one SM would need for all the launch's instructions, at its busiest unit.
double busy_cycles(const Architecture& card, const Counters& counters) {
  const auto count = [&](InstructionClass c) { return real(counters.warp_instructions[c]); };
  double issued = -count(KERNSMITH_SIM_MOVE);
  for (const uint64_t instructions : counters.warp_instructions) issued += real(instructions);
  return std::max({
      issued / kSchedulersPerSm,
      count(KERNSMITH_SIM_INTEGER) * kWarpSize / 64,
      count(KERNSMITH_SIM_FLOAT) * kWarpSize / card.float_lanes,
      count(KERNSMITH_SIM_DOUBLE) * kWarpSize / card.double_lanes,
      (count(KERNSMITH_SIM_SPECIAL) + count(KERNSMITH_SIM_CONVERT) / 4) * kWarpSize / 16,
      real(counters.shared_wavefronts) + count(KERNSMITH_SIM_GLOBAL) + count(KERNSMITH_SIM_WARP) +
          count(KERNSMITH_SIM_LOCAL) + count(KERNSMITH_SIM_ATOMIC),
      real(counters.matrix_macs) / card.matrix_macs,
  });
}

}  // namespace

double estimate_launch(const Architecture& card, const Launch& launch, const Counters& counters) {
  const uint64_t blocks = launch.grid.volume();
  const auto threads = static_cast<uint32_t>(launch.block.volume());
  const uint64_t blocks_on_busiest_sm = ceil_div(blocks, card.sm_count);
  const uint64_t resident = std::clamp<uint64_t>(
      card.resident_blocks(threads, launch.kernel->registers, launch.shared_bytes()), 1,
      blocks_on_busiest_sm);
  const double warps = real(resident * ceil_div(threads, kWarpSize));
  const double share = real(blocks_on_busiest_sm) / real(blocks);

  double requested = 0;
  double from_dram = 0;
  double read_requests = 0;
  for (const KernsmithSimBufferCounters& buffer : counters.buffers) {
    const bool stays_in_l2 = buffer.bytes <= uint64_t{card.l2_mib} << 20;
    for (const uint64_t sectors : {buffer.read_sectors, buffer.write_sectors}) {
      const double bytes = real(sectors) * kSectorBytes;
      requested += bytes;
      from_dram += stays_in_l2 ? std::min(bytes, real(buffer.bytes)) : bytes;
    }
    read_requests += real(buffer.read_requests);
  }

  const double bandwidth = card.bytes_per_second() * kAchievableBandwidth;
  const double utilisation = std::min(1.0, warps / (kSchedulersPerSm * kWarpsToFillScheduler));
  const double cycles = busy_cycles(card, counters) / utilisation + real(blocks) * kCyclesPerBlock;
  const double memory = std::max(from_dram, requested / kL2Speedup) / bandwidth;
  const double compute = cycles * share / (card.clock_mhz * 1e6);
  const double latency =
      read_requests * share / (warps * kRequestsInFlightPerWarp) * kMemoryLatencySeconds;
  const double tightest = std::max({memory, compute, latency});
  return kLaunchSeconds + tightest + kExposedFraction * (memory + compute + latency - tightest);
}

double estimate_device_traffic(const Architecture& card, uint64_t bytes) {
  return kLaunchSeconds + real(bytes) / (card.bytes_per_second() * kAchievableBandwidth);
}

double estimate_host_transfer(uint64_t bytes) {
  return kLaunchSeconds + real(bytes) / kHostBytesPerSecond;
}

}  // namespace ks::sim
