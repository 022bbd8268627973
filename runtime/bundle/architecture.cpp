#include "runtime/bundle/architecture.h"

#include <fmt/core.h>

#include <charconv>
#include <stdexcept>

#include "runtime/compile/instruction_set.h"

namespace ks {
namespace {

constexpr int kOldestSm = 50;

std::string cuda_architecture(int sm) { return fmt::format("sm_{}", sm); }

}  // namespace

std::string architecture_of(const DeviceInfo& device) {
  return architectures_that_run_on(device).front();
}

std::vector<std::string> architectures_that_run_on(const DeviceInfo& device) {
  const Target& target = device.target;
  std::vector<std::string> names;
  if (target.is_cuda()) {
    if (device.estimated) names.push_back("sim:" + cuda_architecture(target.sm));
    // A later GPU runs an earlier one's cubin, or else its PTX.
    for (int sm = target.sm; sm >= kOldestSm; --sm) names.push_back(cuda_architecture(sm));
    return names;
  }
  for (const InstructionSet& set : instruction_sets()) {
    names.emplace(names.begin(), set.architecture);
    if (set.architecture == device.instruction_set) return names;
  }
  throw std::logic_error("a CPU has no instruction set");
}

Destination Destination::of(const std::shared_ptr<Device>& device) {
  return {device->info(), {device, &device->compiler()}};
}

Destination Destination::typical(std::string_view architecture) {
  if (architecture.starts_with("sm_")) {
    int sm = 0;
    std::from_chars(architecture.data() + 3, architecture.data() + architecture.size(), sm);
    if (sm >= 75 && sm < 1000 && architecture == cuda_architecture(sm)) {
      return {{.target = typical_cuda_target(sm)}, cuda_compiler(sm)};
    }
  }
  std::string known;
  for (const InstructionSet& set : instruction_sets()) {
    known += fmt::format("{}, ", set.architecture);
    if (architecture != set.architecture && architecture != set.name) continue;
    const Target target = set.applied_to(open_device("cpu")->target());
    return {{.target = target, .instruction_set = std::string(set.architecture)},
            host_compiler(set)};
  }
  throw std::invalid_argument(
      fmt::format("expected a device, {}or sm_75 or later, such as sm_90", known));
}

}  // namespace ks
