#include "tuner/blank_run.h"

#include <array>

#include "codegen/render/render.h"
#include "runtime/compile/build.h"
#include "tuner/measure/statistics.h"

namespace ks {

std::optional<double> time_on_blank_buffers(const TuningContext& context, int step,
                                            const Config& config, int samples,
                                            const Worker::Watch& watch) {
  const Problem problem{*context.pipeline.steps[step].kernel, context.device.target, context.dims};
  const RenderedKernel rendered = render(problem, config);
  Build built;
  try {
    built = build(context.compiler, &context.store, std::array{&rendered});
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
  try {
    context.worker.use_blank_step(step, watch);
    const Trial trial = context.worker.time(config, *built.binaries.front(), samples, watch);
    if (trial.passed()) return median(trial.seconds);
  } catch (const SetUpError&) {
    return std::nullopt;
  } catch (const DeviceUnavailable&) {
    return std::nullopt;
  } catch (const OutOfTime&) {
    return std::nullopt;
  }
  return std::nullopt;
}

}  // namespace ks
