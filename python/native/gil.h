#pragma once

// At exit, Python ends a daemon thread that asks for the GIL by unwinding its stack. Our
// destructors would then run without the GIL, and nanobind would abort. Here it sleeps instead.

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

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

// Lets other Python threads run while it lives.
class ReleasedGil {
 public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil() { call_or_sleep(PyEval_RestoreThread, state_); }

  // Runs the handlers of pending signals. False if one raised, and the exception is then set.
  bool handle_signals() {
    call_or_sleep(PyEval_RestoreThread, state_);
    const bool quiet = PyErr_CheckSignals() == 0;
    state_ = PyEval_SaveThread();
    return quiet;
  }

 private:
  PyThreadState* state_;
};

}  // namespace ks::python
