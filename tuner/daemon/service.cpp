#include "tuner/daemon/service.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <stdexcept>
#include <utility>

#include "tuner/daemon/job_id.h"
#include "tuner/queue/stopping.h"

namespace ks {
namespace {

constexpr std::chrono::milliseconds kIdlePoll(500);

// "cpu: job 1f3a9c2e77d0b845 (norm sum, div for sizes up to 8)"
std::string log_prefix(Store& store, const DeviceInfo& device, const Job& job) {
  return fmt::format("{}: job {} ({}{}{})", device.name, job_id(job.key),
                     display_name(job.label, operation_of(store, job.key)),
                     job.key.bucket.empty() ? "" : " for sizes up to ", job.key.bucket);
}

std::string describe_win(const JobResult& result, bool estimated) {
  const KernelReport& kernel = result.kernel;
  return fmt::format(
      "tuned in {:.1f} s: {} takes {:.4g} us, and the default {:.4g} us{}; {} timed, {} known from "
      "before, {} failed{}",
      result.elapsed_seconds, to_string(kernel.best.config), 1e6 * kernel.best.seconds,
      1e6 * kernel.baseline.seconds, estimated ? " (estimates)" : "", kernel.candidates.timed,
      kernel.candidates.resumed, kernel.candidates.failed,
      kernel.was_disturbed ? "; the device was busy" : "");
}

std::string describe(const JobResult& result, const Job& job, bool estimated) {
  switch (result.kind) {
    case JobResult::Kind::Tuned:
      return describe_win(result, estimated);
    case JobResult::Kind::Cancelled:
      return "cancelled";
    case JobResult::Kind::Interrupted:
      return "handed back to the queue";
    case JobResult::Kind::Failed:
      break;
  }
  const bool is_retried = job.attempts < kMostJobAttempts || result.kernel.may_pass;
  return fmt::format("failed, and {}: {}", is_retried ? "will be tried again" : "is set aside",
                     result.kernel.error);
}

}  // namespace

TuningService::~TuningService() {
  for (Lane& lane : lanes_) lane.thread.request_stop();
  lanes_.clear();
}

std::vector<LaneStatus> TuningService::lanes() const {
  const std::lock_guard lock(mutex_);
  std::vector<LaneStatus> statuses;
  for (const Lane& lane : lanes_) statuses.push_back(lane.status);
  return statuses;
}

void TuningService::start_lanes() {
  const std::vector<DeviceInfo> usable = devices_.usable(JobQueue(store_).list());
  const std::lock_guard lock(mutex_);
  for (const DeviceInfo& device : usable) {
    const auto is_its = [&](const Lane& lane) { return lane.status.device.name == device.name; };
    if (std::ranges::any_of(lanes_, is_its)) continue;
    options_.log(fmt::format("{}: ready to tune for {}", device.name, device.model));
    Lane& lane = lanes_.emplace_back(Lane{{device}});
    lane.thread =
        std::jthread([this, &lane](const std::stop_token& stop) { work(lane.status, stop); });
  }
}

bool TuningService::submit(std::span<const Job> jobs, const ProgramUsage& usage,
                           std::optional<double> seconds, std::size_t longest) {
  const std::lock_guard submitting(submitting_);
  JobQueue queue(store_);
  std::set<TuningKey> queued;
  std::set<TuningKey> failed;
  for (const JobStatus& job : queue.list()) {
    queued.insert(job.key);
    if (!job.error.empty()) failed.insert(job.key);
  }
  const std::size_t before = queued.size();
  for (const Job& job : jobs) queued.insert(job.key);
  if (queued.size() > std::max(longest, before)) return false;

  {
    const std::lock_guard lock(mutex_);
    std::erase_if(budgets_, [&](const auto& entry) { return !queued.contains(entry.first); });
    for (const Job& job : jobs) {
      if (seconds) budgets_[job.key] = *seconds;
    }
  }
  if (!put_usage(store_, {&usage, 1}) || !store_.put_jobs(jobs)) {
    throw std::runtime_error("the jobs could not be stored: " + store_.problem());
  }
  for (const Job& job : jobs) {
    if (failed.contains(job.key)) queue.revive(job.key);
  }
  return true;
}

void TuningService::work(LaneStatus& lane, const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    const std::optional<Job> job = JobQueue(store_).claim(lane.device.model, kJobLease);
    if (!job) {
      sleep_unless_stopped(kIdlePoll, stop);
      continue;
    }
    const std::string prefix = log_prefix(store_, lane.device, *job);
    const JobResult result = do_job(lane, *job, prefix, stop);
    {
      const std::lock_guard lock(mutex_);
      const CandidateCounts& counts = result.kernel.candidates;
      lane.job.reset();
      lane.put_off = false;
      ++lane.results.at(static_cast<std::size_t>(result.kind));
      lane.candidates_timed += counts.timed;
      lane.candidates_skipped += counts.skipped;
      lane.candidates_failed += counts.failed;
      lane.seconds += result.elapsed_seconds;
    }
    options_.log(prefix + " " + describe(result, *job, lane.device.estimated));
  }
}

JobResult TuningService::do_job(LaneStatus& lane, const Job& job, const std::string& prefix,
                                const std::stop_token& stop) {
  options_.log(fmt::format("{} started: {} uses, attempt {}", prefix, job.uses, job.attempts));
  bool was_put_off = false;
  const auto on_progress = [&](const TuneProgress& progress) {
    const bool is_put_off = progress.waiting || progress.put_off;
    if (is_put_off && !std::exchange(was_put_off, true)) {
      options_.log(prefix + " put off while the device is busy");
    }
    const std::lock_guard lock(mutex_);
    lane.job = job.key;
    lane.fraction = progress.fraction;
    lane.timed = progress.so_far.candidates.timed;
    lane.put_off = is_put_off;
  };
  return run_job(store_, job,
                 {.device = lane.device.name,
                  .budget_seconds = budget_for(job.key),
                  .on_progress = on_progress,
                  .stop = stop,
                  .patience_seconds = options_.patience_seconds});
}

double TuningService::budget_for(const TuningKey& key) const {
  const std::lock_guard lock(mutex_);
  const auto asked = budgets_.find(key);
  return asked == budgets_.end() ? options_.budget_seconds : asked->second;
}

}  // namespace ks
