#include "runtime/store/jobs.h"

#include "runtime/store/connection.h"
#include "sandbox.h"

namespace ks::test {
namespace {

using namespace std::chrono_literals;

TuningKey key(const std::string& bucket) { return {"kernel", bucket, "model", 4}; }

Job job(const std::string& bucket, std::int64_t uses) {
  return {.key = key(bucket), .descriptor = std::make_shared<std::string>("{}"), .uses = uses};
}

class JobQueueTest : public testing::Test {
 protected:
  JobStatus first() { return queue.list().at(0); }

  TempFolder folder;
  Store store{folder / "kernels.db"};
  JobQueue queue{store};
};

TEST_F(JobQueueTest, GoesByUseUnderLeases) {
  store.put_jobs({{job("8", 2), job("16", 3), job("8", 2)}});
  EXPECT_FALSE(queue.claim("another model", 1h));
  EXPECT_EQ(queue.claim("model", 1h)->uses, 4);
  EXPECT_EQ(queue.claim("model", 1h)->key, key("16"));
  EXPECT_FALSE(queue.claim("model", 1h));
  EXPECT_EQ(first().state, JobState::Running);

  queue.renew(key("8"), 0s);
  EXPECT_EQ(first().state, JobState::Waiting);
  EXPECT_EQ(queue.claim("model", 1h)->attempts, 2);
  queue.release(key("8"));
  EXPECT_EQ(queue.claim("model", 1h)->attempts, 2);

  EXPECT_FALSE(queue.is_gone(key("8")));
  queue.remove(key("8"));
  EXPECT_TRUE(queue.is_gone(key("8")));
  EXPECT_EQ(store.totals().jobs, 1);
}

TEST_F(JobQueueTest, PausesAJobThatFails) {
  store.put_jobs({{job("8", 0)}});
  queue.claim("model", 1h);
  queue.fail(key("8"), "it crashed", 1h);
  EXPECT_FALSE(queue.claim("model", 1h));
  EXPECT_EQ(first().state, JobState::Waiting);
  EXPECT_EQ(first().error, "it crashed");
  queue.revive(key("8"));
  EXPECT_EQ(queue.claim("model", 1h)->attempts, 1);
  queue.revive(key("8"));
  EXPECT_EQ(first().state, JobState::Running);
}

TEST_F(JobQueueTest, ADamagedJobKeepsNoOtherFromItsTurn) {
  store.put_jobs({{job("8", 9)}});
  store.connection().write([](sql::Database& db) { db.run("UPDATE jobs SET dims = 'x'"); });
  store.put_jobs({{job("16", 0)}});
  EXPECT_EQ(queue.claim("model", 1h).value().dims, DimValues{-1});
  EXPECT_EQ(queue.claim("model", 1h).value().key, key("16"));
}

TEST_F(JobQueueTest, SetsAsideAJobWhoseTunersKeepDying) {
  store.put_jobs({{job("8", 0)}});
  for (int attempt = 0; attempt < 3; ++attempt) EXPECT_TRUE(queue.claim("model", 0s));
  store.put_jobs({{job("8", 5)}});
  EXPECT_FALSE(queue.claim("model", 1h));
  EXPECT_EQ(first().state, JobState::SetAside);
  EXPECT_THAT(first().error, testing::HasSubstr("died"));
  queue.revive(key("8"));
  EXPECT_TRUE(queue.claim("model", 1h));
}

}  // namespace
}  // namespace ks::test
