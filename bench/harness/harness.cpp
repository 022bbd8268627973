#include "bench/harness/harness.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <stdexcept>
#include <utility>

#include "runtime/device/device.h"
#include "runtime/support/system.h"

namespace ks::bench {
namespace {

int failures = 0;

void print_help() {
  fmt::print("[--device=cpu|cuda[:N]|sim[:sm_XX]] [--budget=SECONDS] [--db=PATH], and those of\n");
  benchmark::PrintDefaultHelp();
}

}  // namespace

TemporaryStore::TemporaryStore() : folder_(environment("TMPDIR")) {
  folder_ = (folder_.empty() ? "/tmp" : folder_) + "/kernsmith-bench-XXXXXX";
  if (mkdtemp(folder_.data()) == nullptr) throw_errno("cannot make " + folder_);
}

TemporaryStore::~TemporaryStore() {
  std::remove(path().c_str());
  rmdir(folder_.c_str());
}

void read_flag(const std::string& flag, Settings& settings) {
  const std::string value = flag.substr(flag.find('=') + 1);
  if (flag.starts_with("--device=")) {
    settings.device = value;
  } else if (flag.starts_with("--db=")) {
    settings.store = value;
  } else if (flag.starts_with("--budget=")) {
    char* unit = nullptr;
    settings.budget_seconds = std::strtod(value.c_str(), &unit);
    if (!(settings.budget_seconds > 0) || (*unit != '\0' && std::string_view(unit) != "s")) {
      throw std::invalid_argument("--budget takes a number of seconds above zero");
    }
  } else {
    throw std::invalid_argument(fmt::format("unknown flag '{}'; see --help", flag));
  }
}

int run(int argc, char** argv, const std::function<void(const Settings&)>& define) {
  try {
    benchmark::Initialize(&argc, argv, print_help);
    const TemporaryStore temporary;
    Settings settings{.store = temporary.path()};
    for (int i = 1; i < argc; ++i) read_flag(argv[i], settings);

    const std::shared_ptr<Device> device = open_device(settings.device);
    const DeviceInfo& info = device->info();
    settings.device = info.name;
    benchmark::AddCustomContext("device", fmt::format("{} ({})", info.name, info.model));
    if (info.estimated) benchmark::AddCustomContext("kernel times", "estimates, not measurements");

    define(settings);
    benchmark::RunSpecifiedBenchmarks();
    benchmark::Shutdown();
    return failures > 0 ? 1 : 0;
  } catch (const std::invalid_argument& error) {
    fmt::print(stderr, "{}: {}\n", argv[0], error.what());
    return 2;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}: {}\n", argv[0], error.what());
    return 1;
  }
}

benchmark::internal::Benchmark* add(const std::string& name,
                                    std::function<void(benchmark::State&)> body) {
  const auto guarded = [body = std::move(body)](benchmark::State& state) {
    try {
      body(state);
    } catch (const std::exception& error) {
      ++failures;
      state.SkipWithError(error.what());
    }
  };
  return benchmark::RegisterBenchmark(name.c_str(), guarded)->UseManualTime();
}

std::string verdict(double figure, double goal, std::string_view unit) {
  return fmt::format("goal: at most {}{}, {}", goal, unit, figure <= goal ? "met" : "MISSED");
}

std::string descriptor(std::string_view name) {
  static const std::map<std::string_view, std::string_view> kDescriptors = {
#include "descriptors.inc"
  };
  return std::string(kDescriptors.at(name));
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  std::size_t place = text.find(from);
  if (place == std::string::npos) throw std::logic_error(fmt::format("no '{}' to replace", from));
  for (; place != std::string::npos; place = text.find(from, place + to.size())) {
    text.replace(place, from.size(), to);
  }
  return text;
}

}  // namespace ks::bench
