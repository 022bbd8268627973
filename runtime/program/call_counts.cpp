#include "runtime/program/call_counts.h"

#include <utility>

namespace ks {
namespace {

// Of a user's kernel and its fallback, only the one that runs at these sizes is.
bool is_worth_tuning(const Pipeline& pipeline, const Plan& plan, std::size_t step,
                     const DimValues& dims) {
  const Step::Role role = pipeline.steps[step].role;
  if (role == Step::Role::Generated || role == Step::Role::Zeroing)
    return role == Step::Role::Generated;
  while (pipeline.steps[step].role == Step::Role::Fallback) --step;
  const bool declines = plan.kernel_of(step).choose(dims).variant->rendered.launches.empty();
  return declines == (role == Step::Role::Fallback);
}

}  // namespace

std::atomic<std::int64_t>* CallCounts::counter(const Plan& plan, std::size_t kernel,
                                               const DimValues& dims) {
  const KernelPlan& planned = plan.kernels[kernel];
  if (!planned.is_tunable() || !is_worth_tuning(pipeline_, plan, planned.first_step, dims))
    return nullptr;
  std::string bucket = planned.bucket(dims);

  const std::lock_guard lock(mutex_);
  Entry*& entry = by_bucket_[{kernel, std::move(bucket)}];
  if (!entry) {
    entry = &entries_.emplace_back();
    entry->kernel = kernel;
    entry->dims = dims;
  }
  return &entry->calls;
}

std::vector<const CallCounts::Entry*> CallCounts::entries_after(std::size_t known) const {
  const std::lock_guard lock(mutex_);
  std::vector<const Entry*> found;
  for (std::size_t i = known; i < entries_.size(); ++i) found.push_back(&entries_[i]);
  return found;
}

}  // namespace ks
