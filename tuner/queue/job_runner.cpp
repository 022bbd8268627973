#include "tuner/queue/job_runner.h"

#include <exception>
#include <thread>

#include "runtime/store/jobs.h"
#include "runtime/user/package.h"
#include "tuner/measure/stopwatch.h"
#include "tuner/queue/stopping.h"

namespace ks {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::milliseconds kLookInterval = 500ms;
constexpr int kLooksPerRenewal = 10;

constexpr std::chrono::seconds kPauseForRoom = 60s;

std::chrono::seconds pause_after(int attempts) { return attempts <= 1 ? 10s : 100s; }

KernelReport search(Store& store, const Job& job, TuneOptions options) {
  std::stop_source stop;
  const std::stop_callback forward(options.stop, [&] { stop.request_stop(); });
  // On a thread of its own, since a search can be silent for long.
  const std::jthread lease_keeper([&](const std::stop_token& done) {
    JobQueue queue(store);
    for (int look = 1; sleep_unless_stopped(kLookInterval, done); ++look) {
      if (queue.is_gone(job.key)) stop.request_stop();
      if (look % kLooksPerRenewal == 0) queue.renew(job.key, kJobLease);
    }
  });

  options.store = store.path();
  options.dims = job.dims;
  options.only = job.key;
  options.stop = stop.get_token();
  if (holds_source(*job.descriptor) && !JobQueue(store).is_trusted())
    return {.error = "the job holds source, and the store is not trusted: " + store.problem()};
  try {
    Package package = unpack(*job.descriptor);
    options.kernels = std::move(package.kernels);
    return tune(package.descriptor, options).kernels.at(0);
  } catch (const DeviceUnavailable& error) {
    return {.error = error.what(), .may_pass = true};
  } catch (const std::exception& error) {
    return {.error = error.what()};
  }
}

}  // namespace

JobResult run_job(Store& store, const Job& job, const TuneOptions& options) {
  const Stopwatch stopwatch;
  JobResult result{.kernel = search(store, job, options), .elapsed_seconds = stopwatch.seconds()};
  JobQueue queue(store);
  if (result.kernel.error.empty()) {
    result.kind = JobResult::Kind::Tuned;
    queue.remove(job.key);  // A new winner has done so already, but a pinned one has not.
  } else if (queue.is_gone(job.key)) {
    result.kind = JobResult::Kind::Cancelled;
  } else if (options.stop.stop_requested()) {
    result.kind = JobResult::Kind::Interrupted;
    queue.release(job.key);
  } else if (result.kernel.may_pass) {
    queue.put_off(job.key, result.kernel.error, kPauseForRoom);
  } else {
    queue.fail(job.key, result.kernel.error, pause_after(job.attempts));
  }
  return result;
}

}  // namespace ks
