#include "runtime/program/job_list.h"

#include <fmt/core.h>

#include "runtime/program/kernel_use.h"
#include "runtime/store/jobs.h"
#include "runtime/user/translation.h"
#include "sandbox.h"

namespace ks::test {
namespace {

// A program of the model "net", which doubles up to 2^24 numbers.
struct Doubler {
  explicit Doubler(std::int64_t opt)
      : text(std::make_shared<std::string>(fmt::format(
            R"({{"version": 1, "name": "net",
                 "dims": {{"n": {{"min": 1, "opt": {}, "max": 16777216}}}},
                 "inputs": [{{"name": "x", "dtype": "float32", "shape": ["n"]}}],
                 "ops": [{{"out": "layers.0:y", "op": "mul", "in": ["x", 2]}}],
                 "outputs": ["layers.0:y"]}})",
            opt))) {}

  void call(std::int64_t n, std::int64_t times) {
    *counts.counter(*planner.plan(), 0, {n}) += times;
  }

  std::shared_ptr<const std::string> text;
  std::shared_ptr<Device> device = open_device("cpu");
  Translation code = translate(*text, {}, device->target());
  ProgramOptions options;
  Planner planner{code.graph, code.pipeline, *device, options};
  CallCounts counts{code.pipeline};
  JobList jobs{text, code.graph, code.pipeline, device->info(), planner, counts};
};

class JobListTest : public testing::Test {
 protected:
  std::vector<std::string> queue_after_writing(const std::vector<JobList*>& lists) {
    JobList::write(store, lists, true);
    std::vector<std::string> buckets;
    for (const JobStatus& job : JobQueue(store).list()) buckets.push_back(job.key.bucket);
    return buckets;
  }

  TempFolder folder;
  Store store{folder / "kernels.db"};
  Doubler small{8};
};

TEST_F(JobListTest, AKernelHasAJobWhileItTakesEnoughOfItsModelsTime) {
  Doubler large(1 << 20);
  const std::vector<JobList*> both = {&small.jobs, &large.jobs};
  small.call(8, 1);
  EXPECT_THAT(queue_after_writing(both), testing::ElementsAre("8"));
  EXPECT_EQ(JobQueue(store).list().at(0).operation, "layers.0: mul");

  small.call(8, 2);
  large.call(1 << 20, 3);
  EXPECT_THAT(queue_after_writing(both), testing::ElementsAre("1048576"));

  small.call(8, 1'000'000);
  EXPECT_THAT(queue_after_writing(both), testing::ElementsAre("8", "1048576"));
}

TEST_F(JobListTest, ASizeThatNeverRanDoesNotCrowdOutOneThatDid) {
  Doubler large(1 << 20);
  large.call(1 << 20, 0);
  large.call(8, 1);
  EXPECT_THAT(queue_after_writing({&large.jobs}), testing::Contains("8"));
}

TEST_F(JobListTest, ASubmittedJobIsNotWithdrawn) {
  small.call(8, 1);
  EXPECT_THAT(queue_after_writing({&small.jobs}), testing::ElementsAre("8"));
  ProgramUsage submitted = usage_of(*small.text, small.code.pipeline);
  submitted.uses = read_usage(store);
  submitted.uses.at(0).is_submitted = true;
  ASSERT_TRUE(put_usage(store, {&submitted, 1}));

  small.call(1 << 20, 3);
  EXPECT_THAT(queue_after_writing({&small.jobs}), testing::ElementsAre("1048576", "8"));
}

}  // namespace
}  // namespace ks::test
