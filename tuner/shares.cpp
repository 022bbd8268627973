#include "tuner/shares.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <string_view>

#include "codegen/render/render.h"
#include "runtime/compile/build.h"
#include "tuner/measure/stopwatch.h"

namespace ks {
namespace {

// This much of the budget is shared equally, or the quickest kernels would get no winner.
constexpr double kEqualPart = 0.25;

// A failure is left for the search to meet and record.
std::optional<double> time_default(const TuningContext& context, int step,
                                   const Worker::Watch& watch) {
  const Problem problem{*context.pipeline.steps[step].kernel, context.device.target, context.dims};
  const Config config = default_config(problem);
  const std::string source = render(problem, config).source;
  Build built;
  try {
    built = build(context.compiler, &context.store, std::array{std::string_view(source)});
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
  try {
    context.worker.use_blank_step(step, watch);
    const Trial trial = context.worker.time(config, *built.binaries.front(), 1, watch);
    if (trial.passed()) return trial.seconds.front();
  } catch (const SetUpError&) {
    return std::nullopt;
  } catch (const DeviceUnavailable&) {
    return std::nullopt;
  } catch (const OutOfTime&) {
    return std::nullopt;
  }
  return std::nullopt;
}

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
    times[k] = time_default(context, kernels[k].steps.front(), watch);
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
