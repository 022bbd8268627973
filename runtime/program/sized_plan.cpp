#include "runtime/program/sized_plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <stdexcept>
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
    : graph_(graph),
      pipeline_(pipeline),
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
    steps_[i].is_idle = is_fallback(i);
    if (pipeline.steps[i].role == Step::Role::User) user_steps_.push_back(i);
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
    kernel.calls = nullptr;
    mark_stale(kernel.steps);
    if (kernel.preferred->launch_count() > 0) resized.push_back(i);
  }
  lay_out_workspace(dims);
  dims_ = dims;
  return resized;
}

void SizedPlan::lay_out_workspace(const DimValues& dims) {
  slot_offsets_.resize(slots_.size());
  const auto place_slots = [&](std::size_t end, bool of_fallbacks) {
    for (std::size_t i = 0; i < slots_.size(); ++i) {
      if ((!slots_[i].steps.empty() && is_fallback(slots_[i].steps[0])) != of_fallbacks) continue;
      slot_offsets_[i] = (end + kSlotAlignment - 1) / kSlotAlignment * kSlotAlignment;
      end = slot_offsets_[i] + room_for(pipeline_.slots[i], dims);
    }
    return end;
  };
  usual_bytes_ = whole_bytes_ = scratch_offset_ = place_slots(0, false);
  for (const SizedVariants& kernel : kernels_) {
    const std::size_t end =
        scratch_offset_ + std::max(kernel.preferred->scratch_bytes(),
                                   kernel.general ? kernel.general->scratch_bytes() : 0);
    whole_bytes_ = std::max(whole_bytes_, end);
    if (!is_fallback(kernel.steps[0])) usual_bytes_ = std::max(usual_bytes_, end);
  }
  if (!user_steps_.empty()) whole_bytes_ = place_slots(whole_bytes_, true);
}

bool SizedPlan::is_fallback(std::size_t step) const {
  return step < steps_.size() && pipeline_.steps[step].role == Step::Role::Fallback;
}

void SizedPlan::choose_users_or_fallback(std::size_t index) {
  SizedStep& step = steps_[index];
  const SizedVariants& variants = kernels_[plan_.steps[index].kernel];
  const SizedKernel* kernel = &*variants.preferred;
  if (kernel->launch_count() > 0 && !kernel->is_aligned(addresses_of(step))) {
    kernel = &variants.general.value();
    if (!kernel->is_aligned(addresses_)) refuse_misaligned(index, *kernel);
  }
  if (std::exchange(step.is_idle, kernel->declines()) == kernel->declines()) return;
  tally_.fallbacks += step.is_idle ? 1 : -1;
  for (std::size_t next = index + 1; is_fallback(next); ++next) {
    steps_[next].is_idle = !step.is_idle;
    mark_stale({&next, 1});
  }
}

void SizedPlan::refuse_misaligned(std::size_t index, const SizedKernel& kernel) const {
  std::size_t i = 0;
  while (reinterpret_cast<std::uintptr_t>(addresses_[i]) % kernel.alignment(i) == 0) ++i;
  const Buffer& buffer = pipeline_.buffers[pipeline_.steps[index].bindings[i].buffer];
  const std::string name = buffer.role == Buffer::Role::Input    ? graph_.inputs[buffer.index].name
                           : buffer.role == Buffer::Role::Output ? graph_.outputs[buffer.index].name
                                                                 : "a temporary";
  throw std::invalid_argument(fmt::format(
      "the kernel needs '{}' aligned to {} bytes, and there are no ops to run in its place", name,
      kernel.alignment(i)));
}

std::vector<std::size_t> SizedPlan::prepare(const Call& call) {
  address_check_.check(call);
  for (std::size_t i = 0; i < call.inputs.size(); ++i) move(inputs_[i], call.inputs[i].data);
  for (std::size_t i = 0; i < call.outputs.size(); ++i) move(outputs_[i], call.outputs[i].data);

  for (const std::size_t index : user_steps_) {
    if (steps_[index].is_stale) choose_users_or_fallback(index);
  }
  std::vector<std::size_t> lacking;
  for (const std::size_t index : stale_) {
    SizedStep& step = steps_[index];
    const SizedVariants& kernel = kernels_[plan_.steps[index].kernel];
    // The last call's workspace stands in for this one's, which is aligned alike.
    step.is_aligned =
        kernel.preferred->launch_count() == 0 || kernel.preferred->is_aligned(addresses_of(step));
    if (!step.is_aligned && !step.is_idle && !kernel.general) lacking.push_back(index);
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
  for (const SizedVariants& kernel : kernels_) {
    if (kernel.calls) kernel.calls->fetch_add(1, std::memory_order_relaxed);
  }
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
  int launches = 0;
  bool uses_scratch = false;
  if (!step.is_idle) {
    const SizedKernel& kernel = step.is_aligned ? *variants.preferred : *variants.general;
    const bool can_fault = !pipeline_.steps[index].faults.empty();
    launches = kernel.launch_count();
    uses_scratch = kernel.scratch_bytes() > 0;
    kernel.record({.bindings = addresses_of(step),
                   .scratch = uses_scratch ? scratch_.address : nullptr,
                   .fault_word = can_fault ? fault_word_.address : nullptr,
                   .first_fault = planned.first_fault},
                  step.commands);
  }
  for (Command& unused : step.commands.subspan(launches)) {
    unused.grid = {};
    unused.waits = false;
  }
  step.commands.front().waits = planned.waits || uses_scratch;

  const Tally before =
      std::exchange(step.tally, {launches, !step.is_idle && step.is_aligned && variants.is_tuned});
  tally_.launches += step.tally.launches - before.launches;
  tally_.tuned += step.tally.tuned - before.tuned;
  step.is_stale = false;
}

}  // namespace ks
