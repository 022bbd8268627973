#include "runtime/program/all_threads.h"

namespace ks {
namespace {

// Some kernels are right only then. In a plan for one thread they look like all the others.
bool needs_one_thread(const Step& step, Target target, const DimValues& sizes) {
  target.processors = 2;
  return default_config({*step.kernel, target, sizes}).at("threads") == 1;
}

}  // namespace

Plan on_all_threads(const Plan& plan, const Graph& graph, const Pipeline& pipeline,
                    const Target& target) {
  Plan widened = plan;
  for_each_variant(widened, [&](std::shared_ptr<const StepVariant>& variant) {
    const auto copy = std::make_shared<StepVariant>(*variant);
    for (Launch& launch : copy->rendered.launches) {
      if (launch.threads == target.processors) launch.threads = 0;
    }
    variant = copy;
  });
  for (std::size_t i = 0; i < plan.kernels.size(); ++i) {
    const Step& step = pipeline.steps[plan.kernels[i].first_step];
    // A user's kernel means the count that it states.
    if (step.role == Step::Role::User ||
        (target.processors == 1 && needs_one_thread(step, target, graph.opt_dims()))) {
      widened.kernels[i] = plan.kernels[i];
    }
  }
  return widened;
}

}  // namespace ks
