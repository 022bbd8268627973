#pragma once

namespace ks {

// An OpenMP runtime, through the entry points that GNU's, LLVM's and Intel's all have. It is found
// at run time, so that we share the host's threads, and work on a machine that has none.
struct OpenMp {
  // Null if there is none, until the host loads one. Thread-safe.
  static const OpenMp* find();

  void (*parallel)(void (*work)(void*), void* context, unsigned threads, unsigned flags) = nullptr;
  int (*max_threads)() = nullptr;
  int (*thread_number)() = nullptr;
};

}  // namespace ks
