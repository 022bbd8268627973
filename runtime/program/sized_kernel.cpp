#include "runtime/program/sized_kernel.h"

#include <algorithm>
#include <stdexcept>

namespace ks {
namespace {

// Scratch, the fault word and the first fault lie between the bindings and the scalars.
constexpr std::size_t kFixedSlots = 3;

std::uint64_t slot_for(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

}  // namespace

bool accepts(const RenderedKernel& kernel, const DimValues& dims) {
  return std::ranges::all_of(kernel.guards,
                             [&](const Expr& guard) { return guard.evaluate(dims) == 0; });
}

SizedKernel::SizedKernel(const RenderedKernel& kernel, const Module& module, const DimValues& dims)
    : module_(&module),
      alignments_(kernel.alignments),
      scratch_bytes_(std::max<std::int64_t>(kernel.scratch_bytes.evaluate(dims), 0)) {
  for (const Launch& launch : kernel.launches) {
    const std::int64_t tasks = launch.tasks.evaluate(dims);
    if (tasks <= 0) continue;
    SizedLaunch& sized = launches_.emplace_back();
    sized.grid = {.tasks = tasks,
                  .threads = launch.threads,
                  .tile = std::max<std::int64_t>(launch.tile.evaluate(dims), 1)};
    sized.arguments.resize(alignments_.size() + kFixedSlots);
    for (const Expr& scalar : launch.scalars) sized.arguments.push_back(scalar.evaluate(dims));
  }
}

bool SizedKernel::is_aligned(std::span<void* const> bindings) const {
  for (std::size_t i = 0; i < bindings.size(); ++i) {
    if (slot_for(bindings[i]) % alignments_[i] != 0) return false;
  }
  return true;
}

void SizedKernel::launch(const StepMemory& memory, Stream stream) {
  if (memory.bindings.size() != alignments_.size()) {
    throw std::logic_error("a kernel needs one address and one alignment for each binding");
  }
  for (SizedLaunch& launch : launches_) {
    auto slot = std::ranges::transform(memory.bindings, launch.arguments.begin(), slot_for).out;
    slot[0] = slot_for(memory.scratch);
    slot[1] = slot_for(memory.fault_word);
    slot[2] = memory.first_fault;
    module_->launch(launch.grid, launch.arguments, stream);
  }
}

}  // namespace ks
