// Tuned kernels against a copy of the same bytes, which is as fast as a memory-bound kernel can be.

#include <fmt/core.h>

#include "bench/harness/contest.h"
#include "bench/harness/suite.h"

namespace ks::bench {
namespace {

void compare_with_copy(benchmark::State& state, const Settings& settings, const Subject& subject) {
  Standing standing;
  for ([[maybe_unused]] auto once : state) {
    standing = hold_contest(settings, subject.descriptor);
    state.SetIterationTime(standing.seconds);
  }
  const double ratio = standing.seconds / standing.copy_seconds;
  state.counters["median_us"] = 1e6 * standing.seconds;
  state.counters["copy_us"] = 1e6 * standing.copy_seconds;
  state.counters["ratio"] = ratio;
  state.counters["GB/s"] = 1e-9 * static_cast<double>(standing.traffic) / standing.seconds;
  state.counters["kernels"] = standing.kernels;

  std::string label = fmt::format("{} [{}] of {} timed", standing.vector_type,
                                  to_string(standing.config), standing.candidates);
  if (standing.estimated) {
    label += "; estimated";
  } else if (subject.goal) {
    label += "; " + verdict(ratio, *subject.goal, "x the copy");
  }
  state.SetLabel(label);
}

void define(const Settings& settings) {
  for (const Subject& subject : suite()) {
    add(subject.name, [=](benchmark::State& state) { compare_with_copy(state, settings, subject); })
        ->Iterations(1)
        ->Unit(benchmark::kMicrosecond);
  }
}

}  // namespace
}  // namespace ks::bench

int main(int argc, char** argv) { return ks::bench::run(argc, argv, ks::bench::define); }
