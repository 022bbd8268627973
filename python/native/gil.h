#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

namespace ks::python {

// Lets other Python threads run while it lives. Unlike nanobind's guard, it is safe in a daemon
// thread at exit, which Python would end by unwinding through destructors that need the GIL.
class ReleasedGil {
 public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil() { restore(); }

  // Runs the handlers of pending signals. False if one raised, and the exception is then set.
  bool handle_signals() {
    restore();
    const bool quiet = PyErr_CheckSignals() == 0;
    state_ = PyEval_SaveThread();
    return quiet;
  }

 private:
  void restore() noexcept {
    try {
      PyEval_RestoreThread(state_);
    } catch (const abi::__forced_unwind&) {
      while (true) pause();
    }
  }

  PyThreadState* state_;
};

}  // namespace ks::python
