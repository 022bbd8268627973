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
Config tune_afresh(const Settings& settings, const std::string& descriptor, int seed) {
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
  return kernel.best.config;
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
  programs.emplace_back(text, device);
  // The default comes first. Equal configs are the same code, and are timed as one.
  std::vector<Config> configs = {programs[0].report(programs[0].graph().opt_dims())[0].config};
  std::vector<std::size_t> winning;
  for (int seed = 0; seed < kTunings; ++seed) {
    Config winner = tune_afresh(settings, text, seed);
    winning.push_back(std::ranges::find(configs, winner) - configs.begin());
    if (winning.back() < configs.size()) continue;
    configs.push_back(winner);
    programs.emplace_back(text, device, ProgramOptions{.force = [=](auto&&...) { return winner; }});
  }

  const Workload workload(programs[0].graph(), *device);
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
    fresh.spot_check();
  }

  std::vector<double> winners;
  for (const std::size_t k : winning) winners.push_back(median(seconds[k]));
  const auto [fastest, slowest] = std::ranges::minmax(winners);
  const double baseline = median(seconds[0]);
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
  for (const std::string name : {"dequant4", "softmax", "linear_int4"}) {
    add("five_tunings/" + name,
        [=](benchmark::State& state) { compare_tunings(state, settings, descriptor(name)); })
        ->Iterations(kRounds)
        ->Unit(benchmark::kMicrosecond);
  }
}

}  // namespace
}  // namespace ks::bench

int main(int argc, char** argv) { return ks::bench::run(argc, argv, ks::bench::define); }
