// Programs whose callers change their thread count.

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "runtime/bundle/make_bundle.h"
#include "runtime/device/parallel_for.h"
#include "runtime/program/tuning_key.h"
#include "runtime/support/shared_library.h"
#include "sandbox.h"
#include "support/harness.h"

namespace ks::test {
namespace {

using testing::Field;

const std::string kTotal = from_script(R"(
  x = input(dtype=float32, shape=[300000])
  y = sum(x, dim=0)
  output(y))");

class CallersThreads : public testing::Test {
 protected:
  void SetUp() override {
#ifdef __SANITIZE_THREAD__
    GTEST_SKIP() << "OpenMP is not used";
#endif
    if (SharedLibrary::path_if_loaded("libgomp.so.1").empty()) GTEST_SKIP() << "it needs libgomp";
  }
  void TearDown() override {
    if (!IsSkipped()) set_threads(at_first_);
  }

  static void set_threads(int count) {
    SharedLibrary::open("libgomp.so.1").find<void(int)>("omp_set_num_threads")(count);
  }

  // Of the first launch, for this caller.
  static std::int64_t threads_at_work(const Program& program) {
    const Launch launch = program.report({}).at(0).rendered.launches.at(0);
    return std::min<std::int64_t>(launch.tasks.x.evaluate(DimValues()),
                                  launch.threads.x > 0 ? launch.threads.x : available_threads());
  }

  TempFolder folder;
  std::shared_ptr<Store> store = Store::open(folder / "kernels.db");

 private:
  int at_first_ = available_threads();
};

TEST_F(CallersThreads, AreAllUsedOnceTheirCountIsRaised) {
  set_threads(1);
  {
    const Harness harness(kTotal, "cpu", {.store = store});
    EXPECT_EQ(threads_at_work(harness.program()), 1);
    set_threads(3);
    EXPECT_TRUE(harness.check());
    EXPECT_EQ(threads_at_work(harness.program()), 3);
  }
  EXPECT_THAT(store->jobs(), testing::Contains(Field(&Job::key, Field(&TuningKey::threads, 3))));
}

TEST_F(CallersThreads, DecideWhichWinnerServes) {
  const Harness harness(kTotal, "cpu", {.store = store});
  const Step& step = harness.program().pipeline().steps.at(0);
  const int other = available_threads() + 1;
  const DeviceInfo info = open_device("cpu", other)->info();
  store->put_winner({tuning_key(step, {}, info), default_config({*step.kernel, info.target, {}})});
  for (const int threads : {other, other - 1, other}) {
    set_threads(threads);
    EXPECT_TRUE(harness.check());
    EXPECT_EQ(harness.program().counters().tuned, threads == other ? 1 : 0);
  }
}

TEST_F(CallersThreads, ChangeNoBitOfAFrozenProgram) {
  set_threads(1);
  const Program program(from_script(R"(
      x = input(dtype=float32, shape=[64, 4096])
      y = sum(x, dim=1)
      output(y))"),
                        open_device("cpu"), {.store = store, .frozen = true});
  const StepReport before = program.report({}).at(0);
  const int compiles = program.counters().compiles;
  set_threads(3);
  EXPECT_EQ(threads_at_work(program), 3);
  EXPECT_EQ(program.report({}).at(0).binary, before.binary);
  EXPECT_EQ(program.counters().compiles, compiles);
}

TEST_F(CallersThreads, ServeABundleFromAMachineWithOne) {
  const auto threads_of_last_step = [&](const char* op) {
    const std::array destinations = {Destination::of(open_device("cpu", 1))};
    const std::string script = fmt::format(R"(
        x = input(dtype=int32, shape=[64])
        i = input(dtype=int64, shape=[64])
        y = {}
        output(y))",
                                           op);
    const Bundle bundle = make_bundle(from_script(script), destinations, store);
    return bundle.codes[0].plan.kernels.back().base->rendered.launches[0].threads.x;
  };
  EXPECT_EQ(threads_of_last_step("add(x, i)"), 0);
  EXPECT_EQ(threads_of_last_step("scatter_add(x, i, x, dim=0)"), 1);
}

// Each of three tasks waits until all have begun.
bool three_threads_meet() {
  std::atomic<int> begun = 0;
  const auto meet = [](const void* data, std::int64_t /*begin*/, std::int64_t /*end*/) {
    auto& count = *static_cast<std::atomic<int>*>(const_cast<void*>(data));
    for (++count; count < 3;) std::this_thread::yield();
  };
  parallel_for({.tasks = 3, .threads = 0, .tile = 1}, 3, meet, &begun);
  return begun == 3;
}

TEST(Fork, ChildrenAndTheirChildrenHaveThreads) {
  ASSERT_TRUE(three_threads_meet());
  EXPECT_TRUE(succeeded(start_child([] {
    return three_threads_meet() && succeeded(start_child(three_threads_meet)) &&
           three_threads_meet();
  })));
}

}  // namespace
}  // namespace ks::test
