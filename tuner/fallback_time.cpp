#include "tuner/fallback_time.h"

#include "runtime/program/tuning_key.h"
#include "tuner/blank_run.h"

namespace ks {

double time_fallback(const TuningContext& context, int step) {
  constexpr int kSamples = 11;
  const std::vector<Step>& steps = context.pipeline.steps;
  double total = 0;
  for (++step; step < std::ssize(steps) && steps[step].role == Step::Role::Fallback; ++step) {
    const Problem problem{*steps[step].kernel, context.device.target, context.dims};
    const auto winner =
        context.store.find_winner(tuning_key(steps[step], context.dims, context.device));
    const bool is_tuned = winner && objection_to(problem, winner->config).empty();
    const std::optional<double> seconds =
        time_on_blank_buffers(context, step, is_tuned ? winner->config : default_config(problem),
                              context.device.estimated ? 1 : kSamples, context.watch);
    if (!seconds) return 0;
    total += *seconds;
  }
  return total;
}

}  // namespace ks
