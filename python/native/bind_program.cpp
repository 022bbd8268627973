#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "python/native/arrays/array_program.h"
#include "python/native/bind.h"
#include "python/native/gil.h"
#include "runtime/program/process_counters.h"

namespace ks::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

nb::dict to_dict(const ProgramCounters& counters) {
  nb::dict dict;
  dict["kernels"] = counters.kernels;
  dict["compiles"] = counters.compiles;
  dict["cache_hits"] = counters.cache_hits;
  dict["tuned"] = counters.tuned;
  dict["launches"] = counters.launches;
  return dict;
}

void construct(ArrayProgram* self, const nb::bytes& descriptor, const std::string& device,
               const std::string& db, bool frozen) {
  std::string text(descriptor.c_str(), descriptor.size());
  const ReleasedGil released;
  new (self) ArrayProgram(std::move(text), open_device(device),
                          {.store = Store::open(db), .frozen = frozen});
}

nb::list input_names(const ArrayProgram& self, bool only_shape_tensors) {
  nb::list names;
  for (const Input& input : self.program().graph().inputs) {
    if (!only_shape_tensors || !input.values.empty()) names.append(input.name);
  }
  return names;
}

nb::list output_names(const ArrayProgram& self) {
  nb::list names;
  for (const Output& output : self.program().graph().outputs) names.append(output.name);
  return names;
}

}  // namespace

void bind_program(nb::module_& module) {
  using Self = const ArrayProgram&;
  nb::class_<ArrayProgram>(module, "Program")
      .def("__init__", construct)
      .def_prop_ro("name", [](Self self) { return self.program().graph().name; })
      .def_prop_ro("device", [](Self self) { return self.program().device().info().name; })
      .def_prop_ro("inputs", [](Self self) { return input_names(self, false); })
      .def_prop_ro("shape_tensors", [](Self self) { return input_names(self, true); })
      .def_prop_ro("outputs", output_names)
      .def("call", &ArrayProgram::call, "arrays"_a, "dims"_a.none(), "stream"_a.none(),
           "library_for"_a)
      .def("synchronize",
           [](Self self, std::uintptr_t stream) {
             const ReleasedGil released;
             self.program().synchronize(reinterpret_cast<Stream>(stream));
           })
      .def("refresh",
           [](Self self) {
             const ReleasedGil released;
             self.program().refresh();
           })
      .def("stats", [](Self self) { return to_dict(self.program().counters()); });

  module.def("stats", [] { return to_dict(process_counters()); });
}

}  // namespace ks::python
