#include "runtime/program/dispatcher.h"

#include <stdexcept>
#include <utility>

#include "runtime/program/staged_swaps.h"

namespace ks {

Dispatcher::Dispatcher(const ProgramParts& parts, std::shared_ptr<Device> device)
    : parts_(parts),
      device_(std::move(device)),
      planner_(parts.graph, parts.pipeline, *device_, parts.options) {
  if (parts.options.store && !parts.options.frozen) subscribe();
}

Dispatcher::Dispatcher(const ProgramParts& parts, std::shared_ptr<Device> device, Plan finished)
    : parts_(parts),
      device_(std::move(device)),
      planner_(parts.graph, parts.pipeline, *device_, parts.options, std::move(finished)) {}

Dispatcher::~Dispatcher() { unsubscribe(); }

void Dispatcher::subscribe() {
  jobs_.emplace(parts_.descriptor, parts_.graph, parts_.pipeline, device_->info(), planner_,
                counts_);
  const std::shared_ptr<const Plan> plan = planner_.plan();
  const DimValues opt = parts_.graph.opt_dims();
  for (std::size_t i = 0; i < plan->kernels.size(); ++i) counts_.counter(*plan, i, opt);
  const auto refresh = [this] {
    if (!device_->target().is_cuda()) return planner_.adopt_winners();
    if (planner_.stage_winners()) offer_swap(planner_, *device_);
  };
  subscription_.emplace(Subscriber{parts_.options.store, &*jobs_, refresh});
}

void Dispatcher::unsubscribe() {
  if (!subscription_) return;
  subscription_.reset();
  withdraw_swap(planner_);
}

SizedPlan& Dispatcher::prepare(Frame& frame, const Call& call) {
  make_call_key(parts_.graph, call, frame.key());
  while (true) {
    if (!planner_.is_current(frame.plan())) frame.set_plan(planner_.plan());
    SizedPlan* const known = frame.find();
    SizedPlan& sized = known ? *known : specialize(frame, call);
    const std::vector<std::size_t> lacking = sized.prepare(call);
    if (lacking.empty()) {
      calls_.fetch_add(1, std::memory_order_relaxed);
      return sized;
    }
    if (device_->is_capturing(call.stream)) {
      throw std::runtime_error(
          "misaligned tensors need another kernel, which cannot be loaded while a CUDA graph is "
          "captured: make the same call once before the capture");
    }
    planner_.add_general(lacking);
    if (subscription_) subscription_->refresh_soon();  // That has dropped any staged plan.
  }
}

SizedPlan& Dispatcher::specialize(Frame& frame, const Call& call) {
  const DimValues dims = bind_dims(parts_.graph, call);
  std::unique_ptr<SizedPlan> sized = frame.make_room();
  if (!sized) {
    sized = std::make_unique<SizedPlan>(parts_.graph, parts_.pipeline, *frame.plan(),
                                        parts_.constants, *device_);
  }
  const std::vector<std::size_t> resized = sized->resize(dims);
  if (jobs_) {
    for (const std::size_t kernel : resized)
      sized->count_calls(kernel, counts_.counter(*frame.plan(), kernel, dims));
    ensure_background_thread();
  }
  return frame.remember(std::move(sized));
}

}  // namespace ks
