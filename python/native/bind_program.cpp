#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "python/native/arrays/array_program.h"
#include "python/native/arrays/constants.h"
#include "python/native/bind.h"
#include "python/native/gil.h"
#include "python/native/kernels.h"
#include "runtime/bundle/export_folder.h"
#include "runtime/program/constant_source.h"
#include "runtime/program/dim_solver.h"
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

std::shared_ptr<Device> open_released(const std::string& name) {
  const ReleasedGil released;
  return open_device(name);
}

// Its layout, and then its blocks.
nb::tuple image_as_tuple(const ArrayProgram& self) {
  const ConstantImage image = self.program().constant_image();
  nb::list parts;
  parts.append(image.layout);
  for (const std::string& block : image.blocks) parts.append(nb::bytes(block.data(), block.size()));
  return nb::tuple(parts);
}

ConstantImage to_image(nb::handle parts) {
  ConstantImage image{.layout = nb::cast<std::string>(parts[0])};
  for (std::size_t k = 1; k < nb::len(parts); ++k) {
    const auto block = nb::cast<nb::bytes>(parts[k]);
    image.blocks.emplace_back(block.c_str(), block.size());
  }
  return image;
}

// `constants` is a list for GivenConstants, or what image_as_tuple() gave.
void construct(ArrayProgram* self, const nb::bytes& descriptor, const std::string& device_name,
               const std::string& db, bool frozen, nb::handle constants, nb::handle library_for,
               const nb::bytes& kernels) {
  std::string text(descriptor.c_str(), descriptor.size());
  std::vector<KernelSnapshot> snapshots = snapshots_in(kernels);
  const std::shared_ptr<Device> device = open_released(device_name);
  const bool is_image = nb::isinstance<nb::tuple>(constants);
  const GivenConstants given(is_image ? nb::list() : nb::cast<nb::list>(constants), library_for,
                             *device);
  Constants values = is_image ? Constants(to_image(constants)) : given.values();
  const ReleasedGil released;
  const std::shared_ptr<Store> store = Store::open(db);
  new (self)
      ArrayProgram(Program(std::move(text), device,
                           {.store = store, .frozen = frozen, .kernels = std::move(snapshots)},
                           std::move(values)),
                   store);
}

ArrayProgram* load_from(const std::string& path, const std::string& device_name,
                        const nb::list& constants, nb::handle library_for) {
  const std::shared_ptr<Device> device = open_released(device_name);
  const GivenConstants given(constants, library_for, *device);
  const ReleasedGil released;
  return new ArrayProgram(load_program(path, device, given.values()), nullptr);
}

nb::list constant_names(const ArrayProgram& self) {
  nb::list names;
  for (const Input& input : constants_of(self.program().graph())) {
    if (input.updated == kNoNode) names.append(input.name);
  }
  return names;
}

nb::dict state_arrays(const ArrayProgram& self) {
  const Program& program = self.program();
  const Graph& graph = program.graph();
  nb::dict arrays;
  for (const Input& input : constants_of(graph)) {
    if (input.updated == kNoNode) continue;
    arrays[input.name.c_str()] =
        bare_array_over(program.state(input.name), graph[input.node].dtype,
                        declared_footprint(graph, input), gpu_of(program.device().info()));
  }
  return arrays;
}

nb::list input_names(const ArrayProgram& self, bool only_shape_tensors) {
  nb::list names;
  for (const Input& input : arguments_of(self.program().graph())) {
    if (!only_shape_tensors || !input.values.empty()) names.append(input.name);
  }
  return names;
}

nb::dict input_layouts(const ArrayProgram& self, const std::map<std::string, std::int64_t>& given) {
  const Graph& graph = self.program().graph();
  DimSolver solver(graph.dims);
  for (const auto& [name, value] : given) solver.set(name, value);
  const DimValues dims = solver.solve_or_opt();
  nb::dict layouts;
  for (const Input& input : arguments_of(graph)) {
    const Node& node = graph[input.node];
    layouts[input.name.c_str()] = nb::make_tuple(nb::tuple(nb::cast(evaluate(node.shape, dims))),
                                                 std::string(name_of(node.dtype)));
  }
  return layouts;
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
      .def_static("load", load_from)
      .def_prop_ro("name", [](Self self) { return self.program().graph().name; })
      .def_prop_ro("device", [](Self self) { return self.program().device().info().name; })
      .def_prop_ro("inputs", [](Self self) { return input_names(self, false); })
      .def_prop_ro("shape_tensors", [](Self self) { return input_names(self, true); })
      .def_prop_ro("outputs", output_names)
      .def_prop_ro("constants", constant_names)
      .def_prop_ro("fallbacks", [](Self self) { return self.program().counters().fallbacks; })
      .def("input_layouts", input_layouts)
      .def("constant_image", image_as_tuple)
      .def("state", state_arrays)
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

  module.def("snapshot", [](const std::vector<nb::bytes>& encoded) {
    std::vector<std::string> paths;
    for (const nb::bytes& path : encoded) paths.emplace_back(path.c_str(), path.size());
    const std::string package = pack("", take_snapshots(paths));
    return nb::bytes(package.data(), package.size());
  });
  module.def("stats", [] { return to_dict(process_counters()); });
}

}  // namespace ks::python
