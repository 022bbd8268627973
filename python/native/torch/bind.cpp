#include "python/native/torch/bind.h"

namespace ks::python {

void bind_torch(nanobind::module_& /*module*/) {}

}  // namespace ks::python
