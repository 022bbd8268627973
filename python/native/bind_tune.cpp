#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>

#include "codegen/descriptor/descriptor.h"
#include "python/native/bind.h"
#include "python/native/gil.h"
#include "python/native/kernels.h"
#include "runtime/program/dim_solver.h"
#include "tuner/measure/worker.h"
#include "tuner/tune.h"

namespace ks::python {
namespace {

namespace nb = nanobind;

using NamedSizes = std::map<std::string, std::int64_t>;

DimValues sizes_or_opt(const std::string& descriptor, const NamedSizes& dims) {
  const Graph graph = parse_descriptor(descriptor);
  DimSolver solver(graph.dims);
  for (const auto& [name, value] : dims) solver.set(name, value);
  return solver.solve_or_opt();
}

nb::list tune_descriptor(const nb::bytes& descriptor, const std::string& device,
                         const std::string& db, const NamedSizes& dims, double budget,
                         const nb::bytes& files) {
  const std::string text(descriptor.c_str(), descriptor.size());
  const std::vector<KernelSnapshot> snapshots = snapshots_in(files);
  const TuneReport report = [&] {
    const ReleasedGil released;
    return tune(text, {.device = device,
                       .store = db,
                       .dims = sizes_or_opt(text, dims),
                       .budget_seconds = budget,
                       .kernels = snapshots});
  }();

  nb::list kernels;
  for (const KernelReport& kernel : report.kernels) {
    kernels.append(nb::make_tuple(to_string(kernel.best.config), kernel.best.seconds,
                                  kernel.baseline.seconds, report.estimated, kernel.error,
                                  kernel.generated_seconds));
  }
  return kernels;
}

struct SharedWorkerScope {
  std::optional<SharedWorker> sharing;
};

}  // namespace

void bind_tune(nb::module_& module) {
  module.def("tune", tune_descriptor);
  const nb::exception<DeviceUnavailable> unavailable(module, "DeviceUnavailable",
                                                     PyExc_RuntimeError);
  nb::class_<SharedWorkerScope>(module, "SharedWorker")
      .def(nb::init())
      .def("__enter__", [](SharedWorkerScope& scope) { scope.sharing.emplace(); })
      .def("__exit__", [](SharedWorkerScope& scope, const nb::args&) { scope.sharing.reset(); });
}

}  // namespace ks::python
