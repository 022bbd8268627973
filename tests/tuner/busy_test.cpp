// Tuning while other work has the device.

#include <gmock/gmock.h>

#include <thread>

#include "codegen/descriptor/descriptor.h"
#include "runtime/program/tuning_key.h"
#include "runtime/support/shared_library.h"
#include "runtime/support/system.h"
#include "support/devices.h"
#include "support/script.h"
#include "tuner/devices.h"
#include "tuner/measure/pacer.h"
#include "tuner/search_plan.h"
#include "tuner/tune.h"

namespace ks {
namespace {

using namespace std::chrono_literals;

// It says "busy" for its first readings.
LoadGauge busy_for(int readings, int& taken) {
  return {[readings, &taken] {
            std::this_thread::sleep_for(1ms);
            return taken++ < readings;
          },
          3600};
}

TEST(Pacer, WaitsForQuietWhileItsClockRests) {
  int taken = 0;
  Pacer pacer(busy_for(5, taken), 3600);
  std::vector<double> times;
  EXPECT_FALSE(pacer.is_busy([&] { times.push_back(pacer.seconds()); }));
  EXPECT_EQ(taken, 7);
  EXPECT_THAT(times, testing::Each(times.at(0)));
  EXPECT_FALSE(pacer.is_waiting());
  EXPECT_FALSE(pacer.is_busy([] {}));
  EXPECT_EQ(taken, 7);
}

TEST(Pacer, StopsWaitingWhenItsPatienceIsSpent) {
  int taken = 0;
  Pacer pacer(busy_for(1 << 30, taken), 0.02);
  EXPECT_TRUE(pacer.is_busy([] {}));
  EXPECT_TRUE(pacer.is_busy([] { FAIL() << "it waits again"; }));
}

TEST(LoadGauge, AsksNvmlAboutItsOwnGpu) {
  SharedLibrary::open(FAKE_NVML);
  const auto gauge_at = [](const char* pci_bus_id) {
    return load_gauge({.info = {.target = {.kind = Target::Kind::Cuda}}, .pci_bus_id = pci_bus_id});
  };
  EXPECT_FALSE(gauge_at("0000:01:00.0").is_busy());
  EXPECT_TRUE(gauge_at("0000:02:00.0").is_busy());
  EXPECT_FALSE(gauge_at("0000:03:00.0").is_busy);
}

TEST(BusyCpu, GivesNoWinToFewerThreadsAndIsNotBelievedLater) {
  const std::string descriptor = test::from_script(R"(
    x = input(dtype=int32, shape=[1000000])
    y = mul(x, 7)
    output(y))");
  const DeviceInfo device = describe_device("cpu", 2).info;
  const Step step = fuse(parse_descriptor(descriptor)).steps.at(0);
  const Problem problem{*step.kernel, device.target, {}};
  const TuningKey key = tuning_key(step, {}, device);
  Store store(test::private_store()->path() + ".busy");
  setenv("TMPDIR", parent_of(store.path()).c_str(), 1);  // For a device lock of its own.

  // Only the default, and the same on one thread, are left to try.
  Config narrow = default_config(problem);
  ASSERT_EQ(std::exchange(narrow.at("threads"), 1), 2);
  const std::vector<Config> legal = plan_search(problem, key, store, 0).configs;
  for (const Config& config : legal) {
    if (config == narrow || config == legal.front()) continue;
    store.put_measurement(key, {config, Measurement::Outcome::Wrong});
  }

  std::vector<std::jthread> other_work;
  for (unsigned k = 0; k < std::thread::hardware_concurrency(); ++k) {
    other_work.emplace_back([](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
      }
    });
  }
  bool was_put_off = false;
  const TuneOptions options{.device = "cpu",
                            .store = store.path(),
                            .budget_seconds = 3600,
                            .on_progress = [&](auto& progress) { was_put_off |= progress.put_off; },
                            .only = key,
                            .patience_seconds = 0.1};
  const KernelReport kernel = tune(descriptor, options).kernels.at(0);
  other_work.clear();
  EXPECT_TRUE(was_put_off);
  EXPECT_TRUE(kernel.was_disturbed);
  EXPECT_EQ(kernel.candidates.skipped, 1);
  EXPECT_EQ(store.find_winner(key).value().config, legal.front());

  EXPECT_EQ(plan_search(problem, key, store, 0, true).resumed, legal.size() - 1);
  EXPECT_EQ(plan_search(problem, key, store, 0, false).resumed, legal.size() - 2);
}

}  // namespace
}  // namespace ks
