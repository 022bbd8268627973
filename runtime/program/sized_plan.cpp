#include "runtime/program/sized_plan.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace ks {
namespace {

constexpr std::size_t kSlotAlignment = 256;

// One whose size varies gets up to an eighth more, so that as it grows it seldom moves the others.
std::size_t room_for(const Expr& slot, const DimValues& dims) {
  const std::size_t bytes = std::max<std::int64_t>(slot.evaluate(dims), 0);
  const std::size_t unit =
      std::max(kSlotAlignment, slot.is_constant() ? 0 : std::bit_floor(bytes) / 8);
  return (bytes + unit - 1) / unit * unit;
}

SizedKernel sized(const StepVariant& variant, const DimValues& dims) {
  return {variant.rendered, *variant.code->module, dims};
}

// At least one, to say whether the step waits.
std::size_t commands_for(const KernelPlan& kernel) {
  std::size_t most = 1;
  for_each_variant_of(kernel, [&](const auto& variant) {
    most = std::max(most, variant->rendered.launches.size());
  });
  return most;
}

}  // namespace

SizedPlan::SizedPlan(const Graph& graph, const Pipeline& pipeline, const Plan& plan,
                     std::span<const Memory> constants, Device& device)
    : pipeline_(pipeline),
      plan_(plan),
      executor_(device.make_executor()),
      address_check_(graph),
      inputs_(graph.inputs.size()),
      outputs_(graph.outputs.size()),
      slots_(pipeline.slots.size()),
      constants_(constants.size()),
      kernels_(plan.kernels.size()),
      steps_(plan.steps.size()) {
  const auto place_of = [&](const Binding& binding) -> Place& {
    if (const Memory& constant = constants[binding.buffer]) {
      constants_[binding.buffer].address = constant.get();
      return constants_[binding.buffer];
    }
    const Buffer& buffer = pipeline.buffers[binding.buffer];
    if (buffer.role == Buffer::Role::Input) return inputs_[buffer.index];
    if (buffer.role == Buffer::Role::Output) return outputs_[buffer.index];
    if (buffer.role == Buffer::Role::Workspace) return slots_[buffer.index];
    return constants_[binding.buffer];  // An empty one.
  };

  std::size_t commands = 0;
  for (std::size_t i = 0; i < steps_.size(); ++i) commands += commands_for(plan.kernel_of(i));
  commands_.resize(commands);

  Command* next = commands_.data();
  for (std::size_t i = 0; i < steps_.size(); ++i) {
    steps_[i].commands = {next, commands_for(plan.kernel_of(i))};
    next += steps_[i].commands.size();
    for (const Binding& binding : pipeline.steps[i].bindings) {
      Place& place = place_of(binding);
      place.steps.push_back(i);
      steps_[i].bindings.push_back(&place);
    }
    kernels_[plan.steps[i].kernel].steps.push_back(i);
    scratch_.steps.push_back(i);
    if (!pipeline.steps[i].faults.empty()) fault_word_.steps.push_back(i);
  }
}

std::vector<std::size_t> SizedPlan::resize(const DimValues& dims) {
  address_check_.resize(dims);
  std::vector<std::size_t> resized;
  for (std::size_t i = 0; i < kernels_.size(); ++i) {
    const KernelPlan& planned = plan_.kernels[i];
    SizedVariants& kernel = kernels_[i];
    const auto is_unchanged = [&](int dim) { return dims[dim] == dims_[dim]; };
    if (kernel.preferred && std::ranges::all_of(planned.dims, is_unchanged)) continue;

    const Choice choice = planned.choose(dims);
    kernel.preferred = sized(*choice.variant, dims);
    if (planned.general) kernel.general = sized(*planned.general, dims);
    kernel.is_tuned = is_tuned(choice.source);
    mark_stale(kernel.steps);
    if (kernel.preferred->launch_count() > 0) resized.push_back(i);
  }
  lay_out_workspace(dims);
  dims_ = dims;
  return resized;
}

void SizedPlan::lay_out_workspace(const DimValues& dims) {
  slot_offsets_.clear();
  scratch_offset_ = 0;
  for (const Expr& slot : pipeline_.slots) {
    slot_offsets_.push_back(scratch_offset_);
    scratch_offset_ += room_for(slot, dims);
  }
  std::size_t scratch_bytes = 0;
  for (const SizedVariants& kernel : kernels_) {
    scratch_bytes = std::max({scratch_bytes, kernel.preferred->scratch_bytes(),
                              kernel.general ? kernel.general->scratch_bytes() : 0});
  }
  workspace_bytes_ = scratch_offset_ + scratch_bytes;
}

std::vector<std::size_t> SizedPlan::prepare(const Call& call) {
  address_check_.check(call);
  for (std::size_t i = 0; i < call.inputs.size(); ++i) move(inputs_[i], call.inputs[i].data);
  for (std::size_t i = 0; i < call.outputs.size(); ++i) move(outputs_[i], call.outputs[i].data);

  std::vector<std::size_t> lacking;
  for (const std::size_t index : stale_) {
    SizedStep& step = steps_[index];
    const SizedVariants& kernel = kernels_[plan_.steps[index].kernel];
    // The last call's workspace stands in for this one's, which is aligned alike.
    step.is_aligned =
        kernel.preferred->launch_count() == 0 || kernel.preferred->is_aligned(addresses_of(step));
    if (!step.is_aligned && !kernel.general) lacking.push_back(index);
  }
  return lacking;
}

SizedPlan::Tally SizedPlan::launch(std::byte* workspace, void* fault_word, const std::int32_t* stop,
                                   Stream stream) {
  for (std::size_t i = 0; i < slots_.size(); ++i) move(slots_[i], workspace + slot_offsets_[i]);
  move(scratch_, workspace + scratch_offset_);
  move(fault_word_, fault_word);
  for (; !stale_.empty(); stale_.pop_back()) record(stale_.back());
  executor_->run(commands_, fault_word_.steps.empty() ? nullptr : stop, stream);
  return tally_;
}

void SizedPlan::move(Place& place, void* address) {
  if (std::exchange(place.address, address) != address) mark_stale(place.steps);
}

void SizedPlan::mark_stale(std::span<const std::size_t> steps) {
  for (const std::size_t step : steps) {
    if (!std::exchange(steps_[step].is_stale, true)) stale_.push_back(step);
  }
}

std::span<void* const> SizedPlan::addresses_of(const SizedStep& step) {
  addresses_.clear();
  for (const Place* place : step.bindings) addresses_.push_back(place->address);
  return addresses_;
}

void SizedPlan::record(std::size_t index) {
  SizedStep& step = steps_[index];
  const PlanStep& planned = plan_.steps[index];
  const SizedVariants& variants = kernels_[planned.kernel];
  const SizedKernel& kernel = step.is_aligned ? *variants.preferred : *variants.general;
  const bool uses_scratch = kernel.scratch_bytes() > 0;
  const bool can_fault = !pipeline_.steps[index].faults.empty();
  kernel.record({.bindings = addresses_of(step),
                 .scratch = uses_scratch ? scratch_.address : nullptr,
                 .fault_word = can_fault ? fault_word_.address : nullptr,
                 .first_fault = planned.first_fault},
                step.commands);
  for (Command& unused : step.commands.subspan(kernel.launch_count())) {
    unused.grid = {};
    unused.waits = false;
  }
  step.commands.front().waits = planned.waits || uses_scratch;

  const Tally before =
      std::exchange(step.tally, {kernel.launch_count(), step.is_aligned && variants.is_tuned});
  tally_.launches += step.tally.launches - before.launches;
  tally_.tuned += step.tally.tuned - before.tuned;
  step.is_stale = false;
}

}  // namespace ks
