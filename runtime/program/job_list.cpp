#include "runtime/program/job_list.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "codegen/ir/kernel.h"
#include "codegen/user/user_kernel.h"
#include "runtime/program/kernel_use.h"
#include "runtime/store/jobs.h"

namespace ks {
namespace {

// A model's shortest kernels get no jobs as long as they take this share of its time together.
constexpr double kNegligibleShare = 0.02;

double least_that_matters(const std::map<TuningKey, double>& by_kernel) {
  std::vector<double> times;
  times.reserve(by_kernel.size());
  for (const auto& [key, seconds] : by_kernel) times.push_back(seconds);
  std::ranges::sort(times);
  double allowance = kNegligibleShare * std::accumulate(times.begin(), times.end(), 0.0);
  for (const double seconds : times) {
    allowance -= seconds;
    if (allowance < 0) return seconds;
  }
  return 0;
}

}  // namespace

struct JobList::Batch {
  std::vector<ProgramUsage> usage;
  std::vector<Job> jobs;
  std::map<TuningKey, std::int64_t> withdrawn;  // With the calls that this process has made.
};

JobList::JobList(std::shared_ptr<const std::string> descriptor, const Graph& graph,
                 const Pipeline& pipeline, const DeviceInfo& device, const Planner& planner,
                 const CallCounts& counts)
    : descriptor_(std::move(descriptor)),
      graph_(graph),
      pipeline_(pipeline),
      device_(device),
      planner_(planner),
      counts_(counts) {}

bool JobList::shares_model_with(const JobList& other) const {
  return this == &other || (!graph_.name.empty() && graph_.name == other.graph_.name &&
                            device_.model == other.device_.model &&
                            device_.target.processors == other.device_.target.processors);
}

void JobList::write(Store& store, std::span<JobList* const> lists, bool with_calls) {
  std::vector<JobList*> changed;
  for (JobList* list : lists) {
    if (list->look(with_calls)) changed.push_back(list);
  }

  Batch batch;
  while (!changed.empty()) {
    const auto is_part = [first = changed.front()](const JobList* list) {
      return list->shares_model_with(*first);
    };
    Seconds seconds;
    Seconds called;  // A size that was only compiled for must not crowd out those that have run.
    for (const JobList* list : lists) {
      if (!is_part(list)) continue;
      for (const Entry& entry : list->entries_) {
        KernelUse so_far = entry.use;
        so_far.calls = entry.calls;
        seconds[so_far.key] += so_far.seconds();
        if (entry.calls > 0) called[so_far.key] += so_far.seconds();
      }
    }
    const double least = least_that_matters(called.empty() ? seconds : called);
    for (JobList* list : changed) {
      if (is_part(list)) list->add_to(batch, seconds, least, with_calls);
    }
    std::erase_if(changed, is_part);
  }

  if (!batch.jobs.empty()) {
    put_usage(store, batch.usage);  // First, since it gives the jobs their places in the queue.
    store.put_jobs(batch.jobs);
  } else if (!batch.usage.empty()) {
    offer_usage(store, std::move(batch.usage));  // A tuned program's store may be read-only.
  }
  if (!batch.withdrawn.empty()) JobQueue(store).withdraw(batch.withdrawn);
}

bool JobList::look(bool with_calls) {
  const std::vector<const CallCounts::Entry*> met = counts_.entries_after(entries_.size());
  if (entries_.empty() && !met.empty()) program_ = usage_of(*descriptor_, pipeline_);
  for (const CallCounts::Entry* counted : met) {
    const std::shared_ptr<const Plan> plan = planner_.plan();
    const Step& first = pipeline_.steps[plan->kernels[counted->kernel].first_step];
    const auto steps = std::ranges::count(plan->steps, counted->kernel, &PlanStep::kernel);
    entries_.push_back({counted, use_of(graph_, pipeline_, first, steps, counted->dims, device_)});
  }
  bool was_called = false;
  for (Entry& entry : entries_) {
    entry.calls = entry.counted->calls.load(std::memory_order_relaxed);
    was_called |= entry.calls > entry.use.calls;
  }
  return !met.empty() || (with_calls && was_called);
}

Job JobList::job_for(const Entry& entry, const Plan& plan) const {
  const KernelPlan& kernel = plan.kernels[entry.counted->kernel];
  Job job{entry.use.key, descriptor_, entry.counted->dims, device_.name, graph_.name};
  if (const auto& user = pipeline_.steps[kernel.first_step].kernel->user) {
    job.descriptor = user->package;
    job.dims = user->data_dims.value_or(evaluate(user->sizes, job.dims));
  }
  if (kernel.obsolete.contains(job.key.bucket)) job.obsolete = kernel.obsolete.at(job.key.bucket);
  return job;
}

void JobList::add_to(Batch& batch, const Seconds& seconds, double least, bool with_calls) {
  const std::shared_ptr<const Plan> plan = planner_.plan();
  const auto new_calls = [&](const Entry& entry) {
    return with_calls ? entry.calls - entry.use.calls : 0;
  };
  // With nothing left to tune, counts are written ever more rarely.
  bool is_due = false;
  std::map<TuningKey, std::int64_t> negligible;
  for (const Entry& entry : entries_) {
    is_due |= entry.is_new || new_calls(entry) > entry.use.calls;
    const KernelPlan& kernel = plan->kernels[entry.counted->kernel];
    const TuningKey& key = entry.use.key;
    if (kernel.winners.contains(key.bucket)) continue;
    // The job beside a winner is also what shows that the winner no longer applies.
    if (seconds.at(key) < least && !kernel.obsolete.contains(key.bucket)) {
      if (with_calls) negligible[key] += entry.calls;
    } else if (entry.is_new || new_calls(entry) > 0) {
      batch.jobs.emplace_back(job_for(entry, *plan)).uses = new_calls(entry);
      is_due = true;
    }
  }
  if (!is_due) return;

  for (const auto& [key, calls] : negligible) batch.withdrawn[key] += calls;
  ProgramUsage& usage = batch.usage.emplace_back(program_);
  for (Entry& entry : entries_) {
    const std::int64_t calls = new_calls(entry);
    if (std::exchange(entry.is_new, false) || calls > 0)
      usage.uses.emplace_back(entry.use).calls = calls;
    entry.use.calls += calls;
  }
}

}  // namespace ks
