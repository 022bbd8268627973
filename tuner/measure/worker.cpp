#include "tuner/measure/worker.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <cerrno>
#include <limits>
#include <system_error>
#include <utility>

#include "runtime/support/watch.h"
#include "tuner/measure/stopwatch.h"
#include "tuner/protocol/channel.h"

namespace ks {
namespace {

using Outcome = Measurement::Outcome;

constexpr double kForever = std::numeric_limits<double>::infinity();
constexpr double kStartLimitSeconds = 120;
// With nothing to compare it with, the first run must leave room for the simulator on large data.
constexpr double kFirstRunLimitSeconds = 300;
constexpr double kLimitSlackSeconds = 3;
constexpr double kLimitFactor = 10;

struct Overdue : std::exception {};

thread_local SharedWorker* outermost_sharing = nullptr;

template <typename Attempt>
Trial with_a_second_try(const Attempt& attempt) {
  Trial trial = attempt();
  if (trial.is_blameless) trial = attempt();
  if (trial.is_blameless) throw DeviceUnavailable(trial.detail);
  return trial;
}

}  // namespace

SharedWorker::SharedWorker() {
  if (!outermost_sharing) outermost_sharing = this;
}

SharedWorker::~SharedWorker() {
  if (outermost_sharing == this) outermost_sharing = nullptr;
}

Worker::Worker(Assignment assignment) : path_(worker_path()), assignment_(std::move(assignment)) {
  if (outermost_sharing && outermost_sharing->process_) {
    fixture_ = std::move(outermost_sharing->fixture_);
    handed_on_ = std::move(outermost_sharing->process_);
    return;
  }
  fixture_ = OwnedFile(memfd_create("kernsmith-fixture", MFD_CLOEXEC));
  if (!fixture_) throw std::system_error(errno, std::generic_category(), "memfd_create");
}

Worker::~Worker() {
  if (!outermost_sharing) return;
  if (process_ && !assignment_.descriptor.empty()) {
    Request release{.kind = Request::Kind::Release};
    exchange(release, kLimitSlackSeconds, [] {});
  }
  if (ftruncate(fixture_.get(), 0) != 0) return;
  outermost_sharing->process_ = std::move(process_ ? process_ : handed_on_);
  outermost_sharing->fixture_ = std::move(fixture_);
}

DeviceFacts Worker::describe(const std::string& device) {
  Worker worker({.device = device});
  const Trial trial = with_a_second_try([&] { return worker.start(ks::Watch::look); });
  if (worker.reply_.status == Reply::Status::BadInput) throw std::invalid_argument(trial.detail);
  if (!trial.passed()) throw std::runtime_error(trial.detail);
  return worker.reply_.device;
}

void Worker::use_checked_step(int step, const Watch& watch, std::vector<Binary> repacking) {
  set_up_ = {.kind = Request::Kind::Derive, .step = step, .repacking = std::move(repacking)};
  first_pass_.reset();
  first_check_seconds_.reset();
  first_check_limit_.reset();
  set_up(watch);
  set_up_.kind = Request::Kind::Reload;
}

void Worker::use_blank_step(int step, const Watch& watch) {
  set_up_ = {.kind = Request::Kind::Blank, .step = step};
  first_pass_.reset();
  first_check_seconds_.reset();
  set_up(watch);
}

Trial Worker::check(const Config& config, const Binary& binary, const Watch& watch) {
  const Stopwatch stopwatch;
  const Request request{.kind = Request::Kind::Check, .config = config, .binary = binary};
  Trial trial = run(request, watch);
  if (!first_pass_ && trial.passed()) first_pass_ = request;
  if (!first_check_seconds_ && !trial.seconds.empty()) first_check_seconds_ = stopwatch.seconds();
  return trial;
}

Trial Worker::time(const Config& config, const Binary& binary, int samples, const Watch& watch) {
  return run({.kind = Request::Kind::Time, .config = config, .binary = binary, .samples = samples},
             watch);
}

Trial Worker::run(Request request, const Watch& watch) {
  return with_a_second_try([&] { return run_once(request, watch); });
}

Trial Worker::run_once(Request& request, const Watch& watch) {
  if (!process_) set_up(watch);
  if (!first_check_seconds_)
    return exchange(request, first_check_limit_.value_or(kFirstRunLimitSeconds), watch);
  const double expected = *first_check_seconds_ * (1 + request.samples);
  return exchange(request, kLimitSlackSeconds + kLimitFactor * expected, watch);
}

void Worker::set_up(const Watch& watch) {
  const Trial trial = with_a_second_try([&] { return set_up_once(watch); });
  if (!trial.passed()) throw SetUpError("cannot set up its test data: " + trial.detail);
}

Trial Worker::set_up_once(const Watch& watch) {
  if (!process_) {
    Trial trial = start(watch);
    if (trial.is_blameless) return trial;
    if (!trial.passed()) {
      throw std::runtime_error(fmt::format("{} did not start: {}", path_, trial.detail));
    }
  }
  const Trial trial = exchange(set_up_, kForever, watch);
  return trial.passed() && first_pass_ ? exchange(*first_pass_, kFirstRunLimitSeconds, watch)
                                       : trial;
}

Trial Worker::start(const Watch& watch) {
  has_greeted_ = handed_on_ != nullptr;
  process_ = handed_on_ ? std::move(handed_on_) : std::make_unique<WorkerProcess>(path_, fixture_);
  return exchange(assignment_, kStartLimitSeconds, watch);
}

// Leaves the process running only if all went well.
template <typename Message>
Trial Worker::exchange(Message& message, double limit_seconds, const Watch& watch) {
  if (!process_) throw std::logic_error("there is no worker to ask");
  const Stopwatch stopwatch;
  const auto on_idle = [&] {
    watch();
    if (stopwatch.seconds() > limit_seconds) throw Overdue();
  };
  Channel out(process_->socket(), Channel::Direction::Send, on_idle);
  Channel in(process_->socket(), Channel::Direction::Receive, on_idle);

  Trial trial;
  try {
    if (!std::exchange(has_greeted_, true)) {
      std::uint32_t version = 0;
      in(version);
      if (version != kProtocolVersion) {
        throw std::runtime_error(path_ + " is from another version of Kernsmith");
      }
    }
    out(message);
    in(reply_);
    trial = {Outcome::Timed, reply_.seconds, reply_.detail};
    if (reply_.status == Reply::Status::Done) return trial;
    trial.outcome = reply_.status == Reply::Status::Wrong ? Outcome::Wrong : Outcome::Crashed;
    trial.is_blameless = reply_.status == Reply::Status::Unavailable;
  } catch (const ChannelClosed&) {
    const WorkerProcess::Ending ending = process_->end();
    trial = {.outcome = Outcome::Crashed, .detail = ending.how, .is_blameless = ending.by_sigkill};
  } catch (const std::length_error& error) {
    trial = {.outcome = Outcome::Crashed, .detail = error.what()};
  } catch (const Overdue&) {
    trial = {.outcome = Outcome::TimedOut,
             .detail = fmt::format("it had not finished after {:.1f} s", limit_seconds)};
  } catch (...) {
    process_.reset();
    throw;
  }
  process_.reset();
  return trial;
}

}  // namespace ks
