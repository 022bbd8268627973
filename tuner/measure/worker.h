#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "runtime/store/records.h"
#include "tuner/measure/worker_process.h"
#include "tuner/protocol/messages.h"

namespace ks {

// A step's buffers could not be set up, so none of its candidates can run.
struct SetUpError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// What a Worker::Watch throws to abandon work that the budget has no room for.
struct OutOfTime : std::exception {};

// What came of running a candidate.
struct Trial {
  Measurement::Outcome outcome = Measurement::Outcome::Timed;
  std::vector<double> seconds;
  std::string detail;
  // The worker lacked memory or a context, or was killed from outside.
  bool is_blameless = false;

  bool passed() const { return outcome == Measurement::Outcome::Timed; }
};

// While one lives, this thread's Workers hand their process on to the next, which saves starting
// a CUDA context for each descriptor. Afterwards the process is gone.
class SharedWorker {
 public:
  SharedWorker();
  SharedWorker(const SharedWorker&) = delete;
  SharedWorker& operator=(const SharedWorker&) = delete;
  ~SharedWorker();

 private:
  friend class Worker;

  OwnedFile fixture_;
  std::unique_ptr<WorkerProcess> process_;
};

// Runs candidates in a worker process, and replaces that after any failure. What fails twice and is
// blameless throws DeviceUnavailable, so that it is not taken for a verdict. For one thread.
class Worker {
 public:
  // Is called many times a second during a wait, and abandons the work by throwing.
  using Watch = std::function<void()>;

  // Throws std::runtime_error if the worker program is missing.
  explicit Worker(Assignment assignment);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  // Asks a worker that ends at once. Throws as open_device() does.
  static DeviceFacts describe(const std::string& device);

  // Each chooses the step that later candidates belong to. The first runs the reference, which may
  // take seconds, and only once however many workers follow. After the second nothing can be
  // checked.
  void use_checked_step(int step, const Watch& watch, std::vector<Binary> repacking = {});
  void use_blank_step(int step, const Watch& watch);

  // Replaces the time after which the step's first check counts as a hang.
  void limit_first_check(double seconds) { first_check_limit_ = seconds; }

  // A run that takes many times longer than the step's first check counts as a hang.
  Trial check(const Config& config, const Binary& binary, const Watch& watch);
  Trial time(const Config& config, const Binary& binary, int samples, const Watch& watch);

 private:
  Trial start(const Watch& watch);
  Trial set_up_once(const Watch& watch);
  void set_up(const Watch& watch);
  Trial run_once(Request& request, const Watch& watch);
  Trial run(Request request, const Watch& watch);
  template <typename Message>
  Trial exchange(Message& message, double limit_seconds, const Watch& watch);

  std::string path_;
  Assignment assignment_;
  OwnedFile fixture_;
  std::unique_ptr<WorkerProcess> handed_on_;  // It waits for an assignment.
  std::unique_ptr<WorkerProcess> process_;
  bool has_greeted_ = false;
  Reply reply_;     // The latest.
  Request set_up_;  // What readies a fresh worker for the step.
  // A fresh worker repeats it, since large results are compared with those of the first to pass.
  std::optional<Request> first_pass_;
  std::optional<double> first_check_seconds_;
  std::optional<double> first_check_limit_;
};

}  // namespace ks
