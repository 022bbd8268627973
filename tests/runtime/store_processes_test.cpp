// A store under processes that race, fork, last long and are killed.

#include <malloc.h>

#include <csignal>
#include <fstream>
#include <random>
#include <thread>

#include "runtime/program/staging.h"
#include "runtime/store/upkeep.h"
#include "store_fixture.h"
#include "support/harness.h"

namespace ks::test {
namespace {

using Processes = StoreTest;
using SlowProcesses = StoreTest;

const std::string kTriple = from_script(R"(
  x = input(dtype=int32, shape=[64])
  y = mul(x, 3)
  output(y))");

TEST_F(Processes, MakeOneFileAtOnce) {
  std::vector<pid_t> children;
  for (int i = 0; i < 8; ++i) {
    children.push_back(start_child([&] {
      return put_binary(store, "shared") && put_binary(store, std::to_string(i)) &&
             store.find_binary("shared");
    }));
  }
  for (const pid_t child : children) EXPECT_TRUE(succeeded(child));
  EXPECT_EQ(store.totals().binaries, 9);

  // This child inherits an open connection.
  EXPECT_TRUE(succeeded(start_child([&] { return put_binary(store, "late"); })));
  EXPECT_TRUE(store.find_binary("late"));
}

TEST_F(SlowProcesses, TwoHundredKillsLoseNoCommittedWinner) {
  const ScopedVariable cap("KERNSMITH_DB_MAX_SIZE", "200kB");  // So that some die evicting.
  const auto commit = [&](int n) {
    return put_binary(store, std::to_string(n), 30'000) &&
           store.put_winner({.key = key(std::to_string(n)), .config = {{"n", n}}});
  };
  // Kills must fall anywhere in a commit, however slow the disk is.
  const auto start = std::chrono::steady_clock::now();
  int committed = 0;
  while (committed < 8) ASSERT_TRUE(commit(committed++));
  const auto commit_time = (std::chrono::steady_clock::now() - start) / committed;

  std::mt19937 random(1);
  int killed_writing = 0;
  for (int round = 0; round < 200; ++round) {
    std::array<int, 2> receipts{};
    ASSERT_EQ(pipe(receipts.data()), 0);
    const pid_t child = start_child([&] {
      for (int n = committed; commit(n) && write(receipts[1], "+", 1) == 1;) ++n;
      return false;
    });
    close(receipts[1]);
    // Half are killed from their start, and half once they are under way.
    char receipt = 0;
    if (round % 2 == 1) committed += read(receipts[0], &receipt, 1);
    std::this_thread::sleep_for(commit_time * std::uniform_real_distribution(0.0, 2.0)(random));
    kill(child, SIGKILL);
    int status = 0;
    waitpid(child, &status, 0);
    ASSERT_TRUE(WIFSIGNALED(status)) << "a write failed in round " << round;
    while (read(receipts[0], &receipt, 1) == 1) ++committed;
    close(receipts[0]);

    killed_writing += fs::exists(path + "-journal");
    if (round % 4 != 3) continue;  // Then the next child meets what this one left.
    const std::vector<Winner> winners = Store(path).winners();
    std::set<std::int64_t> numbers;
    for (const Winner& winner : winners) numbers.insert(winner.config.at("n"));
    for (int n = 0; n < committed; ++n) ASSERT_TRUE(numbers.contains(n)) << n;
    ASSERT_THAT(verify_store(store), IsEmpty());
  }
  EXPECT_GT(killed_writing, 0);
  EXPECT_THAT(warnings.messages(), IsEmpty());
  RecordProperty("winners", committed);
  RecordProperty("kills_that_left_a_journal", killed_writing);
}

TEST_F(SlowProcesses, AHostForksWhileItsThreadsCompileAndDropPrograms) {
  // Not a Harness, whose own lock does not survive a fork.
  const auto use_a_program = [&] {
    const Program program(kTriple, open_device("cpu"), {.store = Store::open(path)});
    std::vector inputs = {HostTensor::zeros(DType::Int32, {64})};
    inputs[0].set(63, Scalar::from_integer(DType::Int32, 14));
    return run_staged(program, inputs, {})[0].get(63).integer() == 42;
  };
  ASSERT_TRUE(use_a_program());
  std::vector<std::jthread> threads;
  for (int i = 0; i < 8; ++i) {
    threads.emplace_back([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) ASSERT_TRUE(use_a_program());
    });
  }
  for (int i = 0; i < 50; ++i) ASSERT_TRUE(succeeded(start_child(use_a_program))) << i;
}

struct Holdings {
  std::size_t heap_bytes = mallinfo2().uordblks;
  std::ptrdiff_t files = std::distance(fs::directory_iterator("/proc/self/fd"), {});
  std::ptrdiff_t threads = std::distance(fs::directory_iterator("/proc/self/task"), {});
  std::ptrdiff_t mappings = [] {
    std::ifstream maps("/proc/self/maps");
    return std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
  }();
};

using SlowHost = DeviceTest;
INSTANTIATE_TEST_SUITE_P(, SlowHost, testing::ValuesIn(test_devices()),
                         [](const auto& entry) { return test_name(entry.param); });

TEST_P(SlowHost, CompilesAndDropsTenThousandProgramsWithNoLeak) {
  const TempFolder folder;
  const auto store = Store::open(folder / "kernels.db");
  const auto churn = [&](int programs) {
    for (int i = 0; i < programs; ++i) Program(kTriple, shared_device(device()), {.store = store});
    EXPECT_TRUE(matches_reference(kTriple, device(), {}, {.store = store}));
  };
  churn(4'200);  // The simulator remembers its last 4,096 frees.
  const Holdings before;
  churn(10'047);  // With its check, a multiple of the 64 that CUDA frees at a time.
  const Holdings after;
  EXPECT_LT(after.heap_bytes, before.heap_bytes + 160'000);  // Under the least block, for each.
  EXPECT_EQ(after.files, before.files);
  EXPECT_EQ(after.threads, before.threads);
  EXPECT_LT(after.mappings, before.mappings + 20);
}

}  // namespace
}  // namespace ks::test
