#include "tuner/store_winner.h"

#include <array>

#include "codegen/render/render.h"
#include "runtime/compile/build.h"
#include "runtime/program/tuning_key.h"

namespace ks {
namespace {

// A program also compiles each kernel for the opt sizes, wherever it was tuned.
void store_binaries(const TuningContext& context, const Step& step, const TuningKey& key,
                    const Config& winner) {
  const Problem tuned{*step.kernel, context.device.target, context.dims};
  const Problem at_opt{*step.kernel, context.device.target, context.graph.opt_dims()};
  const bool serves_opt =
      tuning_key(step, at_opt.sizes, context.device) == key && objection_to(at_opt, winner).empty();
  const RenderedKernel own = render(tuned, winner);
  const RenderedKernel opt = render(at_opt, serves_opt ? winner : default_config(at_opt));
  try {
    build(context.compiler, &context.store, std::array{&own, &opt});
  } catch (const SourceError&) {  // NOLINT(bugprone-empty-catch)
    // Only the default can fail here, and its failure is recorded.
  }
}

}  // namespace

void store_winner(const TuningContext& context, const TuningKey& key, KernelReport& report) {
  const Step& step = context.pipeline.steps[report.steps.front()];
  const TimedConfig& best = report.best;
  store_binaries(context, step, key, best.config);  // First: whoever sees the winner needs them.
  const bool is_stored = context.store.put_winner({
      .key = key,
      .config = best.config,
      .sizes = kernel_sizes(step, context.dims),
      .seconds = best.seconds,
      .default_seconds = report.baseline.seconds,
      .spread = best.seconds > 0 ? best.spread / best.seconds : 0,
      .estimated = context.device.estimated,
      .label = context.graph.name,
      .kind = report.kind,
      .vector_type = best.vector_type,
      .bytes_moved = report.bytes_moved,
  });
  if (!is_stored) report.error = "the winner could not be stored: " + context.store.problem();
}

}  // namespace ks
