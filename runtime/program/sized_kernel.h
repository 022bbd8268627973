#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "codegen/render/render.h"
#include "runtime/device/executor.h"

namespace ks {

// Whether the kernel's guards on sizes hold.
bool accepts(const RenderedKernel& kernel, const DimValues& dims);

// The addresses, on the device, that a step works on.
struct StepMemory {
  std::span<void* const> bindings;  // One for each of Step::bindings.
  void* scratch = nullptr;
  void* fault_word = nullptr;  // FaultWord::device. A step with no faults needs none.
  int first_fault = 1;
};

// A loaded kernel with every size worked out, so that launching it evaluates and allocates nothing.
// Programs and the tuner both launch through this:
//
//   RenderedKernel rendered = render(problem, config);
//   auto module = device.load(device.compiler().compile(rendered.source));
//   SizedKernel(rendered, *module, dims).launch(memory, stream);
//
// The module must outlive it. For one thread at a time.
class SizedKernel {
 public:
  SizedKernel(const RenderedKernel& kernel, const Module& module, const DimValues& dims);

  std::size_t scratch_bytes() const { return scratch_bytes_; }
  int launch_count() const { return static_cast<int>(commands_.size()); }
  bool declines() const { return declines_; }  // See Step::Role::User.
  int alignment(std::size_t binding) const { return alignments_[binding]; }
  // Whether the addresses pass the kernel's guards on alignment.
  bool is_aligned(std::span<void* const> bindings) const;

  void launch(const StepMemory& memory, Stream stream);
  // Writes what launch() would do into the first launch_count() of `commands`. Each waits.
  void record(const StepMemory& memory, std::span<Command> commands) const;

 private:
  // An argument that comes from StepMemory.
  struct MemorySlot {
    std::size_t command, slot;
    KernelArgument::Kind kind;
    std::int64_t binding;
  };

  struct MapSlots {
    std::size_t command, first_slot;
    std::int64_t binding;
    TensorMap<std::int64_t> map;
  };

  void add_map(const KernelArgument& argument, const DimValues& dims, Command& command);
  void fill_in(const StepMemory& memory, std::span<Command> commands) const;

  std::vector<int> alignments_;
  std::vector<Command> commands_;  // Without the empty ones.
  std::vector<MemorySlot> memory_slots_;
  std::vector<MapSlots> map_slots_;
  std::size_t scratch_bytes_;
  bool declines_;
};

}  // namespace ks
