#include "tuner/tune.h"

#include "codegen/descriptor/descriptor.h"
#include "convert.h"
#include "kernsmith/kernsmith.h"

namespace kernsmith::inline v2 {

std::vector<TunedKernel> tune(std::string_view descriptor, const TuneOptions& options) {
  const ks::TuneReport report = ks::tune(
      std::string(descriptor), {.device = options.device,
                                .store = options.store,
                                .dims = resolve(ks::parse_descriptor(descriptor), options.dims),
                                .budget_seconds = options.budget_seconds,
                                .kernels = ks::take_snapshots(options.kernels)});
  std::vector<TunedKernel> kernels;
  for (const ks::KernelReport& kernel : report.kernels) {
    kernels.push_back({.config = ks::to_string(kernel.best.config),
                       .seconds = kernel.best.seconds,
                       .default_seconds = kernel.baseline.seconds,
                       .estimated = report.estimated,
                       .error = kernel.error,
                       .generated_seconds = kernel.generated_seconds});
  }
  return kernels;
}

}  // namespace kernsmith::inline v2
