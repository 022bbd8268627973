#include "tuner/queue/drain.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <stdexcept>
#include <utility>

#include "tuner/measure/worker.h"
#include "tuner/queue/job_devices.h"
#include "tuner/queue/stopping.h"

namespace ks {
namespace {

constexpr std::chrono::milliseconds kLeasePoll(250);

}  // namespace

void drain_jobs(Store& store, const DrainOptions& options) {
  const SharedWorker shared_worker;
  TuneOptions tuning = options.tuning;
  JobDevices devices(tuning.device.empty() ? std::vector<std::string>()
                                           : std::vector{tuning.device});
  JobQueue queue(store);
  queue.require_writable();

  std::set<TuningKey> revived;
  std::optional<TuningKey> missed;  // It was waiting a moment ago, and could not be claimed.
  while (!tuning.stop.stop_requested()) {
    const std::vector<JobStatus> jobs = queue.list();
    const std::vector<DeviceInfo> usable = devices.usable(jobs);
    const auto device_for = [&](const JobStatus& job) {
      return std::ranges::find(usable, job.key.device, &DeviceInfo::model);
    };
    const auto next = std::ranges::find_if(jobs, [&](const JobStatus& job) {
      const bool is_retried = options.retry && !revived.contains(job.key);
      return device_for(job) != usable.end() && (job.error.empty() || is_retried);
    });
    // A store that cannot be read lists no jobs either.
    if (next == jobs.end()) return queue.require_writable();
    if (options.retry && revived.insert(next->key).second) queue.revive(next->key);

    const DeviceInfo& device = *device_for(*next);
    const bool was_missed = std::exchange(missed, std::nullopt) == next->key;
    if (const std::optional<Job> job = queue.claim(device.model, kJobLease)) {
      tuning.device = device.name;
      revived.insert(job->key);
      options.on_start(*job, device);
      options.on_end(*job, device, run_job(store, *job, tuning));
    } else {
      if (next->state == JobState::Waiting && next->error.empty()) missed = next->key;
      // Once, another tuner may have been quicker.
      if (missed && was_missed) {
        throw std::runtime_error(
            fmt::format("cannot take a job from {}: {}", store.path(), store.problem()));
      }
      sleep_unless_stopped(kLeasePoll, tuning.stop);
    }
  }
}

}  // namespace ks
