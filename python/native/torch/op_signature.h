#pragma once

#include <nanobind/nanobind.h>

namespace ks::python {

// Adds OpSignature: what PyTorch must know of a descriptor to make it a custom op.
void bind_op_signature(nanobind::module_& torch);

}  // namespace ks::python
