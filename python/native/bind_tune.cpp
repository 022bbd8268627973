#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>

#include "codegen/descriptor/descriptor.h"
#include "python/native/bind.h"
#include "python/native/gil.h"
#include "runtime/program/dim_solver.h"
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
                         const std::string& db, const NamedSizes& dims, double budget) {
  const std::string text(descriptor.c_str(), descriptor.size());
  std::stop_source interrupt;
  TuneReport report;
  {
    ReleasedGil released;
    const auto watch_for_signals = [&](const TuneProgress& /*progress*/) {
      if (!interrupt.stop_requested() && !released.handle_signals()) interrupt.request_stop();
    };
    report = tune(text, {.device = device,
                         .store = db,
                         .dims = sizes_or_opt(text, dims),
                         .budget_seconds = budget,
                         .on_progress = watch_for_signals,
                         .stop = interrupt.get_token()});
  }
  if (interrupt.stop_requested()) throw nb::python_error();

  nb::list kernels;
  for (const KernelReport& kernel : report.kernels) {
    kernels.append(nb::make_tuple(to_string(kernel.best.config), kernel.best.seconds,
                                  kernel.baseline.seconds, report.estimated, kernel.error));
  }
  return kernels;
}

}  // namespace

void bind_tune(nb::module_& module) { module.def("tune", tune_descriptor); }

}  // namespace ks::python
