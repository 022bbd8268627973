#pragma once

#include <nanobind/nanobind.h>

namespace ks::python {

// Adds what the torch.compile backend calls.
void bind_torch(nanobind::module_& module);

}  // namespace ks::python
