#include "runtime/bundle/make_bundle.h"

#include <numeric>

#include "codegen/descriptor/descriptor.h"
#include "runtime/program/planner.h"

namespace ks {
namespace {

// A launch that takes all of this machine's threads should take all of the one that loads it. One
// thread stays one, because some kernels are right only then.
void use_all_threads(Plan& plan, int threads) {
  for_each_variant(plan, [&](std::shared_ptr<const StepVariant>& variant) {
    const auto widened = std::make_shared<StepVariant>(*variant);
    for (Launch& launch : widened->rendered.launches) {
      if (launch.threads > 1 && launch.threads == threads) launch.threads = 0;
    }
    variant = widened;
  });
}

}  // namespace

Bundle make_bundle(std::string descriptor, std::span<const Destination> destinations,
                   std::shared_ptr<Store> store) {
  Bundle bundle{.descriptor = std::move(descriptor)};
  bundle.graph = parse_descriptor(bundle.descriptor);
  bundle.pipeline = fuse(bundle.graph);
  std::vector<std::size_t> steps(bundle.pipeline.steps.size());
  std::iota(steps.begin(), steps.end(), 0);

  const ProgramOptions options{.store = std::move(store), .frozen = true};
  for (const auto& [device, compiler] : destinations) {
    Planner planner(bundle.graph, bundle.pipeline, device, *compiler, options);
    planner.add_general(steps);
    Plan plan = *planner.plan();
    if (!device.target.is_cuda()) use_all_threads(plan, device.target.processors);
    bundle.codes.push_back({architecture_of(device), std::move(plan)});
  }
  return bundle;
}

}  // namespace ks
