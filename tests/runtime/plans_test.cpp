// A whole plan: which steps wait or share code, and how little a new length changes.

#include <fmt/core.h>

#include "codegen/descriptor/descriptor.h"
#include "runtime/program/dependencies.h"
#include "runtime/program/planner.h"
#include "sandbox.h"
#include "support/harness.h"

namespace ks::test {
namespace {

using testing::ElementsAre;

std::vector<bool> waits_in(std::string_view script) {
  return steps_that_wait(fuse(parse_descriptor(from_script(script))));
}

// Each scan is a step, since the next is along the other axis.
std::string scans(const std::string& name, int count) {
  std::string script;
  for (int i = 0; i < count; ++i)
    script += fmt::format("{0}{1} = cumsum({0}{2}, dim={3})\n", name, i + 1, i, i % 2);
  return script + fmt::format("output({}{})\n", name, count);
}

TEST(Steps, WaitOnlyForWhatTheyNeed) {
  const std::string inputs = R"(
    a0 = input(dtype=int32, shape=[40, 40])
    b0 = input(dtype=int32, shape=[50, 50])
  )";
  EXPECT_THAT(waits_in(inputs + scans("a", 1) + scans("b", 1)), ElementsAre(false, false));
  EXPECT_THAT(waits_in(inputs + scans("a", 2) + scans("b", 1)), ElementsAre(false, true, false));
  // The second pair takes over the slot that the first is still reading.
  EXPECT_THAT(waits_in(inputs + scans("a", 2) + scans("b", 2)),
              ElementsAre(false, true, true, true));
}

TEST(Steps, ThatCanFaultRunAlone) {
  EXPECT_THAT(waits_in(R"(
    a0 = input(dtype=int32, shape=[40, 40])
    b0 = input(dtype=int32, shape=[50, 50])
    table = input(dtype=int32, shape=[9])
    at = input(dtype=int64, shape=[70])
  )" + scans("a", 1) + "y = index_select(table, at, dim=0)\n output(y)\n" +
                       scans("b", 1)),
              ElementsAre(false, true, true));
}

KERNSMITH_DEVICE_SUITE(LongPlans);

// So many steps that the plan is kept at one shape only, and resized for each call.
TEST_P(LongPlans, FollowTheirSizesAndAddresses) {
  const Harness harness(from_script(R"(
    m = dim(min=1, opt=12, max=20)
    n = dim(min=0, opt=16, max=300)
    a0 = input(dtype=int32, shape=[m, 12])
    b0 = input(dtype=int32, shape=[n, 12])
  )" + scans("a", 128) + scans("b", 3)),
                        device(), {.frozen = true});
  ASSERT_GT(harness.program().counters().kernels, 128);
  for (const auto& [m, n, offset] : std::vector<std::array<int, 3>>{
           {12, 16, 0}, {12, 17, 0}, {12, 300, 0}, {12, 0, 0}, {3, 16, 1}, {12, 16, 0}}) {
    EXPECT_TRUE(harness.check({.dims = {{"m", m}, {"n", n}}, .offset = offset})) << m << " " << n;
  }
}

TEST(Plans, HaveOneEntryForStepsThatShareAKernel) {
  const Graph graph =
      parse_descriptor(from_script("a0 = input(dtype=int32, shape=[40, 40])\n" + scans("a", 6)));
  const Pipeline pipeline = fuse(graph);
  const ProgramOptions options{.store = private_store()};
  const auto plan = Planner(graph, pipeline, *shared_device("cpu"), options).plan();
  ASSERT_EQ(plan->steps.size(), 6);
  for (std::size_t i = 0; i < 6; ++i) {
    for (std::size_t k = 0; k < i; ++k) {
      EXPECT_EQ(plan->steps[i].kernel == plan->steps[k].kernel,
                pipeline.steps[i].kernel == pipeline.steps[k].kernel);
    }
  }
}

}  // namespace
}  // namespace ks::test
