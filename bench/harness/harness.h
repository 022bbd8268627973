#pragma once

// What the benchmark programs share (docs/tuning.md).

#include <benchmark/benchmark.h>

#include <functional>
#include <string>
#include <string_view>

namespace ks::bench {

struct Settings {
  std::string device;          // --device=NAME
  std::string store;           // --db=PATH. By default a temporary one.
  double budget_seconds = 10;  // --budget=SECONDS, to tune each descriptor.
};

// Throws std::invalid_argument unless the flag is one of those.
void read_flag(const std::string& flag, Settings& settings);

class TemporaryStore {
 public:
  TemporaryStore();
  TemporaryStore(const TemporaryStore&) = delete;
  TemporaryStore& operator=(const TemporaryStore&) = delete;
  ~TemporaryStore();

  std::string path() const { return folder_ + "/kernels.db"; }

 private:
  std::string folder_;
};

// All of main(): reads the flags, lets `define` add benchmarks, and runs them. Gives 1 if any
// failed, as by a wrong result. A missed goal is printed, and is no failure.
int run(int argc, char** argv, const std::function<void(const Settings&)>& define);

// Adds a benchmark that reports its own times, and whose exceptions count as its failure.
benchmark::internal::Benchmark* add(const std::string& name,
                                    std::function<void(benchmark::State&)> body);

// "goal: at most 5 ms, met"
std::string verdict(double figure, double goal, std::string_view unit);

// A file of bench/descriptors/, by its stem.
std::string descriptor(std::string_view name);
// Replaces every occurrence, of which there must be one.
std::string replaced(std::string text, std::string_view from, std::string_view to);

}  // namespace ks::bench
