#include "runtime/bundle/make_bundle.h"

#include <numeric>

#include "codegen/descriptor/descriptor.h"
#include "runtime/program/all_threads.h"
#include "runtime/program/planner.h"

namespace ks {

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
    if (!device.target.is_cuda()) {
      plan = on_all_threads(plan, bundle.graph, bundle.pipeline, device.target);
    }
    bundle.codes.push_back({architecture_of(device), std::move(plan)});
  }
  return bundle;
}

}  // namespace ks
