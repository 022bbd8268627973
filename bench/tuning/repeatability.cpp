// Whether separate tunings of one kernel agree: their winners and the default, timed in turn.

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <stdexcept>

#include "bench/harness/harness.h"
#include "bench/harness/workload.h"
#include "tuner/measure/statistics.h"
#include "tuner/tune.h"

namespace ks::bench {
namespace {

constexpr int kTunings = 5;
constexpr int kRounds = 201;
constexpr double kMostSpreadPercent = 5;

// Each tuning has its own seed and its own new store, so that none learns from another.
Program tune_afresh(const Settings& settings, const std::string& descriptor, int seed,
                    const std::shared_ptr<Device>& device) {
  const std::string path = fmt::format("{}.tuning{}", settings.store, seed);
  const std::shared_ptr<void> remove(nullptr, [&](void*) { std::remove(path.c_str()); });
  const TuneReport report = tune(descriptor, {.device = settings.device,
                                              .store = path,
                                              .budget_seconds = settings.budget_seconds,
                                              .seed = static_cast<std::uint64_t>(seed)});
  const KernelReport& kernel = report.kernels.at(0);
  if (!kernel.error.empty()) throw std::runtime_error(kernel.error);
  fmt::print(stderr, "tuning {}: {} of {} timed{}\n", seed + 1, to_string(kernel.best.config),
             kernel.candidates.timed, kernel.was_disturbed ? ", on a busy device" : "");
  return {descriptor, device, {.force = [&](auto&&...) { return kernel.best.config; }}};
}

double time_once(const Program& program, const Workload& workload) {
  Device& device = program.device();
  const auto work = [&] { program.run(workload.call()); };
  if (device.target().is_cuda()) return device.time(work, {}).front();
  return device.time(work, {.samples = 3, .flush_cache = false}).back();
}

void compare_tunings(benchmark::State& state, const Settings& settings, const std::string& text) {
  const std::shared_ptr<Device> device = open_device(settings.device);
  std::vector<Program> programs;
  for (int seed = 0; seed < kTunings; ++seed) {
    programs.push_back(tune_afresh(settings, text, seed, device));
  }
  programs.emplace_back(text, device);  // The default.

  const Workload workload(programs.back().graph(), *device);
  std::vector<std::vector<double>> seconds(programs.size());
  for ([[maybe_unused]] auto round : state) {
    const std::size_t first = seconds.back().size();
    for (std::size_t i = 0; i < programs.size(); ++i) {
      const std::size_t k = (first + i) % programs.size();
      seconds[k].push_back(time_once(programs[k], workload));
    }
    state.SetIterationTime(seconds.back().back());
  }
  for (const Program& program : programs) {
    const Workload fresh(program.graph(), *device);
    program.run(fresh.call());
    fresh.check();
  }

  std::vector<double> winners;
  for (int k = 0; k < kTunings; ++k) winners.push_back(median(seconds[k]));
  const auto [fastest, slowest] = std::ranges::minmax(winners);
  const double baseline = median(seconds.back());
  const double spread_percent = 100 * (slowest / fastest - 1);
  state.counters["fastest_us"] = 1e6 * fastest;
  state.counters["slowest_us"] = 1e6 * slowest;
  state.counters["default_us"] = 1e6 * baseline;
  state.counters["spread_percent"] = spread_percent;
  state.counters["slowest_to_default"] = slowest / baseline;
  state.SetLabel(verdict(spread_percent, kMostSpreadPercent, "% apart") + "; " +
                 verdict(slowest / baseline, 1, "x the default"));
}

void define(const Settings& settings) {
  if (open_device(settings.device)->info().estimated) return;  // Estimates have no noise.
  add("five_tunings/dequant4",
      [=](benchmark::State& state) { compare_tunings(state, settings, descriptor("dequant4")); })
      ->Iterations(kRounds)
      ->Unit(benchmark::kMicrosecond);
}

}  // namespace
}  // namespace ks::bench

int main(int argc, char** argv) { return ks::bench::run(argc, argv, ks::bench::define); }
