// kernsmith._core. nanobind turns std::invalid_argument into ValueError, and std::runtime_error
// into RuntimeError.

#include <nanobind/nanobind.h>

#include "python/native/bind.h"
#include "python/native/torch/bind.h"

NB_MODULE(_core, module) {
  // Programs that a daemon thread or another library holds at exit are no leak.
  nanobind::set_leak_warnings(false);
  module.attr("__version__") = KERNSMITH_VERSION;
  ks::python::bind_files(module);
  ks::python::bind_program(module);
  ks::python::bind_store(module);
  ks::python::bind_tune(module);
  ks::python::bind_torch(module);
}
