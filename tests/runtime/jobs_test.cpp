#include "runtime/store/jobs.h"

#include "sandbox.h"

namespace ks::test {
namespace {

using namespace std::chrono_literals;

TuningKey key(const std::string& bucket) { return {"kernel", bucket, "model", 4}; }

Job job(const std::string& bucket, std::int64_t uses) {
  return {.key = key(bucket), .descriptor = std::make_shared<std::string>("{}"), .uses = uses};
}

TEST(JobQueue, GoesByUseUnderLeases) {
  const TempFolder folder;
  Store store(folder / "kernels.db");
  JobQueue queue(store);
  store.put_jobs({{job("8", 2), job("16", 3), job("8", 2)}});
  EXPECT_FALSE(queue.claim("another model", 1h));
  EXPECT_EQ(queue.claim("model", 1h)->uses, 4);
  EXPECT_EQ(queue.claim("model", 1h)->key, key("16"));
  EXPECT_FALSE(queue.claim("model", 1h));

  queue.renew(key("8"), 0s);
  EXPECT_EQ(queue.claim("model", 1h)->attempts, 2);
  queue.release(key("8"));
  EXPECT_EQ(queue.claim("model", 1h)->attempts, 2);
  queue.release(key("8"), "it crashed");
  EXPECT_FALSE(queue.claim("model", 1h, 2));
  EXPECT_EQ(queue.claim("model", 1h, 3)->error, "it crashed");
  queue.remove(key("8"));
  EXPECT_EQ(store.totals().jobs, 1);
}

}  // namespace
}  // namespace ks::test
