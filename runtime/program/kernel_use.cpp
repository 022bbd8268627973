#include "runtime/program/kernel_use.h"

#include <algorithm>
#include <set>
#include <stdexcept>

#include "codegen/ir/kernel.h"
#include "codegen/render/render.h"
#include "runtime/program/kernel_name.h"
#include "runtime/program/tuning_key.h"
#include "runtime/support/digest.h"

namespace ks {
namespace {

// Round figures. They only have to tell a device's long kernels from its short ones.
struct RoughSpeed {
  double launch_seconds;
  double bytes;          // These three are for a second.
  double multiply_adds;  // In a product.
  double elements;       // In any other kernel.
};

RoughSpeed rough_speed_of(const Target& target) {
  if (target.is_cuda()) return {2e-6, 2e12, 1e14, 2e12};
  const double threads = std::max(target.processors, 1);
  return {2e-7, 3e10, 3e10 * threads, 2e9 * threads};
}

double estimate_seconds(const Problem& problem) {
  const RoughSpeed speed = rough_speed_of(problem.target);
  try {
    double arithmetic = 0;
    for (const Kernel* member : problem.kernel.members()) {
      double points = 1;
      for (const std::int64_t size : evaluate(member->shape, problem.sizes))
        points *= static_cast<double>(size);
      const bool is_product = member->product || member->attention;
      arithmetic += points / (is_product ? speed.multiply_adds : speed.elements);
    }
    const double traffic = static_cast<double>(bytes_moved(problem)) / speed.bytes;
    return speed.launch_seconds + std::max(arithmetic, traffic);
  } catch (const std::exception&) {
    return speed.launch_seconds;  // The opt sizes may be ones that no call can have.
  }
}

}  // namespace

ProgramUsage usage_of(std::string_view descriptor, const Pipeline& pipeline) {
  ProgramUsage usage{.program = digest({descriptor})};
  std::set<const Kernel*> seen;
  for (const Step& step : pipeline.steps) {
    // With a user's kernel, a descriptor is another program.
    if (step.kernel->user) usage.program = digest({usage.program, step.signature});
    if (seen.insert(step.kernel.get()).second) usage.kernels.push_back(digest({step.signature}));
  }
  return usage;
}

KernelUse use_of(const Graph& graph, const Pipeline& pipeline, const Step& first, std::size_t steps,
                 const DimValues& dims, const DeviceInfo& device) {
  return {.key = tuning_key(first, dims, device),
          .model = graph.name,
          .operation = name_kernel(graph, pipeline, first, steps > 1),
          .steps = static_cast<std::int64_t>(steps),
          .step_seconds = estimate_seconds({*first.kernel, device.target, dims})};
}

}  // namespace ks
