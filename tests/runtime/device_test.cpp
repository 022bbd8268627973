#include "runtime/device/device.h"

#include <atomic>
#include <cmath>
#include <thread>

#include "runtime/device/parallel_for.h"
#include "runtime/program/sized_kernel.h"
#include "runtime/program/staging.h"
#include "sandbox.h"
#include "support/devices.h"
#include "support/tensors.h"

namespace ks::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

// y = exp(x) over `count` elements, by way of scratch. A negative x is the step's second fault.
constexpr std::string_view kArguments = R"(
struct Args { const float* x; float* y; float* scratch; int* fault; long first_fault, count, pass; };
#define BODY \
  if (a.x[i] < 0) *a.fault = a.first_fault + 1; \
  if (a.pass == 0) a.scratch[i] = expf(a.x[i]); else a.y[i] = a.scratch[i];
)";
constexpr std::string_view kCpuKernel = R"(
extern "C" float expf(float);
extern "C" void kernsmith_kernel(const Args* args, long begin, long end) {
  const Args& a = *args;
  for (long i = begin; i < end; ++i) { BODY }
})";
constexpr std::string_view kCudaKernel = R"(
extern "C" __global__ void kernsmith_kernel(Args a) {
  const long i = blockIdx.x * 32 + threadIdx.x;
  if (i < a.count) { BODY }
})";

RenderedKernel exponential(const Device& device) {
  const bool cuda = device.target().is_cuda();
  const Expr n = Expr::dim(0, {0, 1000});
  RenderedKernel kernel{.source = std::string(kArguments).append(cuda ? kCudaKernel : kCpuKernel),
                        .scratch_bytes = n * 4,
                        .alignments = {4, 16}};
  for (const int pass : {0, 1}) {
    Launch launch{.tasks = cuda ? ceil_div(n, 32) : n,
                  .threads = cuda ? 32 : 0,
                  .tile = 8,
                  .arguments = memory_arguments(2)};
    launch.arguments.insert(launch.arguments.end(), {n, pass});
    kernel.launches.push_back(launch);
  }
  return kernel;
}

KERNSMITH_DEVICE_SUITE(Devices);

TEST_P(Devices, LaunchWithScratchScalarsAndAFaultWord) {
  Device& on = *shared_device(device());
  const RenderedKernel kernel = exponential(on);
  const auto module = on.load(on.compiler().compile(kernel.source));
  EXPECT_EQ(SizedKernel(kernel, *module, {0}).launch_count(), 0);
  SizedKernel sized(kernel, *module, {70});

  std::vector<double> values(70, 1);
  values[69] = -2;
  DeviceTensor x(on, DType::Float32, {70}, {});
  const DeviceTensor y(on, DType::Float32, {70}, {});
  x.write(reals(DType::Float32, values));
  const std::vector<void*> bindings = {x.data(), y.data()};
  EXPECT_TRUE(sized.is_aligned(bindings));
  EXPECT_FALSE(sized.is_aligned({{x.data(), static_cast<char*>(y.data()) + 4}}));

  const FaultWord fault = on.make_fault_word();
  void* const scratch = on.workspace().allocate(sized.scratch_bytes(), nullptr);
  const auto launch = [&] { sized.launch({bindings, scratch, fault.device, 5}, nullptr); };
  launch();
  on.synchronize(nullptr);
  EXPECT_EQ(*fault.host, 6);
  const std::vector<double> result = reals_of(y.read());
  for (int i = 0; i < 70; ++i) EXPECT_NEAR(result[i], std::exp(values[i]), 1e-6);

  EXPECT_THAT(on.time(launch, {.samples = 2, .batch = 3}),
              ElementsAre(testing::Gt(0), testing::Gt(0)));
  EXPECT_EQ(on.info().estimated, device().starts_with("sim"));
  on.workspace().release(scratch, nullptr);
}

TEST_P(Devices, StageStridedTensorsFromAnyThread) {
  std::thread([] {
    Device& on = *shared_device(device());
    DeviceTensor tensor(on, DType::UInt8, {2, 3}, {1, 4}, 1);
    tensor.write(shaped({2, 3}, integers(DType::UInt8, {1, 2, 3, 4, 5, 6})));
    std::vector<std::uint8_t> image(tensor.bytes());
    on.download(image.data(), tensor.data(), image.size());
    EXPECT_THAT(image, ElementsAre(1, 4, 0, 0, 2, 5, 0, 0, 3, 6));
    on.fill(tensor.data(), 9, 2);
    EXPECT_THAT(reals_of(tensor.read()), ElementsAre(9, 2, 3, 9, 5, 6));
  }).join();
}

TEST(Simulator, HasEachArchitecture) {
  EXPECT_EQ(open_device("sim")->info().name, "sim:sm_80");
  for (const int sm : {75, 80, 86, 89, 90, 100, 120}) {
    EXPECT_EQ(open_device("sim:sm_" + std::to_string(sm))->target().sm, sm);
  }
  EXPECT_NE(open_device("sim:sm_75")->info().model, open_device("sim:sm_90")->info().model);
}

TEST(Simulator, ExplainsItsErrorsThroughOurs) {
  const auto load = [] {
    open_device("sim")->load({.code = "\177ELF", .ptx = R"(
      .version 8.0
      .target sm_80
      .address_size 64
      .visible .entry kernsmith_kernel() { frobnicate; ret; })"});
  };
  EXPECT_THAT(thrown<std::runtime_error>(load),
              AllOf(HasSubstr("cuModuleLoadData"), HasSubstr("frobnicate")));
}

TEST(OpenDevice, RefusesUnknownNames) {
  for (const char* name : {"gpu", "cuda:", "cuda:-1", "cuda:1x", "sim:80", "cpu:0"}) {
    EXPECT_THAT(thrown<std::invalid_argument>([&] { open_device(name); }),
                AllOf(HasSubstr(name), HasSubstr("sim:sm_XX")));
  }
  EXPECT_THAT(thrown<std::invalid_argument>([] { open_device("sim:sm_52"); }), HasSubstr("sm_120"));
}

TEST(OpenDevice, DefaultsToTheCpuAndSaysWhatToInstallWithoutAGpu) {
  const std::string problem = thrown<std::runtime_error>([] { open_device("cuda"); });
  if (problem == "nothing was thrown") {
    EXPECT_EQ(open_device("")->info().name, "cuda:0");
  } else {
    EXPECT_THAT(problem, HasSubstr("Install NVIDIA's driver"));
    EXPECT_EQ(open_device("")->info().name, "cpu");
  }
}

bool covers_once(const Grid& grid, int team) {
  struct Context {
    std::int64_t tile;
    mutable std::vector<std::atomic<int>> visits;
  };
  const Context context{grid.tile, std::vector<std::atomic<int>>(grid.tasks.x)};
  const auto visit = [](const void* data, std::int64_t begin, std::int64_t end) {
    const auto& seen = *static_cast<const Context*>(data);
    for (std::int64_t i = begin; i < end; ++i) seen.visits.at(i) += begin % seen.tile == 0 ? 1 : 2;
  };
  parallel_for(grid, team, visit, &context);
  return std::ranges::all_of(context.visits, [](int count) { return count == 1; });
}

TEST(ParallelFor, CoversEveryTaskOnce) {
  for (const int tasks : {0, 1, 7, 64, 1001}) {
    for (const int tile : {1, 3, 64}) {
      for (const int threads : {0, 1, 2, 9}) {
        EXPECT_TRUE(covers_once({tasks, threads, tile}, 3))
            << tasks << " " << tile << " " << threads;
      }
    }
  }
}

TEST(ParallelFor, TakesTilesFromAThreadThatIsBehind) {
  // Task 0 waits for task 1, which is in the same share.
  std::atomic<bool> done = false;
  const auto work = [](const void* data, std::int64_t begin, std::int64_t /*end*/) {
    auto& flag = *static_cast<std::atomic<bool>*>(const_cast<void*>(data));
    if (begin == 0) flag.wait(false);
    if (begin == 1) flag = true;
    flag.notify_all();
  };
  parallel_for({.tasks = 4, .threads = 2, .tile = 1}, 2, work, &done);
  EXPECT_TRUE(done);
}

TEST(ParallelFor, WorksInAForkedChild) {
  ASSERT_TRUE(covers_once({100, 0, 1}, 2));
  EXPECT_TRUE(succeeded(start_child([] { return covers_once({100, 0, 1}, 2); })));
}

}  // namespace
}  // namespace ks::test
