#include "runtime/compile/progress.h"

#include <unistd.h>

#include <chrono>
#include <cstdio>

#include "runtime/support/fork.h"
#include "runtime/support/system.h"

namespace ks {
namespace {

struct CompileTally {
  int holders = 0;
  int kernels = 0;
  int done = 0;
  std::chrono::steady_clock::time_point shown_from;
  bool is_shown = false;
};

ForkSafeMutex tally_mutex;
CompileTally compile_tally;

}  // namespace

CompileProgress::CompileProgress(int kernels) {
  const std::lock_guard lock(tally_mutex);
  if (compile_tally.holders++ == 0) {
    compile_tally.shown_from = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  }
  compile_tally.kernels += kernels;
}

CompileProgress::~CompileProgress() {
  const std::lock_guard lock(tally_mutex);
  if (--compile_tally.holders > 0) return;
  if (compile_tally.is_shown) std::fputs("\r\x1b[K", stderr);
  compile_tally = {};
}

void CompileProgress::count_one_done() {
  const std::lock_guard lock(tally_mutex);
  ++compile_tally.done;
}

void CompileProgress::show() {
  const std::lock_guard lock(tally_mutex);
  if (compile_tally.kernels == 0 || std::chrono::steady_clock::now() < compile_tally.shown_from ||
      !is_terminal(STDERR_FILENO)) {
    return;
  }
  compile_tally.is_shown = true;
  std::fprintf(stderr, "\rkernsmith: compiled %d of %d kernels\x1b[K", compile_tally.done,
               compile_tally.kernels);
}

}  // namespace ks
