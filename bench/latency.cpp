// What Kernsmith costs apart from its kernels: planning, compiling, starting and calling.

#include <fmt/core.h>

#include <stdexcept>
#include <string_view>

#include "bench/harness/harness.h"
#include "bench/harness/workload.h"
#include "codegen/descriptor/descriptor.h"
#include "codegen/render/amalgamate.h"
#include "runtime/support/command.h"
#include "runtime/support/system.h"
#include "tuner/measure/statistics.h"
#include "tuner/measure/stopwatch.h"

namespace ks::bench {
namespace {

constexpr std::string_view kStartFlag = "--start-once";

std::string pointwise_descriptor(int rows, int columns) {
  const std::string text =
      replaced(descriptor("bias_gelu"), "[4096, 4096]", fmt::format("[{}, {}]", rows, columns));
  return replaced(text, "[4096]", fmt::format("[{}]", columns));
}

// Reports the median of the seconds that `measure` gives for each iteration, against a goal.
void report(benchmark::State& state, double goal_ms, const std::function<double()>& measure) {
  std::vector<double> seconds;
  for ([[maybe_unused]] auto iteration : state) {
    seconds.push_back(measure());
    state.SetIterationTime(seconds.back());
  }
  state.counters["first_ms"] = 1e3 * seconds.front();
  state.counters["median_ms"] = 1e3 * median(seconds);
  state.SetLabel(verdict(1e3 * median(seconds), goal_ms, " ms"));
}

// From a descriptor's text to the default source of each kernel.
std::vector<std::string> plan(const std::string& text, const Target& target) {
  const Graph graph = parse_descriptor(text);
  std::vector<std::string> sources;
  for (const Step& step : fuse(graph).steps) {
    const Problem problem{*step.kernel, target, graph.opt_dims()};
    sources.push_back(render(problem, default_config(problem)).source);
    benchmark::DoNotOptimize(amalgamate(sources.back()));  // A program does, for the binary's key.
  }
  return sources;
}

void cold_compile(benchmark::State& state, const Compiler& compiler, const Target& target) {
  int columns = 4096;  // New each time, so that no cache can help.
  report(state, target.is_cuda() ? 100 : 300, [&] {
    const std::string text = pointwise_descriptor(4096, columns += 64);
    const Stopwatch stopwatch;
    const std::vector<std::string> sources = plan(text, target);
    if (sources.size() != 1) throw std::runtime_error("it is not one kernel");
    benchmark::DoNotOptimize(compiler.compile(sources.front()));
    return stopwatch.seconds();
  });
}

// In a process of its own: prints how many binaries it compiled, and the seconds from opening the
// store to the end of the first call. Opening the device and making tensors are the host's costs.
int start_once(const std::string& device_name, const std::string& store) {
  const std::string text = pointwise_descriptor(16, 256);
  const std::shared_ptr<Device> device = open_device(device_name);
  const Graph graph = parse_descriptor(text);
  const Workload workload(graph, *device);

  const Stopwatch stopwatch;
  const Program program(text, device, {.store = Store::open(store)});
  program.run(workload.call());
  program.synchronize();
  const double seconds = stopwatch.seconds();

  workload.check();
  fmt::print("{} {}\n", program.counters().compiles, seconds);
  return 0;
}

void warm_start(benchmark::State& state, const Settings& settings) {
  const auto start = [&] {
    const CommandResult result = run_command(
        {real_path("/proc/self/exe"), std::string(kStartFlag), settings.device, settings.store});
    if (!result.succeeded) throw std::runtime_error(result.output);
    return result.output;
  };
  start();
  report(state, 5, [&] {
    const std::string output = start();
    if (!output.starts_with("0 ")) throw std::runtime_error("the start was not warm: " + output);
    return std::stod(output.substr(2));
  });
}

// The whole call, on tensors so small that the kernel is next to nothing.
void warm_call(benchmark::State& state, const Settings& settings) {
  constexpr int kCalls = 1000;
  const std::shared_ptr<Device> device = open_device(settings.device);
  const Program program(pointwise_descriptor(1, 8), device, {.store = Store::open(settings.store)});
  const Workload workload(program.graph(), *device);
  const Call call = workload.call();
  program.run(call);

  std::vector<double> seconds;
  for ([[maybe_unused]] auto iteration : state) {
    program.synchronize();
    const Stopwatch stopwatch;
    for (int i = 0; i < kCalls; ++i) program.run(call);
    seconds.push_back(stopwatch.seconds() / kCalls);
    state.SetIterationTime(seconds.back());
  }
  workload.check();
  state.counters["median_us"] = 1e6 * median(seconds);
  if (device->info().estimated) state.SetLabel("includes the simulation");
  if (!device->target().is_cuda()) state.SetLabel(verdict(1e6 * median(seconds), 1, " us"));
}

// Layers of five ops with a residual, whose reductions alternate between rows and columns.
std::string deep_descriptor(int ops) {
  const int layers = ops / 5;
  std::string list;
  for (int n = 0; n < layers; ++n) {
    list += fmt::format(
        R"({2}{{"out": "a{0}", "op": "mul", "in": ["x{0}", {1}.5]}},
           {{"out": "b{0}", "op": "tanh", "in": ["a{0}"]}},
           {{"out": "c{0}", "op": "sum", "in": ["b{0}"], "dim": {3}, "keepdim": true}},
           {{"out": "d{0}", "op": "sub", "in": ["b{0}", "c{0}"]}},
           {{"out": "x{1}", "op": "add", "in": ["x{0}", "d{0}"]}})",
        n, n + 1, n > 0 ? "," : "", n % 2);
  }
  return fmt::format(R"({{"version": 1, "name": "deep",
                          "inputs": [{{"name": "x0", "dtype": "float32", "shape": [256, 512]}}],
                          "ops": [{}], "outputs": ["x{}"]}})",
                     list, layers);
}

void planning(benchmark::State& state, const Target& target) {
  const auto time = [&](int ops) {
    const std::string text = deep_descriptor(ops);
    const Stopwatch stopwatch;
    benchmark::DoNotOptimize(plan(text, target));
    return stopwatch.seconds();
  };
  std::vector<double> small;
  std::vector<double> large;
  for ([[maybe_unused]] auto iteration : state) {
    small.push_back(time(500));
    large.push_back(time(5000));
    state.SetIterationTime(large.back());
  }
  const double ratio = median(large) / median(small);
  state.counters["500_ops_ms"] = 1e3 * median(small);
  state.counters["5000_ops_ms"] = 1e3 * median(large);
  state.counters["ratio"] = ratio;
  state.SetLabel(verdict(ratio, 15, "x for 10x the ops"));
}

void define(const Settings& settings) {
  using benchmark::State;
  const Target target = open_device(settings.device)->target();
  const auto in_milliseconds = [](const char* name, int iterations, const auto& body) {
    add(name, body)->Iterations(iterations)->Unit(benchmark::kMillisecond);
  };
  in_milliseconds("cold_compile/nvrtc", 7, [=](State& state) {
    const Target gpu = target.is_cuda() ? target : typical_cuda_target(80);
    cold_compile(state, *cuda_compiler(gpu.sm), gpu);
  });
  // A machine with a GPU need not have a host compiler.
  if (!target.is_cuda()) {
    in_milliseconds("cold_compile/cpu", 7,
                    [=](State& state) { cold_compile(state, *host_compiler(), target); });
  }
  in_milliseconds("warm_start", 11, [=](State& state) { warm_start(state, settings); });
  add("warm_call", [=](State& state) { warm_call(state, settings); })
      ->Iterations(101)
      ->Unit(benchmark::kMicrosecond);
  in_milliseconds("planning", 3, [=](State& state) { planning(state, target); });
}

}  // namespace
}  // namespace ks::bench

int main(int argc, char** argv) {
  if (argc == 4 && argv[1] == ks::bench::kStartFlag) return ks::bench::start_once(argv[2], argv[3]);
  return ks::bench::run(argc, argv, ks::bench::define);
}
