#include "runtime/program/job_list.h"

#include <utility>

#include "runtime/program/tuning_key.h"

namespace ks {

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

  const std::lock_guard lock(mutex_);
  if (!noted_.insert({kernel, std::move(bucket)}).second) return;
  const TuningKey key = tuning_key(pipeline_.steps[planned.first_step], dims, device_);
  if (!known_.insert(key).second) return;
  entries_.push_back({.job = {.key = key,
                              .descriptor = descriptor_,
                              .dims = dims,
                              .device = device_.name,
                              .label = label_},
                      .kernel = kernel});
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
