#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "runtime/program/call_checks.h"
#include "runtime/program/plan.h"
#include "runtime/program/sized_kernel.h"

namespace ks {

// A plan at one set of dims, with nothing left to work out but addresses. Its arguments must
// outlive it. For one thread at a time.
class SizedPlan {
 public:
  // `constants` has an entry for each of the pipeline's buffers.
  SizedPlan(const Graph& graph, const Pipeline& pipeline, const Plan& plan,
            std::span<const Memory> constants, const DimValues& dims);

  std::size_t workspace_bytes() const { return workspace_bytes_; }
  bool has_work(std::size_t step) const { return steps_[step].preferred.launch_count() > 0; }

  // Checks the call's addresses, and picks each step's variant by their alignment. Returns the
  // steps that need a general variant which the plan lacks. If there are none, it is ready to
  // launch.
  std::vector<std::size_t> prepare(const Call& call);

  struct Tally {
    int launches = 0;
    int tuned = 0;
  };
  // Queues the steps. With `stop`, the host's view of the fault word, it ends after one that
  // faults.
  Tally launch(std::byte* workspace, void* fault_word, const std::int32_t* stop, Stream stream);

 private:
  // Where a binding points: at a tensor of the call, at a constant, or into the workspace.
  struct Place {
    Buffer::Role role;
    std::uintptr_t value;  // An index, an address or an offset.
  };

  struct SizedStep {
    SizedKernel preferred;
    std::optional<SizedKernel> general;
    bool is_tuned = false;
    int first_fault = 1;
    std::vector<Place> places;

    // Of the call in progress.
    std::vector<void*> addresses;
    bool is_aligned = true;
  };

  AddressCheck address_check_;
  std::vector<SizedStep> steps_;
  std::size_t scratch_offset_ = 0;  // After the slots. All steps share it.
  std::size_t workspace_bytes_ = 0;
};

}  // namespace ks
