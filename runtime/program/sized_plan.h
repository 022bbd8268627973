#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/program/call_checks.h"
#include "runtime/program/plan.h"
#include "runtime/program/sized_kernel.h"

namespace ks {

// A plan as the commands of its latest call. Other dims or addresses rewrite only the commands of
// the steps that depend on them. Its arguments must outlive it. For one thread at a time.
class SizedPlan {
 public:
  // `constants` has an entry for each of the pipeline's buffers, which is its address if not null.
  SizedPlan(const Graph& graph, const Pipeline& pipeline, const Plan& plan,
            std::span<const Memory> constants, Device& device);

  // Needed before the first call. Returns those of Plan::kernels whose sizes have changed and that
  // have work to do. If it throws, this must not be used again.
  std::vector<std::size_t> resize(const DimValues& dims);
  // Each launch adds one to `calls`, unless that is null, until the kernel's sizes change.
  void count_calls(std::size_t kernel, std::atomic<std::int64_t>* calls) {
    kernels_[kernel].calls = calls;
  }

  // Checks the call's addresses, and picks each step's variant by their alignment. Returns the
  // steps that need a general variant which the plan lacks. If there are none, it is ready to
  // launch.
  std::vector<std::size_t> prepare(const Call& call);
  std::size_t workspace_bytes() const { return tally_.fallbacks > 0 ? whole_bytes_ : usual_bytes_; }

  struct Tally {
    int launches = 0;
    int tuned = 0;
    int fallbacks = 0;  // Users' kernels that decline the call.
  };
  // Queues the steps. With `stop`, the host's view of the fault word, it ends after one that
  // faults.
  Tally launch(std::byte* workspace, void* fault_word, const std::int32_t* stop, Stream stream);

 private:
  // What arguments point at: a tensor of the call, a part of the workspace, a constant, or the
  // fault word.
  struct Place {
    void* address = nullptr;
    std::vector<std::size_t> steps;  // Those that use it.
  };

  struct SizedVariants {
    std::optional<SizedKernel> preferred;
    std::optional<SizedKernel> general;
    bool is_tuned = false;
    std::atomic<std::int64_t>* calls = nullptr;
    std::vector<std::size_t> steps;
  };

  struct SizedStep {
    std::vector<const Place*> bindings;
    std::span<Command> commands;  // Enough for any of its variants.
    bool is_aligned = true;
    bool is_stale = false;
    bool is_idle = false;  // A fallback that is not needed, or a user's kernel that declines.
    Tally tally;
  };

  void lay_out_workspace(const DimValues& dims);
  bool is_fallback(std::size_t step) const;
  void choose_users_or_fallback(std::size_t index);
  [[noreturn]] void refuse_misaligned(std::size_t index, const SizedKernel& kernel) const;
  void move(Place& place, void* address);
  void mark_stale(std::span<const std::size_t> steps);
  std::span<void* const> addresses_of(const SizedStep& step);
  void record(std::size_t index);

  const Graph& graph_;
  const Pipeline& pipeline_;
  const Plan& plan_;
  const std::unique_ptr<Executor> executor_;
  AddressCheck address_check_;

  std::vector<Place> inputs_, outputs_, slots_;
  std::vector<Place> constants_;  // By buffer.
  Place scratch_, fault_word_;

  DimValues dims_;
  std::vector<SizedVariants> kernels_;
  std::vector<std::size_t> slot_offsets_;
  // The workspace holds slots, then scratch that all steps share, and then fallbacks' slots.
  std::size_t scratch_offset_ = 0;
  std::size_t usual_bytes_ = 0, whole_bytes_ = 0;

  std::vector<SizedStep> steps_;
  std::vector<std::size_t> user_steps_;
  std::vector<Command> commands_;
  std::vector<std::size_t> stale_;  // The steps whose commands are out of date.
  std::vector<void*> addresses_;    // Of one step.
  Tally tally_;
};

}  // namespace ks
