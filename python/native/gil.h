#pragma once

// At exit, Python ends a daemon thread that asks for the GIL by unwinding its stack. Our
// destructors would then run without the GIL, and nanobind would abort. Here it sleeps instead.

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

#include <optional>

#include "runtime/compile/progress.h"
#include "runtime/support/fork.h"
#include "runtime/support/watch.h"

namespace ks::python {

template <typename Function, typename... Arguments>
auto call_or_sleep(Function* function, Arguments... arguments) noexcept {
  try {
    return function(arguments...);
  } catch (const abi::__forced_unwind&) {
    while (true) pause();
  }
}

// Python code may give up the GIL at any point.
template <typename... Arguments>
nanobind::object call_python(nanobind::handle callable, const Arguments&... arguments) {
  const nanobind::tuple tuple = nanobind::make_tuple(arguments...);
  PyObject* const result = call_or_sleep(PyObject_CallObject, callable.ptr(), tuple.ptr());
  if (!result) throw nanobind::python_error();
  return nanobind::steal(result);
}

// Takes the GIL back for a moment, below a ReleasedGil.
class HeldGil {
 public:
  HeldGil() : state_(call_or_sleep(PyGILState_Ensure)) {}
  HeldGil(const HeldGil&) = delete;
  HeldGil& operator=(const HeldGil&) = delete;
  ~HeldGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

// Lets other Python threads run while it lives. Long waits below it run the handlers of signals,
// and end with what those raise, such as KeyboardInterrupt.
class ReleasedGil {
 public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil() { call_or_sleep(PyEval_RestoreThread, state_); }

 private:
  void look() {
    CompileProgress::show();
    if (holds_up_forks()) return;  // A thread that forks has the GIL.
    call_or_sleep(PyEval_RestoreThread, state_);
    std::optional<nanobind::python_error> raised;
    if (PyErr_CheckSignals() != 0) raised.emplace();
    state_ = PyEval_SaveThread();
    if (raised) throw std::move(*raised);
  }

  PyThreadState* state_;
  Watch watch_{[this] { look(); }};
};

}  // namespace ks::python
