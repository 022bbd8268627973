#include "runtime/device/sim_counters.h"

#include <fmt/core.h>

#include <optional>
#include <span>
#include <stdexcept>

// The simulator's public header, for its types alone: the library is opened at run time.
#include "../../sim/include/kernsmith_sim.h"
#include "runtime/device/cuda_driver.h"
#include "runtime/support/shared_library.h"

namespace ks {
namespace {

int nearest_ordinal(int sm) {
  const CudaDriver& driver = CudaDriver::simulator();
  std::optional<int> nearest;
  for (int ordinal = 0; ordinal < driver.device_count(); ++ordinal) {
    const int found = driver.sm(ordinal);
    if (found >= sm && (!nearest || found < driver.sm(*nearest))) nearest = ordinal;
  }
  if (!nearest) throw std::runtime_error(fmt::format("the simulator cannot run sm_{}", sm));
  return *nearest;
}

void add(SectorCounts& counts, std::uint64_t requests, std::uint64_t sectors) {
  counts.requests += static_cast<std::int64_t>(requests);
  counts.sectors += static_cast<std::int64_t>(sectors);
}

}  // namespace

std::shared_ptr<Device> open_simulator_for(const Target& target) {
  return open_device(
      fmt::format("sim:sm_{}", CudaDriver::simulator().sm(nearest_ordinal(target.sm))));
}

void count_last_launch(const Device& simulated, LaunchCounters& counters) {
  const SharedLibrary library = SharedLibrary::open(simulator_path());
  decltype(kernsmithSimLastLaunch)* last_launch = nullptr;
  decltype(kernsmithSimInstructionClassName)* class_name = nullptr;
  library.bind(last_launch, "kernsmithSimLastLaunch");
  library.bind(class_name, "kernsmithSimInstructionClassName");

  KernsmithSimCounters launch{};
  CudaDriver::simulator().check(last_launch(nearest_ordinal(simulated.target().sm), &launch),
                                "a simulated launch");
  for (const KernsmithSimBufferCounters& buffer : std::span(launch.buffers, launch.buffer_count)) {
    const auto* const address = reinterpret_cast<const void*>(buffer.address);
    add(counters.reads[address], buffer.read_requests, buffer.read_sectors);
    add(counters.writes[address], buffer.write_requests, buffer.write_sectors);
  }
  for (int kind = 0; kind < KERNSMITH_SIM_INSTRUCTION_CLASSES; ++kind) {
    counters.instructions[class_name(kind)] +=
        static_cast<std::int64_t>(launch.warp_instructions[kind]);
  }
  counters.bank_conflicts += static_cast<std::int64_t>(launch.bank_conflicts);
}

}  // namespace ks
