// Which stored winners a program loads, and when.

#include "runtime/program/planner.h"

#include "codegen/descriptor/descriptor.h"
#include "runtime/program/tuning_key.h"
#include "sandbox.h"
#include "support/harness.h"

namespace ks::test {
namespace {

const std::string kScale = from_script(R"(
  m = dim(min=1, opt=1, max=64)
  n = dim(min=1, opt=1, max=64)
  x = input(dtype=int32, shape=[m, n, 64])
  y = mul(x, 3)
  output(y))");

class PlannerTest : public testing::Test {
 protected:
  Winner default_as_winner(const DimValues& dims) const {
    const Step& step = pipeline.steps[0];
    return {.key = tuning_key(step, dims, device->info()),
            .config = default_config({*step.kernel, device->target(), dims}),
            .sizes = kernel_sizes(step, dims)};
  }

  TempFolder folder;
  std::shared_ptr<Store> store = Store::open(folder / "kernels.db");
  std::shared_ptr<Device> device = shared_device("cpu");
  Graph graph = parse_descriptor(kScale);
  Pipeline pipeline = fuse(graph);
};

TEST_F(PlannerTest, LeavesManyBucketsWinnersForLaterUnlessFrozen) {
  for (std::int64_t m = 1; m <= 32; m *= 2) {
    for (std::int64_t n = 1; n <= 32; n *= 2) store->put_winner(default_as_winner({m, n}));
  }
  const ProgramOptions options{.store = store};
  Planner planner(graph, pipeline, *device, options);
  EXPECT_EQ(planner.plan()->kernels[0].base_source, ConfigSource::OptWinner);
  EXPECT_LT(planner.plan()->kernels[0].winners.size(), 36);
  planner.adopt_winners();
  EXPECT_EQ(planner.plan()->kernels[0].winners.size(), 36);

  const ProgramOptions frozen{.store = store, .frozen = true};
  EXPECT_EQ(Planner(graph, pipeline, *device, frozen).plan()->kernels[0].winners.size(), 36);
}

TEST_F(PlannerTest, AsksForAJobToReplaceAnIllegalWinnerUnlessItIsPinned) {
  Winner winner = default_as_winner({1, 1});
  winner.config["no_such_parameter"] = 1;
  for (const bool pinned : {false, true}) {
    winner.pinned = pinned;
    store->put_winner(winner);
    EXPECT_EQ(Program(kScale, device, {.store = store}).counters().tuned, 0);
    EXPECT_EQ(store->jobs().size(), pinned ? 0 : 1);
  }
}

}  // namespace
}  // namespace ks::test
