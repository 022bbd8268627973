// A program and its store: binaries, jobs, winners and hot swap.

#include <chrono>
#include <thread>

#include "runtime/program/tuning_key.h"
#include "sandbox.h"
#include "support/harness.h"

namespace ks::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::Field;
using testing::IsEmpty;

const std::string kScale = from_script(R"(
  n = dim(min=0, opt=1024, max=9000)
  x = input(dtype=int32, shape=[n, 64])
  y = mul(x, 3)
  output(y))");

class Winners : public DeviceTest {
 protected:
  Harness compile(bool frozen = false) const {
    return {kScale, device(), {.store = store, .frozen = frozen}};
  }

  // A legal config that is not the default.
  static Config unusual_config(const Program& program, std::int64_t n, int skip = 0) {
    const Problem problem{*program.pipeline().steps[0].kernel, program.device().target(), {n}};
    const Config usual = default_config(problem);
    for (const Parameter& parameter : search_space(problem)) {
      for (const std::int64_t value : parameter.values) {
        Config config = usual;
        config[parameter.name] = value;
        if (config != usual && objection_to(problem, config).empty() && skip-- == 0) return config;
      }
    }
    throw std::logic_error("the search space is too small");
  }

  static Winner winner(const Program& program, std::int64_t n, Config config) {
    const Step& step = program.pipeline().steps[0];
    return {.key = tuning_key(step, {n}, program.device().info()),
            .config = std::move(config),
            .sizes = kernel_sizes(step, {n})};
  }

  TempFolder folder;
  std::shared_ptr<Store> store = Store::open(folder / "kernels.db");
};

INSTANTIATE_TEST_SUITE_P(, Winners, testing::ValuesIn(test_devices()),
                         [](const auto& entry) { return test_name(entry.param); });

TEST_P(Winners, AreAskedForAtOptAndThenForEachBucketThatIsMet) {
  const int compiles = compile(true).program().counters().compiles;
  EXPECT_GT(compiles, 0);
  EXPECT_THAT(store->jobs(), IsEmpty());
  {
    const Harness harness = compile();
    EXPECT_EQ(harness.program().counters().compiles, 0);
    EXPECT_EQ(harness.program().counters().cache_hits, compiles);
    for (const int n : {0, 5, 7, 600}) EXPECT_TRUE(harness.check({.dims = {{"n", n}}}));
  }
  const std::vector<Job> jobs = store->jobs();
  ASSERT_THAT(jobs,
              ElementsAre(Field(&Job::dims, DimValues{1024}), Field(&Job::dims, DimValues{5})));
  EXPECT_EQ(jobs[1].key.bucket, "8");
  EXPECT_EQ(*jobs[1].descriptor, kScale);
}

TEST_P(Winners, ServeTheirOwnBucketAndOptsServesTheRest) {
  const Harness harness = compile();
  const Program& program = harness.program();
  const Config small = unusual_config(program, 16, 1);
  const Config opt = unusual_config(program, 1024);
  const auto source_at = [&](std::int64_t n) { return program.report({n})[0].source; };

  Winner foreign = winner(program, 1024, opt);
  foreign.key.threads += 1;
  store->put_winner(foreign);
  store->put_winner(winner(program, 4096, {{"no_such_parameter", 1}}));
  store->put_winner(winner(program, 16, small));
  program.refresh();
  EXPECT_EQ(source_at(16), ConfigSource::Winner);
  EXPECT_EQ(source_at(1024), ConfigSource::Default);
  EXPECT_EQ(source_at(4096), ConfigSource::Default);

  store->put_winner(winner(program, 1024, opt));
  program.refresh();
  EXPECT_EQ(program.report({16})[0].config, small);
  EXPECT_EQ(source_at(1024), ConfigSource::Winner);
  EXPECT_EQ(source_at(256), ConfigSource::OptWinner);
  EXPECT_EQ(program.report({256})[0].config, opt);
  for (const int n : {13, 16, 256}) EXPECT_TRUE(harness.check({.dims = {{"n", n}}}));
  EXPECT_EQ(program.counters().tuned, 1);

  const ProgramCounters later = compile(true).program().counters();
  EXPECT_EQ(later.tuned, 1);
  EXPECT_EQ(later.compiles, 0);
}

TEST_P(Winners, AreAdoptedWhileCallsGoOnUnlessFrozen) {
  const Harness running = compile();
  const Harness frozen = compile(true);
  // Through a connection of its own, as another process would.
  Store(store->path())
      .put_winner(winner(running.program(), 1024, unusual_config(running.program(), 1024)));

  const auto deadline = std::chrono::steady_clock::now() + 60s;
  do {
    ASSERT_LT(std::chrono::steady_clock::now(), deadline);
    ASSERT_TRUE(running.check({.dims = {{"n", 16}}}));
    std::this_thread::sleep_for(10ms);
  } while (running.program().counters().tuned == 0);

  frozen.program().refresh();
  EXPECT_EQ(frozen.program().report({1024})[0].source, ConfigSource::Default);
}

TEST_P(Winners, YieldToAForcedConfig) {
  Config forced;
  {
    const Harness plain = compile(true);
    forced = unusual_config(plain.program(), 1024);
    store->put_winner(winner(plain.program(), 16, unusual_config(plain.program(), 16, 1)));
  }
  ProgramOptions options = forcing(forced);
  options.store = store;
  {
    const Harness harness(kScale, device(), options);
    harness.program().refresh();
    EXPECT_EQ(harness.program().report({16})[0].source, ConfigSource::Forced);
    EXPECT_EQ(harness.program().report({16})[0].config, forced);
  }
  EXPECT_THAT(store->jobs(), IsEmpty());

  options.force = [](auto&&...) { return Config{{"no_such_parameter", 1}}; };
  EXPECT_THROW(Harness(kScale, device(), options), std::invalid_argument);
}

TEST_P(Winners, AreNotNeeded) {
  Warnings warnings;
  store = Store::open("/dev/null/kernels.db");
  EXPECT_TRUE(compile().check({.dims = {{"n", 3}}}));
  EXPECT_EQ(warnings.messages().size(), 1);
}

TEST(Fork, AChildUsesItsParentsProgramAndLeavesJobs) {
  const TempFolder folder;
  const auto store = Store::open(folder / "kernels.db");
  const Harness harness(kScale, "cpu", {.store = store});
  ASSERT_TRUE(harness.check());
  EXPECT_TRUE(succeeded(start_child([&] {
    const bool right = harness.check({.dims = {{"n", 2000}}, .offset = 1});
    while (store->jobs().size() < 2) std::this_thread::sleep_for(10ms);
    return right;
  })));
  EXPECT_THAT(store->jobs(), testing::Contains(Field(&Job::dims, DimValues{2000})));
}

}  // namespace
}  // namespace ks::test
