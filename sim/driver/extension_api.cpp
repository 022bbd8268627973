// The functions of kernsmith_sim.h.
#include <algorithm>

#include "sim/base/bytes.h"
#include "sim/driver/module.h"

namespace ks::sim {
namespace {

KernsmithSimCounters describe(const Architecture& card, const LaunchRecord& record) {
  const Launch& launch = record.launch;
  const auto threads = static_cast<uint32_t>(launch.block.volume());
  const uint32_t resident =
      resident_blocks(card, *launch.kernel, threads, launch.dynamic_shared_bytes);
  KernsmithSimCounters counters{
      .kernel = launch.kernel->name.c_str(),
      .blocks = launch.grid.volume(),
      .threads_per_block = threads,
      .shared_bytes = launch.shared_bytes(),
      .registers = launch.kernel->registers,
      .blocks_per_sm = resident,
      .occupancy =
          static_cast<double>(resident * round_up(threads, kWarpSize)) / card.threads_per_sm,
      .lane_instructions = record.counters.lane_instructions,
      .shared_wavefronts = record.counters.shared_wavefronts,
      .bank_conflicts = record.counters.bank_conflicts,
      .estimated_seconds = record.seconds,
      .buffer_count = record.counters.buffers.size(),
      .buffers = record.counters.buffers.data(),
  };
  std::copy_n(record.counters.warp_instructions.begin(), KERNSMITH_SIM_INSTRUCTION_CLASSES,
              counters.warp_instructions);
  return counters;
}

const LaunchRecord& last_launch_on(const Driver& driver, int device) {
  const LaunchRecord* latest = nullptr;
  for (const auto& context : driver.contexts()) {
    if (context->device != device) continue;
    context->synchronize();
    const std::optional<LaunchRecord>& record = context->last_launch;
    if (record && (latest == nullptr || record->serial > latest->serial)) latest = &*record;
  }
  if (latest == nullptr) fail(Status::NotFound, {"no kernel has run on device ", device});
  return *latest;
}

}  // namespace
}  // namespace ks::sim

using namespace ks::sim;

const char* kernsmithSimLastError() {
  ThreadState& thread = this_thread();
  if (thread.last_error.empty()) {
    api([&](Driver& driver) {
      if (!thread.contexts.empty()) driver.get<Context>(thread.contexts.back())->check_healthy();
    });
  }
  return thread.last_error.c_str();
}

int kernsmithSimLastLaunch(int device, KernsmithSimCounters* counters) {
  return static_cast<int>(api([&](Driver& driver) {
    const Architecture& card = architecture_of(device);
    out(counters) = describe(card, this_thread().reported_launch = last_launch_on(driver, device));
  }));
}

int kernsmithSimCountSubmissions(KernsmithSimSubmissions* submissions) {
  return static_cast<int>(api([&](Driver& driver) { out(submissions) = driver.submissions; }));
}

const char* kernsmithSimInstructionClassName(int instruction_class) {
  static constexpr std::array<const char*, KERNSMITH_SIM_INSTRUCTION_CLASSES> kNames = {
      "integer", "float", "double", "special", "convert", "move",    "global",
      "shared",  "local", "atomic", "warp",    "matrix",  "barrier", "control"};
  return static_cast<size_t>(instruction_class) < kNames.size() ? kNames[instruction_class]
                                                                : nullptr;
}

int kernsmithSimSetOption(const char* name, uint64_t value) {
  return static_cast<int>(api([&](Driver& driver) {
    if (!set_option(driver.options, &out(name), value))
      fail(Status::InvalidValue, {"there is no option '", name, "' that can be ", value});
  }));
}
