// Commands on a device: what a launch can say, and which launches overlap.

#include "runtime/device/executor.h"

#include <atomic>
#include <random>
#include <thread>

#include "runtime/device/parallel_for.h"
#include "runtime/program/sized_kernel.h"
#include "runtime/program/staging.h"
#include "sandbox.h"
#include "support/devices.h"
#include "support/tensors.h"

namespace ks::test {
namespace {

using testing::HasSubstr;

// Each block leaves a number at the end of its dynamic shared memory, and reads it back.
constexpr std::string_view kSeparateParameters = R"(
extern "C" __global__ void kernsmith_kernel(int words, float* out, float scale, long long base) {
  __shared__ volatile int fixed[4096];
  extern __shared__ volatile int dynamic[];
  const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  if (threadIdx.x + threadIdx.y + threadIdx.z == 0) {
    dynamic[words - 1] = block;
    fixed[block] = blockDim.x * 100 + blockDim.y * 10 + blockDim.z;
    out[block] = dynamic[words - 1] * scale + fixed[block] + (base >> 32);
  }
})";

TEST(Launches, HaveThreeAxesSharedMemoryClustersAndTypedArguments) {
  using Kind = KernelArgument::Kind;
  Device& on = *shared_device("sim:sm_90");
  const auto module = on.load(on.compiler().compile(kSeparateParameters));
  const Expr words = Expr::dim(0, {1, INT64_MAX / 8});
  RenderedKernel kernel{.alignments = {4}};
  kernel.launches = {
      {.tasks = {2, 3, 2},
       .threads = {4, 2, 3},
       .shared_bytes = words * 4,
       .cluster = {2, 1, 2},
       .arguments = {KernelArgument(Kind::Int32, words), KernelArgument(Kind::Binding),
                     KernelArgument(Kind::Float32, -3), 5L << 32}}};
  const DeviceTensor out(on, DType::Float32, {12}, {});
  const std::vector<void*> bindings = {out.data()};
  const auto expect_and_clear = [&] {
    const std::vector<double> values = reals_of(out.read());
    for (int block = 0; block < 12; ++block) EXPECT_EQ(values[block], -3 * block + 423 + 5);
    on.fill(out.data(), 0, out.bytes());
  };

  // The second passes 48 KB only with the static 16 KB.
  const std::unique_ptr<Executor> executor = on.make_executor();
  for (const std::int64_t count : {8, 9000, 40000, 8}) {
    SizedKernel sized(kernel, *module, {count});
    std::vector<Command> commands(8);
    for (Command& command : commands) sized.record({bindings}, {&command, 1});
    executor->run(commands, nullptr, nullptr);
    expect_and_clear();
    sized.launch({bindings}, nullptr);
    expect_and_clear();
  }

  const auto launch = [&](std::int64_t count) {
    SizedKernel(kernel, *module, {count}).launch({bindings}, nullptr);
  };
  EXPECT_THAT(thrown<std::runtime_error>([&] { launch(60000); }),
              HasSubstr("needs 256384 bytes of shared memory"));
  EXPECT_THAT(thrown<std::invalid_argument>([&] { launch(1L << 31); }), HasSubstr("int32"));
  kernel.launches[0].cluster = {1, 2, 1};
  EXPECT_THAT(thrown<std::runtime_error>([&] { launch(8); }), HasSubstr("clusters of 1x2x1"));
}

// A loop that checks on each task that all it must wait for has finished.
struct Watched {
  static void visit(const void* context, std::int64_t begin, std::int64_t end) {
    const auto& loop = *static_cast<const Watched*>(context);
    for (const Watched& earlier : loop.needs) loop.was_early |= !earlier.is_done_once();
    if (begin % 7 == 3) std::this_thread::yield();
    for (std::int64_t task = begin; task < end; ++task) ++loop.visits.at(task);
  }
  bool is_done_once() const {
    return std::ranges::all_of(visits, [](int count) { return count == 1; });
  }

  std::span<const Watched> needs;
  // Not atomic, so that ThreadSanitizer checks the waits too.
  mutable std::vector<int> visits;
  mutable std::atomic<int> was_early = 0;
};

TEST(ParallelLoops, WaitWhereTheyMustAndCoverEveryTaskOnce) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 40; ++trial) {
    std::vector<Watched> watched(30);
    std::vector<ParallelLoop> loops;
    std::size_t needed = 0;
    for (Watched& loop : watched) {
      const Grid grid{random() % 12, random() % 4, 1 + static_cast<int>(random() % 3)};
      const bool waits = random() % 2 == 0;
      if (waits) needed = loops.size();
      loop.needs = {watched.data(), needed};
      loop.visits.resize(grid.tasks.x);
      loops.emplace_back(grid, Watched::visit, &loop, waits);
    }
    parallel_for(loops, 2 + trial % 3);
    for (const Watched& loop : watched)
      ASSERT_TRUE(loop.is_done_once() && !loop.was_early) << trial;
  }
}

TEST(ParallelLoops, ThatDoNotWaitRunBesideTheLast) {
  std::atomic<bool> has_begun = false;
  const auto wait_for_it = [](const void* flag, std::int64_t /*begin*/, std::int64_t /*end*/) {
    while (!*static_cast<const std::atomic<bool>*>(flag)) std::this_thread::yield();
  };
  const auto set_it = [](const void* flag, std::int64_t /*begin*/, std::int64_t /*end*/) {
    *static_cast<std::atomic<bool>*>(const_cast<void*>(flag)) = true;
  };
  parallel_for({{{{1}, wait_for_it, &has_begun}, {{2, 0}, set_it, &has_begun, false}}}, 2);
  EXPECT_TRUE(has_begun);
}

TEST(ParallelLoops, StopAfterAFault) {
  const auto fault = [](const void* word, std::int64_t /*begin*/, std::int64_t /*end*/) {
    std::atomic_ref(*static_cast<std::int32_t*>(const_cast<void*>(word))) = 1;
  };
  for (const int team : {1, 3}) {
    for (const int faulting_tasks : {1, 9}) {
      std::int32_t word = 0;
      const Watched before{.visits = std::vector<int>(9)};
      const Watched after{.visits = std::vector<int>(9)};
      parallel_for({{{{9, 0}, Watched::visit, &before},
                     {{faulting_tasks, 0}, fault, &word},
                     {{1}, Watched::visit, &after},
                     {{9, 0}, Watched::visit, &after}}},
                   team, &word);
      EXPECT_TRUE(before.is_done_once());
      EXPECT_THAT(after.visits, testing::Each(0));
    }
  }
}

}  // namespace
}  // namespace ks::test
