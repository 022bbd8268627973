#pragma once

#include <array>
#include <cstdint>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "runtime/store/usage.h"
#include "tuner/daemon/daemon.h"
#include "tuner/queue/job_devices.h"

namespace ks {

// What a device is doing, and has done.
struct LaneStatus {
  DeviceInfo device;

  std::optional<TuningKey> job;  // The next three are of this job.
  double fraction = 0;
  int timed = 0;
  bool put_off = false;  // Another search, or other work, has the device.

  std::array<std::int64_t, 4> results{};  // By JobResult::Kind.
  std::int64_t candidates_timed = 0;
  std::int64_t candidates_skipped = 0;
  std::int64_t candidates_failed = 0;
  double seconds = 0;
};

// Does a store's jobs in lanes: one thread, with one worker, for each device. Thread-safe. Its
// arguments must outlive it, and its destructor hands back the jobs in progress.
class TuningService {
 public:
  TuningService(Store& store, JobDevices& devices, const DaemonOptions& options)
      : store_(store), devices_(devices), options_(options) {}
  ~TuningService();

  Store& store() const { return store_; }
  JobDevices& devices() const { return devices_; }
  std::vector<LaneStatus> lanes() const;

  // Gives a lane to each device that the queue needs and that has none.
  void start_lanes();

  // Queues jobs, and revives those that have failed. They get `seconds` each, if that is given.
  // False if the queue would then be longer than `longest`. Throws std::runtime_error if the store
  // cannot be written.
  bool submit(std::span<const Job> jobs, const ProgramUsage& usage, std::optional<double> seconds,
              std::size_t longest);

 private:
  struct Lane {
    LaneStatus status;
    std::jthread thread;
  };

  void work(LaneStatus& lane, const std::stop_token& stop);
  JobResult do_job(LaneStatus& lane, const Job& job, const std::string& prefix,
                   const std::stop_token& stop);
  double budget_for(const TuningKey& key) const;

  Store& store_;
  JobDevices& devices_;
  const DaemonOptions& options_;

  std::mutex submitting_;
  mutable std::mutex mutex_;
  std::map<TuningKey, double> budgets_;
  std::list<Lane> lanes_;
};

}  // namespace ks
