#pragma once

// One line on a terminal for all of the process's compiles that are under way. Thread-safe.

namespace ks {

// Counts towards that line while it lives. The last one to end erases it.
class CompileProgress {
 public:
  explicit CompileProgress(int kernels = 0);
  CompileProgress(const CompileProgress&) = delete;
  CompileProgress& operator=(const CompileProgress&) = delete;
  ~CompileProgress();

  static void count_one_done();
  // For a front end's Watch. It draws only if standard error is a terminal, and the compiles have
  // lasted for a second.
  static void show();
};

}  // namespace ks
