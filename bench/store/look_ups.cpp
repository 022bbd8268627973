// Whether finding a kernel's winner and binary slows down as the store grows.

#include <fmt/core.h>
#include <unistd.h>

#include <random>
#include <stdexcept>

#include "bench/harness/harness.h"
#include "runtime/store/exchange.h"
#include "runtime/support/digest.h"
#include "tuner/measure/statistics.h"
#include "tuner/measure/stopwatch.h"

namespace ks::bench {
namespace {

constexpr int kBatch = 10'000;
constexpr int kLookUps = 500;
// Smaller than a real one, whose constant cost would hide the growth of the search.
constexpr std::size_t kBinaryBytes = 1000;

// A store with a winner and a binary for each of many kernels, removed afterwards.
class FilledStore {
 public:
  FilledStore(std::string path, int kernels) : path_(std::move(path)), kernels_(kernels) {
    Store store(path_);
    const Binary binary{.code = std::string(kBinaryBytes, 'c')};
    for (int first = 0; first < kernels; first += kBatch) {
      Exchange exchange;
      std::vector<std::pair<std::string, const Binary*>> binaries;
      for (int n = first; n < first + kBatch; ++n) {
        exchange.winners.push_back({.key = {hash_of(n), "64", "model"}, .config = {{"n", n}}});
        binaries.emplace_back(hash_of(n), &binary);
      }
      merge(store, exchange);
      store.put_binaries(binaries);
    }
  }
  FilledStore(const FilledStore&) = delete;
  FilledStore& operator=(const FilledStore&) = delete;
  ~FilledStore() { unlink(path_.c_str()); }

  // Through a new connection, as a starting process has.
  double seconds_per_look_up() {
    const Stopwatch stopwatch;
    Store store(path_);
    for (int i = 0; i < kLookUps; ++i) {
      const int n = static_cast<int>(random_() % kernels_);
      const std::vector<Winner> winners = store.winners_of(hash_of(n));
      if (winners.size() != 1 || winners[0].config.at("n") != n || !store.find_binary(hash_of(n))) {
        throw std::runtime_error("a look-up went wrong");
      }
    }
    return stopwatch.seconds() / kLookUps;
  }

 private:
  static std::string hash_of(int number) { return digest({std::to_string(number)}); }

  std::string path_;
  int kernels_;
  std::mt19937 random_;
};

void look_ups(benchmark::State& state, const Settings& settings) {
  FilledStore small(fmt::format("{}.{}-small", settings.store, getpid()), 10'000);
  FilledStore large(fmt::format("{}.{}-large", settings.store, getpid()), 100'000);
  std::vector<double> in_small;
  std::vector<double> in_large;
  for ([[maybe_unused]] auto iteration : state) {
    in_small.push_back(small.seconds_per_look_up());
    in_large.push_back(large.seconds_per_look_up());
    state.SetIterationTime(in_large.back());
  }
  const double ratio = median(in_large) / median(in_small);
  state.counters["10k_us"] = 1e6 * median(in_small);
  state.counters["100k_us"] = 1e6 * median(in_large);
  state.counters["ratio"] = ratio;
  state.SetLabel(verdict(ratio, 1.5, "x for 10x the kernels"));
}

void define(const Settings& settings) {
  add("look_up", [=](benchmark::State& state) { look_ups(state, settings); })
      ->Iterations(21)
      ->Unit(benchmark::kMicrosecond);
}

}  // namespace
}  // namespace ks::bench

int main(int argc, char** argv) { return ks::bench::run(argc, argv, ks::bench::define); }
