#include "runtime/program/sized_kernel.h"

#include <algorithm>
#include <stdexcept>

namespace ks {
namespace {

std::uint64_t slot_for(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

}  // namespace

bool accepts(const RenderedKernel& kernel, const DimValues& dims) {
  return std::ranges::all_of(kernel.guards,
                             [&](const Expr& guard) { return guard.evaluate(dims) == 0; });
}

SizedKernel::SizedKernel(const RenderedKernel& kernel, const Module& module, const DimValues& dims)
    : alignments_(kernel.alignments),
      scratch_bytes_(std::max<std::int64_t>(kernel.scratch_bytes.evaluate(dims), 0)),
      declines_(kernel.launches.empty()) {
  for (const Launch& launch : kernel.launches) {
    Command command{.module = &module, .grid = launch.grid_at(dims)};
    if (command.grid.is_empty()) continue;
    command.arguments.reserve(launch.arguments.size());
    memory_slots_.reserve(memory_slots_.size() + launch.arguments.size());
    for (const KernelArgument& argument : launch.arguments) {
      if (argument.map) {
        add_map(argument, dims, command);
        continue;
      }
      if (!argument.is_size()) {
        memory_slots_.push_back(
            {commands_.size(), command.arguments.size(), argument.kind, argument.value.constant()});
      }
      command.arguments.push_back(argument.is_size() ? argument.slot_at(dims) : 0);
    }
    commands_.push_back(std::move(command));
  }
}

void SizedKernel::add_map(const KernelArgument& argument, const DimValues& dims, Command& command) {
  constexpr std::size_t kSlots = TensorMap<Expr>::kSlots;
  while (command.arguments.size() % (kSlots / 2) != 0) command.arguments.push_back(0);
  map_slots_.push_back({commands_.size(), command.arguments.size(), argument.value.constant(),
                        evaluate(*argument.map, dims)});
  command.arguments.resize(command.arguments.size() + kSlots);
}

bool SizedKernel::is_aligned(std::span<void* const> bindings) const {
  for (std::size_t i = 0; i < bindings.size(); ++i) {
    if (slot_for(bindings[i]) % alignments_[i] != 0) return false;
  }
  return true;
}

void SizedKernel::launch(const StepMemory& memory, Stream stream) {
  fill_in(memory, commands_);
  for (const Command& command : commands_)
    command.module->launch(command.grid, command.arguments, stream);
}

void SizedKernel::record(const StepMemory& memory, std::span<Command> commands) const {
  std::ranges::copy(commands_, commands.begin());
  fill_in(memory, commands);
}

void SizedKernel::fill_in(const StepMemory& memory, std::span<Command> commands) const {
  if (memory.bindings.size() != alignments_.size()) {
    throw std::logic_error("a kernel needs one address and one alignment for each binding");
  }
  using Kind = KernelArgument::Kind;
  for (const auto& [command, slot, kind, binding] : memory_slots_) {
    commands[command].arguments[slot] = kind == Kind::Binding   ? slot_for(memory.bindings[binding])
                                        : kind == Kind::Scratch ? slot_for(memory.scratch)
                                        : kind == Kind::FaultWord ? slot_for(memory.fault_word)
                                                                  : memory.first_fault;
  }
  for (const auto& [command, slot, binding, map] : map_slots_) {
    commands[command].module->encode(map, binding < 0 ? memory.scratch : memory.bindings[binding],
                                     &commands[command].arguments[slot]);
  }
}

}  // namespace ks
