#include "runtime/bundle/make_bundle.h"

#include <algorithm>
#include <numeric>

#include "runtime/program/all_threads.h"
#include "runtime/program/planner.h"
#include "runtime/user/translation.h"

namespace ks {

Bundle make_bundle(std::string descriptor, std::span<const Destination> destinations,
                   std::shared_ptr<Store> store, std::span<const KernelSnapshot> kernels) {
  Bundle bundle{.descriptor = std::move(descriptor)};
  const auto translate_for = [&](const Target& target) {
    Translation made = translate(bundle.descriptor, kernels, target, Translated::ForABundle);
    // A user's kernel may add requirements for each architecture.
    for (Requirement& earlier : bundle.graph.requirements) {
      const auto& latest = made.graph.requirements;
      if (std::ranges::count(latest, earlier.must_be_zero, &Requirement::must_be_zero) == 0)
        made.graph.requirements.push_back(std::move(earlier));
    }
    bundle.graph = std::move(made.graph);
    bundle.pipeline = std::move(made.pipeline);
  };
  if (kernels.empty()) translate_for({});

  const ProgramOptions options{.store = std::move(store), .frozen = true};
  const auto add_code = [&](const DeviceInfo& device, const Compiler& compiler) {
    if (!kernels.empty()) translate_for(device.target);
    std::vector<std::size_t> steps(bundle.pipeline.steps.size());
    std::iota(steps.begin(), steps.end(), 0);
    Planner planner(bundle.graph, bundle.pipeline, device, compiler, options);
    planner.add_general(steps);
    Plan plan = *planner.plan();
    if (!device.target.is_cuda()) {
      plan = on_all_threads(plan, bundle.graph, bundle.pipeline, device.target);
    }
    RepackingBuild repacking =
        build_repacking(bundle.pipeline.repacking, device.target, bundle.graph.opt_dims(), compiler,
                        options.store.get());
    bundle.codes.push_back({architecture_of(device), std::move(plan), std::move(repacking.code)});
  };
  for (const auto& [device, compiler] : destinations) add_code(device, *compiler);

  // Code runs on later GPUs too, and an RTX card has less shared memory than an A100 or an H100.
  const Target smallest = typical_cuda_target(120);
  for (std::size_t k = 0; k < destinations.size(); ++k) {
    if (bundle.codes[k].fits(smallest)) continue;
    DeviceInfo device = destinations[k].device;
    device.target.shared_bytes = smallest.shared_bytes;
    device.target.serves_later_gpus = true;
    add_code(device, *destinations[k].compiler);
  }
  return bundle;
}

void keep_as_state(Bundle& bundle, std::span<const std::string> names) {
  for (Input& input : bundle.graph.inputs) {
    if (std::ranges::count(names, input.name) > 0) input.constant = true;
  }
}

}  // namespace ks
