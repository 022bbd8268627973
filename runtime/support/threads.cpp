#include "runtime/support/threads.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <exception>
#include <future>
#include <memory>
#include <vector>

#include "runtime/support/watch.h"

namespace ks {
namespace {

struct Abandoned : std::exception {};

}  // namespace

int usable_cores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  return std::max(static_cast<int>(std::thread::hardware_concurrency()), 1);
}

std::jthread thread_without_signals(std::function<void(const std::stop_token&)> work) {
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  const std::shared_ptr<void> restore(
      nullptr, [&](void*) { pthread_sigmask(SIG_SETMASK, &previous, nullptr); });
  return std::jthread(std::move(work));
}

void run_in_parallel(std::size_t count,
                     const std::function<void(std::size_t, const std::stop_token&)>& task) {
  std::stop_source stop;
  std::atomic<std::size_t> next = 0;
  std::vector<std::exception_ptr> errors(count);
  const auto work = [&] {
    const Watch watch([&] {
      if (stop.stop_requested()) throw Abandoned();
    });
    for (std::size_t i = next++; i < count && !stop.stop_requested(); i = next++) {
      try {
        task(i, stop.get_token());
      } catch (...) {
        errors[i] = std::current_exception();
      }
    }
  };

  std::vector<std::future<void>> helpers;  // Their destructors wait.
  try {
    const std::size_t threads = std::min<std::size_t>(count, usable_cores());
    while (helpers.size() < threads) helpers.push_back(std::async(std::launch::async, work));
    for (const std::future<void>& helper : helpers) {
      while (helper.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) {
        Watch::look();
      }
    }
  } catch (...) {
    stop.request_stop();
    throw;
  }
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace ks
