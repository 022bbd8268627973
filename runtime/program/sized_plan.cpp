#include "runtime/program/sized_plan.h"

#include <algorithm>

namespace ks {
namespace {

constexpr std::size_t kSlotAlignment = 256;

SizedKernel sized(const StepVariant& variant, const DimValues& dims) {
  return {variant.rendered, *variant.code->module, dims};
}

}  // namespace

SizedPlan::SizedPlan(const Graph& graph, const Pipeline& pipeline, const Plan& plan,
                     std::span<const Memory> constants, const DimValues& dims)
    : address_check_(graph, dims) {
  std::vector<std::size_t> slot_offsets;
  for (const Expr& slot : pipeline.slots) {
    slot_offsets.push_back(scratch_offset_);
    const std::size_t bytes = std::max<std::int64_t>(slot.evaluate(dims), 0);
    scratch_offset_ += (bytes + kSlotAlignment - 1) / kSlotAlignment * kSlotAlignment;
  }
  const auto place_of = [&](const Binding& binding) {
    const Buffer& buffer = pipeline.buffers[binding.buffer];
    Place place{buffer.role, static_cast<std::uintptr_t>(buffer.index)};
    if (buffer.role == Buffer::Role::Workspace) place.value = slot_offsets[buffer.index];
    if (const Memory& memory = constants[binding.buffer]) {
      place = {Buffer::Role::Constant, reinterpret_cast<std::uintptr_t>(memory.get())};
    }
    return place;
  };

  std::size_t scratch_bytes = 0;
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    const PlanStep& planned = plan.steps[i];
    const Choice choice = planned.choose(dims);
    SizedStep step{.preferred = sized(*choice.variant, dims),
                   .is_tuned = is_tuned(choice.source),
                   .first_fault = planned.first_fault};
    if (planned.general) step.general = sized(*planned.general, dims);
    for (const Binding& binding : pipeline.steps[i].bindings)
      step.places.push_back(place_of(binding));
    step.addresses.resize(step.places.size());
    scratch_bytes = std::max({scratch_bytes, step.preferred.scratch_bytes(),
                              step.general ? step.general->scratch_bytes() : 0});
    steps_.push_back(std::move(step));
  }
  workspace_bytes_ = scratch_offset_ + scratch_bytes;
}

std::vector<std::size_t> SizedPlan::prepare(const Call& call) {
  address_check_.check(call);
  std::vector<std::size_t> lacking;
  for (SizedStep& step : steps_) {
    // An offset into the workspace stands in for its address, which is aligned alike.
    std::ranges::transform(step.places, step.addresses.begin(), [&](const Place& place) {
      if (place.role == Buffer::Role::Input) return call.inputs[place.value].data;
      if (place.role == Buffer::Role::Output) return call.outputs[place.value].data;
      return reinterpret_cast<void*>(place.value);
    });
    step.is_aligned =
        step.preferred.launch_count() == 0 || step.preferred.is_aligned(step.addresses);
    if (!step.is_aligned && !step.general) lacking.push_back(&step - steps_.data());
  }
  return lacking;
}

SizedPlan::Tally SizedPlan::launch(std::byte* workspace, void* fault_word, const std::int32_t* stop,
                                   Stream stream) {
  Tally tally;
  for (SizedStep& step : steps_) {
    for (std::size_t i = 0; i < step.places.size(); ++i) {
      const Place& place = step.places[i];
      if (place.role == Buffer::Role::Workspace) step.addresses[i] = workspace + place.value;
    }
    SizedKernel& kernel = step.is_aligned ? step.preferred : *step.general;
    kernel.launch({.bindings = step.addresses,
                   .scratch = workspace + scratch_offset_,
                   .fault_word = fault_word,
                   .first_fault = step.first_fault},
                  stream);
    tally.launches += kernel.launch_count();
    tally.tuned += step.is_aligned && step.is_tuned;
    if (stop && *stop != 0) break;
  }
  return tally;
}

}  // namespace ks
