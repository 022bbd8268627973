#include "runtime/program/job_list.h"

#include <utility>

#include "codegen/ir/kernel.h"
#include "codegen/user/user_kernel.h"
#include "runtime/program/tuning_key.h"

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

JobList::JobList(std::shared_ptr<const std::string> descriptor, std::string label,
                 const Pipeline& pipeline, const DeviceInfo& device)
    : descriptor_(std::move(descriptor)),
      label_(std::move(label)),
      pipeline_(pipeline),
      device_(device) {}

void JobList::note(const Plan& plan, std::size_t kernel, const DimValues& dims) {
  const KernelPlan& planned = plan.kernels[kernel];
  std::string bucket = planned.bucket(dims);
  if (!planned.is_tunable() || planned.winners.contains(bucket)) return;
  if (!is_worth_tuning(pipeline_, plan, planned.first_step, dims)) return;

  const std::lock_guard lock(mutex_);
  if (!noted_.insert({kernel, std::move(bucket)}).second) return;
  const Step& step = pipeline_.steps[planned.first_step];
  Job job{tuning_key(step, dims, device_), descriptor_, dims, device_.name, label_};
  if (!known_.insert(job.key).second) return;
  if (const auto& user = step.kernel->user) {
    job.descriptor = user->package;
    job.dims = user->data_dims.value_or(evaluate(user->sizes, dims));
  }
  entries_.push_back({std::move(job), kernel});
}

std::vector<Job> JobList::take(const Plan& plan, std::optional<std::int64_t> calls) {
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [&](const Entry& entry) {
    return plan.kernels[entry.kernel].winners.contains(entry.job.key.bucket);
  });
  const std::int64_t uses = calls ? *calls - std::exchange(calls_reported_, *calls) : 0;
  std::vector<Job> jobs;
  for (Entry& entry : entries_) {
    if (std::exchange(entry.taken, true) && uses == 0) continue;
    Job& job = jobs.emplace_back(entry.job);
    job.uses = uses;
    const auto& obsolete = plan.kernels[entry.kernel].obsolete;
    if (obsolete.contains(job.key.bucket)) job.obsolete = obsolete.at(job.key.bucket);
  }
  return jobs;
}

}  // namespace ks
