#pragma once

#include <nanobind/nanobind.h>

namespace ks::python {

void bind_files(nanobind::module_& module);
void bind_program(nanobind::module_& module);
void bind_store(nanobind::module_& module);
void bind_tune(nanobind::module_& module);

}  // namespace ks::python
