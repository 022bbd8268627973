// Tuned kernels against a copy of the same bytes, which is as fast as a memory-bound kernel can be.

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <stdexcept>

#include "bench/harness/copies.h"
#include "bench/harness/harness.h"
#include "bench/harness/workload.h"
#include "tuner/measure/statistics.h"
#include "tuner/tune.h"

namespace ks::bench {
namespace {

constexpr int kRounds = 31;

struct Case {
  std::string name;
  std::string descriptor;
  std::optional<double> goal;  // The most that its time may be, as a multiple of the copy's.
};

std::string unpack_descriptor(int bits) {
  std::string text = replaced(descriptor("unpack3"), "unpack3", fmt::format("unpack{}", bits));
  text = replaced(text, "[6291456]", fmt::format("[{}]", 4096 * 4096 / 8 * bits));
  text = replaced(text, "[4096, 4096, 3]", fmt::format("[4096, 4096, {}]", bits));
  return replaced(text, R"("start": 2,)", fmt::format(R"("start": {},)", bits - 1));
}

std::vector<Case> cases() {
  std::vector<Case> all = {{"dequant4", descriptor("dequant4"), 1.5}};
  for (int bits = 1; bits <= 8; ++bits) {
    all.push_back({fmt::format("unpack/{}", bits), unpack_descriptor(bits), 2});
  }
  for (const char* name : {"bias_gelu", "swiglu", "softmax", "layer_norm", "residual_rms_norm",
                           "column_sum", "transpose"}) {
    for (const char* dtype : {"float32", "bfloat16"}) {
      all.push_back(
          {fmt::format("{}/{}", name, dtype), replaced(descriptor(name), "float32", dtype)});
    }
  }
  return all;
}

// Each contender meets the cache as it would in a loop of its own: on a GPU flushed, and on the CPU
// as its own last run left it.
double time_once(Device& device, const std::function<void()>& work) {
  if (device.target().is_cuda()) return device.time(work, {}).front();
  return device.time(work, {.samples = 3, .flush_cache = false}).back();
}

void compare_with_copy(benchmark::State& state, const Settings& settings, const Case& subject) {
  const TuneReport tuning = tune(subject.descriptor, {.device = settings.device,
                                                      .store = settings.store,
                                                      .budget_seconds = settings.budget_seconds});
  for (const KernelReport& kernel : tuning.kernels) {
    if (!kernel.error.empty()) throw std::runtime_error(kernel.error);
    if (!kernel.failures.empty()) throw std::runtime_error(kernel.failures.front());
  }

  const std::shared_ptr<Device> device = open_device(settings.device);
  const Program program(subject.descriptor, device,
                        {.store = Store::open(settings.store), .frozen = true});
  const Workload workload(program.graph(), *device);
  std::vector<std::function<void()>> contenders = copies(*device, workload.traffic());
  contenders.emplace_back([&] { program.run(workload.call()); });
  if (!tuning.estimated) contenders.back()();

  std::vector<std::vector<double>> seconds(contenders.size());
  for ([[maybe_unused]] auto round : state) {
    for (std::size_t i = 0; i < contenders.size(); ++i) {
      seconds[i].push_back(time_once(*device, contenders[i]));
    }
    state.SetIterationTime(seconds.back().back());
  }
  workload.check();

  std::vector<double> medians;
  for (const auto& samples : seconds) medians.push_back(median(samples));
  const double ours = medians.back();
  const double copy = *std::min_element(medians.begin(), medians.end() - 1);
  state.counters["median_us"] = 1e6 * ours;
  state.counters["copy_us"] = 1e6 * copy;
  state.counters["ratio"] = ours / copy;
  state.counters["GB/s"] = 1e-9 * static_cast<double>(workload.traffic()) / ours;
  state.counters["kernels"] = program.counters().kernels;

  const KernelReport& first = tuning.kernels.front();
  std::string label = fmt::format("{} [{}] of {} timed", first.best.vector_type,
                                  to_string(first.best.config), first.candidates.timed);
  if (tuning.estimated) {
    label += "; estimated";
  } else if (subject.goal) {
    label += "; " + verdict(ours / copy, *subject.goal, "x the copy");
  }
  state.SetLabel(label);
}

void define(const Settings& settings) {
  const int rounds = open_device(settings.device)->info().estimated ? 1 : kRounds;
  for (const Case& subject : cases()) {
    add(subject.name, [=](benchmark::State& state) { compare_with_copy(state, settings, subject); })
        ->Iterations(rounds)
        ->Unit(benchmark::kMicrosecond);
  }
}

}  // namespace
}  // namespace ks::bench

int main(int argc, char** argv) { return ks::bench::run(argc, argv, ks::bench::define); }
