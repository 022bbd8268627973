// Programmatic dependent launch: only a search turns it on, and only after a check.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <algorithm>

#include "codegen/descriptor/descriptor.h"
#include "runtime/device/executor.h"
#include "runtime/program/tuning_key.h"
#include "support/harness.h"
#include "tuner/measure/worker.h"
#include "tuner/search_plan.h"
#include "tuner/tune.h"

namespace ks {
namespace {

using testing::HasSubstr;

constexpr const char* kHopper = "sim:sm_90";

const std::string& negation() {
  static const std::string descriptor = test::from_script(R"(
      x = input(dtype=int32, shape=[1001])
      y = neg(x)
      output(y))");
  return descriptor;
}

// One thread negates, and the runtime takes the kernel to have waited first.
Binary negating(int from, const char* before, const char* after) {
  return test::shared_device(kHopper)->compiler().compile(fmt::format(
      R"(#include "cuda/schedule/overlap.h"
         struct Args {{ int* slots[2]; }};
         extern "C" __global__ void kernsmith_kernel(Args a) {{
           if (blockIdx.x || threadIdx.x) return;
           {};
           for (int i = 0; i < 1001; ++i) a.slots[{}][i] = -a.slots[{}][i];
           {};
         }})",
      before, 1 - from, from, after));
}

constexpr const char* kAwait = "ks::await_earlier_launches()";

TEST(Overlap, TheCheckFindsAKernelThatWaitsTooLate) {
  const Step step = fuse(parse_descriptor(negation())).steps.at(0);
  const int from = step.bindings[0].before == kNoNode ? 1 : 0;
  Config config = default_config({*step.kernel, test::shared_device(kHopper)->target(), {}});
  config.emplace(kOverlap, 1);
  Worker worker({kHopper, 0, negation(), {}, 0});
  worker.use_checked_step(0, [] {});

  const Trial sound = worker.check(config, negating(from, kAwait, ""), [] {});
  EXPECT_TRUE(sound.passed()) << sound.detail;
  const Trial late = worker.check(config, negating(from, "", kAwait), [] {});
  EXPECT_FALSE(late.passed());
  EXPECT_THAT(late.detail, HasSubstr("missing griddepcontrol.wait"));
}

TEST(Overlap, AWinnerGetsItOnlyWhereTheDeviceHasIt) {
  for (const std::string device : {kHopper, kHopper, "sim:sm_80"}) {
    const KernelReport report =
        tune(negation(),
             {.device = device, .store = test::private_store()->path(), .budget_seconds = 1e-9})
            .kernels.at(0);
    EXPECT_EQ(report.error, "");
    EXPECT_THAT(report.failures, testing::IsEmpty());
    EXPECT_FALSE(report.baseline.config.contains(kOverlap));
    EXPECT_EQ(report.best.config.contains(kOverlap), device == kHopper);
    EXPECT_TRUE(test::matches_reference(negation(), device));
  }
}

TEST(Overlap, AnotherSizesWinnerIsTriedWithoutIt) {
  const Step step = fuse(parse_descriptor(negation())).steps.at(0);
  for (const std::string name : {kHopper, "sim:sm_80"}) {
    const DeviceInfo device = test::shared_device(name)->info();
    const Problem problem{*step.kernel, device.target, {}};
    TuningKey key = tuning_key(step, {}, device);
    key.kernel = "with a neighbour, on " + name;
    const Config hint = plan_search(problem, key, *test::private_store(), 0).configs.back();
    Winner neighbour{.key = key, .config = hint};
    neighbour.key.bucket = "another";
    neighbour.config.emplace(kOverlap, 1);
    ASSERT_TRUE(test::private_store()->put_winner(neighbour));

    const std::vector<Config> configs =
        plan_search(problem, key, *test::private_store(), 0).configs;
    EXPECT_THAT(configs, testing::Not(testing::Contains(neighbour.config)));
    // Only the default and its promising change come before it.
    EXPECT_LE(std::ranges::find(configs, hint) - configs.begin(), 2) << name;
  }
}

TEST(Overlap, TheGemmForSm90PassesTheCheckWithIt) {
  const std::string descriptor = test::from_script(R"(
      x = input(dtype=float16, shape=[40, 72])
      w = input(dtype=float16, shape=[48, 72])
      y = linear(x, w)
      output(y))");
  const Device& device = *test::shared_device(kHopper);
  const Step step = fuse(parse_descriptor(descriptor)).steps.at(0);
  const Problem problem{*step.kernel, device.target(), {}};
  Config config = default_configs(problem).back();
  config.emplace(kOverlap, 1);
  const RenderedKernel rendered = render(problem, config);
  ASSERT_EQ(rendered.schedule, "wgmma_gemm");
  Worker worker({kHopper, 0, descriptor, {}, 0});
  worker.use_checked_step(0, [] {});
  const Trial trial = worker.check(config, device.compiler().compile(rendered.source), [] {});
  EXPECT_TRUE(trial.passed()) << trial.detail;
}

TEST(Overlap, StepsThatReuseMemoryGiveTheReferencesResults) {
  std::string script = "v0 = input(dtype=float32, shape=[40, 40])";
  for (int i = 1; i <= 9; ++i)
    script += fmt::format("\nv{} = softmax(v{}, dim={})", i, i - 1, i % 2);
  const auto overlapping = [](std::size_t step, const Problem&, Config config) {
    if (step != 4) config.emplace(kOverlap, 1);
    return std::optional(config);
  };
  const test::Harness harness(test::from_script(script + "\noutput(v9)"), kHopper,
                              {.force = overlapping});
  // Launched one by one, and then as a graph.
  for (std::uint64_t seed = 0; seed < 3; ++seed) EXPECT_TRUE(harness.check({.seed = seed}));
}

// The fault ruins the context, so this runs in a process of its own.
void replay_a_late_wait_in_a_graph() {
  Device& device = *test::shared_device(kHopper);
  const auto module = device.load(negating(0, "", kAwait));
  const Memory memory = device.allocate(4004);
  const auto address = reinterpret_cast<std::uint64_t>(memory.get());
  std::vector<Command> commands(8, {module.get(), {.tasks = 1}});
  // The first run has no graph yet, and each of its kernels has memory of its own.
  std::vector<Memory> apart;
  for (Command& command : commands) {
    const auto own =
        reinterpret_cast<std::uint64_t>(apart.emplace_back(device.allocate(4004)).get());
    command.arguments = {own, own};
  }
  const std::unique_ptr<Executor> executor = device.make_executor();
  executor->run(commands, nullptr, nullptr);
  device.synchronize(nullptr);
  commands[5].arguments = commands[6].arguments = {address, address};
  executor->run(commands, nullptr, nullptr);
  try {
    device.synchronize(nullptr);
  } catch (const std::runtime_error& error) {
    fmt::print(stderr, "in the graph: {}", error.what());
  }
  std::_Exit(0);
}

TEST(Overlap, AGraphsEdgesAreProgrammatic) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(replay_a_late_wait_in_a_graph(), testing::ExitedWithCode(0),
              "in the graph: .*missing griddepcontrol.wait");
}

}  // namespace
}  // namespace ks
