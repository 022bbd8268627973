// kernsmith._core. nanobind turns std::invalid_argument into ValueError, and std::runtime_error
// into RuntimeError.

#include <nanobind/nanobind.h>

#include "python/native/torch/bind.h"

NB_MODULE(_core, module) {
  module.attr("__version__") = KERNSMITH_VERSION;
  ks::python::bind_torch(module);
}
