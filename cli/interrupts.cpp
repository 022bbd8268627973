#include "cli/interrupts.h"

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <exception>
#include <initializer_list>
#include <memory>

#include "runtime/compile/progress.h"
#include "runtime/support/watch.h"

namespace ks::cli {
namespace {

constexpr unsigned kMostSecondsToTidyUp = 2;

struct Interrupted : std::exception {};

std::atomic<int> pending_signal = 0;

void end_by_pending_signal(int /*alarm*/ = 0) {
  if (pending_signal == 0) return;
  std::signal(pending_signal, SIG_DFL);
  kill(getpid(), pending_signal);
}

bool has_child_process() {
  siginfo_t ignored{};
  return waitid(P_ALL, 0, &ignored, WEXITED | WNOHANG | WNOWAIT) == 0;
}

void on_signal(int signal) {
  if (pending_signal.exchange(signal) != 0) return;
  if (!has_child_process()) return end_by_pending_signal();
  std::signal(SIGALRM, end_by_pending_signal);
  alarm(kMostSecondsToTidyUp);
}

}  // namespace

bool run_interruptibly(const std::function<bool()>& action) {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    if (std::signal(signal, on_signal) == SIG_IGN) std::signal(signal, SIG_IGN);  // As under nohup.
  }
  const std::shared_ptr<void> at_the_end(nullptr, [](void*) { end_by_pending_signal(); });
  const Watch watch([] {
    if (pending_signal != 0) throw Interrupted();
    CompileProgress::show();
  });
  return action();
}

}  // namespace ks::cli
