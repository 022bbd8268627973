#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "python/native/bind.h"
#include "python/native/gil.h"
#include "runtime/store/traces.h"

namespace ks::python {

void bind_store(nanobind::module_& module) {
  module.def("find_trace", [](const std::string& db, const std::string& inputs) {
    const ReleasedGil released;
    return find_trace(*Store::open(db), inputs);
  });
  module.def("put_trace", [](const std::string& db, const std::string& inputs, std::string trace) {
    const ReleasedGil released;
    put_trace(*Store::open(db), inputs, std::move(trace));
  });
}

}  // namespace ks::python
