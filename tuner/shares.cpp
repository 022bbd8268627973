#include "tuner/shares.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "codegen/render/render.h"
#include "tuner/blank_run.h"
#include "tuner/measure/stopwatch.h"

namespace ks {
namespace {

// This much of the budget is shared equally, or the quickest kernels would get no winner.
constexpr double kEqualPart = 0.25;

}  // namespace

std::vector<double> budget_shares(const TuningContext& context,
                                  std::span<const KernelReport> kernels, double seconds) {
  if (kernels.size() == 1) return {1};
  const Stopwatch stopwatch;
  const auto watch = [&] {
    context.watch();
    if (stopwatch.seconds() > seconds) throw OutOfTime();
  };

  // The largest go first: they matter most, and say most about the rate.
  std::vector<std::size_t> order(kernels.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](auto k) { return kernels[k].bytes_moved; });
  const auto bytes_of = [&](std::size_t k) { return static_cast<double>(kernels[k].bytes_moved); };

  std::vector<std::optional<double>> times(kernels.size());
  double timed_seconds = 0;
  double timed_bytes = 0;
  for (const std::size_t k : order) {
    if (stopwatch.seconds() > seconds) break;
    const int step = kernels[k].steps.front();
    const Config config =
        default_config({*context.pipeline.steps[step].kernel, context.device.target, context.dims});
    times[k] = time_on_blank_buffers(context, step, config, 1, watch);
    if (!times[k]) continue;
    timed_seconds += *times[k];
    timed_bytes += bytes_of(k);
  }

  const double rate = timed_bytes > 0 ? timed_seconds / timed_bytes : 1;
  std::vector<double> shares;
  for (std::size_t k = 0; k < kernels.size(); ++k) {
    const auto uses = static_cast<double>(kernels[k].steps.size());
    shares.push_back(uses * times[k].value_or(rate * bytes_of(k)));
  }
  const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
  for (double& share : shares) {
    share = kEqualPart / static_cast<double>(shares.size()) +
            (total > 0 ? (1 - kEqualPart) * share / total : 0);
  }
  return shares;
}

}  // namespace ks
