// Programs on a host's own CUDA streams and threads, and in its graph captures.

#include <fmt/core.h>

#include <array>
#include <atomic>
#include <chrono>
#include <thread>

#include "../../sim/include/kernsmith_sim.h"
#include "runtime/program/staging.h"
#include "runtime/program/tuning_key.h"
#include "runtime/support/shared_library.h"
#include "sandbox.h"
#include "support/harness.h"
#include "support/spied_device.h"

namespace ks::test {
namespace {

using testing::Each;
using testing::HasSubstr;

constexpr unsigned kNonBlocking = 1;
constexpr int kGlobalMode = 0;
constexpr int kRows = 8;

// Two kernels with workspace between them. On a constant x, each result is (1 - kRows) * x.
const std::string kTwoSteps = from_script(R"(
  x = input(dtype=float32, shape=[8, 4])
  columns = sum(x, dim=0)
  shifted = sub(x, columns)
  rows = amax(shifted, dim=1)
  output(rows))");

// It has a constant on the device, and can fault.
const std::string kLookUp = from_script(R"(
  x = input(dtype=float32, shape=[8, 4])
  table = constant(data=[3, 1, 4, 1, 5, 9, 2, 6], dtype=float32)
  column = select(x, dim=1, index=0)
  places = cast(column, dtype=int64)
  y = index_select(table, places, dim=0)
  output(y))");

struct Tensors {
  Tensors(Device& device, double value)
      : x(device, DType::Float32, {kRows, 4}, {}), y(device, DType::Float32, {kRows}, {}) {
    set(value);
    device.fill(y.data(), 0, y.bytes());
  }

  void set(double value) {
    x.write(shaped({kRows, 4}, reals(DType::Float32, std::vector(kRows * 4UL, value))));
  }
  void pass_to(const Program& program, Stream stream) const {
    program.run({.inputs = {{x.view()}}, .outputs = {{y.view()}}, .stream = stream});
  }
  std::vector<double> result() const { return reals_of(y.read()); }

  DeviceTensor x;
  DeviceTensor y;
};

// The test is the host: it makes the device's primary context current on its own thread only.
class Streams : public DeviceTest {
 protected:
  void SetUp() override {
    if (!on.target().is_cuda()) GTEST_SKIP() << "the cpu has no streams";
    driver_ = SharedLibrary::open(on.info().estimated ? simulator_path() : "libcuda.so.1");
    const Memory probe = on.allocate(1);
    constexpr int kOrdinalOfPointer = 9;
    int ordinal = 0;
    cu("cuPointerGetAttribute", &ordinal, kOrdinalOfPointer, probe.get());
    cu("cuDevicePrimaryCtxRetain", &context, ordinal);
    cu("cuCtxPushCurrent_v2", context);
  }
  void TearDown() override {
    if (context) cu("cuCtxPopCurrent_v2", &context);
  }

  template <typename... Arguments>
  void cu(const char* name, Arguments... arguments) const {
    EXPECT_EQ(driver_->find<int(Arguments...)>(name)(arguments...), 0) << name;
  }

  Stream new_stream() const {
    Stream stream = nullptr;
    cu("cuStreamCreate", &stream, kNonBlocking);
    return stream;
  }

  // Returns an executable graph of what `work` queues on the stream. The mode is PyTorch's.
  void* capture(Stream stream, const std::function<void()>& work) const {
    void* graph = nullptr;
    void* executable = nullptr;
    cu("cuStreamBeginCapture_v2", stream, kGlobalMode);
    EXPECT_NO_THROW(work());
    cu("cuStreamEndCapture", stream, &graph);
    cu("cuGraphInstantiateWithFlags", &executable, graph, 0ULL);
    return executable;
  }

  void replay(void* graph, Stream stream) const {
    cu("cuGraphLaunch", graph, stream);
    cu("cuStreamSynchronize", stream);
  }

  Program compile(const std::string& descriptor) const {
    return {descriptor, shared_device(device()), {.store = private_store(), .frozen = true}};
  }

  // Leaves so many destroyed programs that the device frees them.
  void force_freeing() const {
    for (int k = 0; k < 100; ++k) on.retire(nullptr);
    on.free_retired();
  }

  Device& on = *shared_device(device());
  void* context = nullptr;

 private:
  std::optional<SharedLibrary> driver_;
};

INSTANTIATE_TEST_SUITE_P(, Streams, testing::ValuesIn(test_devices()),
                         [](const auto& entry) { return test_name(entry.param); });

TEST_P(Streams, ACallQueuesAllItsWorkOnTheCallersStreamAndDoesNotWait) {
  const Program program = compile(kTwoSteps);
  const Tensors tensors(on, 1);
  Stream stream = new_stream();
  constexpr unsigned kTwoAsFloat = 0x40000000;
  cu("cuMemsetD32Async", tensors.x.data(), kTwoAsFloat, size_t{kRows} * 4, stream);
  tensors.pass_to(program, stream);
  if (on.info().estimated) {
    EXPECT_THAT(tensors.result(), Each(0));
  }
  program.synchronize(stream);
  EXPECT_THAT(tensors.result(), Each(-14));
}

TEST_P(Streams, ThreadsWithNoContextShareAProgramOnStreamsOfTheirOwn) {
  const Program program = compile(kTwoSteps);
  std::vector<std::jthread> threads;
  for (int k = 1; k <= 4; ++k) {
    threads.emplace_back([&, k, stream = new_stream()] {
      const Tensors tensors(on, k);
      for (int call = 0; call < 20; ++call) tensors.pass_to(program, stream);
      program.synchronize(stream);
      EXPECT_THAT(tensors.result(), Each(-7 * k));
      void* current = context;
      cu("cuCtxGetCurrent", &current);
      EXPECT_EQ(current, nullptr);
    });
  }
}

TEST_P(Streams, QueuedWorkOutlivesItsProgram) {
  const Tensors tensors(on, 5);
  Stream stream = new_stream();
  tensors.pass_to(compile(kLookUp), stream);
  force_freeing();
  cu("cuStreamSynchronize", stream);
  EXPECT_THAT(tensors.result(), Each(9));
}

TEST_P(Streams, AGraphReplaysOnNewValuesAfterItsProgramIsGone) {
  Tensors tensors(on, 1);
  Stream stream = new_stream();
  void* graph = nullptr;
  {
    const Program program = compile(kTwoSteps);
    graph = capture(stream, [&] { tensors.pass_to(program, stream); });
  }
  force_freeing();
  EXPECT_THAT(tensors.result(), Each(0));
  for (const double value : {2, 3}) {
    tensors.set(value);
    replay(graph, stream);
    EXPECT_THAT(tensors.result(), Each(-7 * value));
  }
}

TEST_P(Streams, AFaultInAReplayIsRaisedByTheNextSynchronize) {
  const Program program = compile(kLookUp);
  Tensors tensors(on, 2);
  Stream stream = new_stream();
  void* const graph = capture(stream, [&] { tensors.pass_to(program, stream); });
  tensors.set(8);
  replay(graph, stream);
  EXPECT_THAT(thrown<std::invalid_argument>([&] { program.synchronize(stream); }),
              HasSubstr("queued earlier"));
}

TEST_P(Streams, AFaultInAReplayGoesToTheCallersWord) {
  const Program program = compile(kLookUp);
  Tensors tensors(on, 2);
  const FaultWord word = on.make_fault_word();
  Stream stream = new_stream();
  void* const graph = capture(stream, [&] {
    program.run({.inputs = {{tensors.x.view()}},
                 .outputs = {{tensors.y.view()}},
                 .stream = stream,
                 .fault_word = word.device});
  });
  replay(graph, stream);
  EXPECT_EQ(*word.host, 0);
  tensors.set(8);
  replay(graph, stream);
  EXPECT_EQ(*word.host, 1);
  EXPECT_NO_THROW(program.synchronize(stream));
}

TEST_P(Streams, AnotherThreadCompilesCallsAndDestroysDuringACapture) {
  force_freeing();
  const Program program = compile(kTwoSteps);
  const Tensors captured(on, 1);
  const Tensors centred(on, 2);
  const Tensors found(on, 7);
  Stream stream = new_stream();
  Stream other = new_stream();
  void* const graph = capture(stream, [&] {
    captured.pass_to(program, stream);
    std::jthread([&] {
      EXPECT_NO_THROW({
        centred.pass_to(program, other);
        found.pass_to(compile(kLookUp), other);
        compile(kLookUp).synchronize(other);
      });
    }).join();
  });
  replay(graph, stream);
  EXPECT_THAT(captured.result(), Each(-7));
  EXPECT_THAT(centred.result(), Each(-14));
  EXPECT_THAT(found.result(), Each(6));
}

TEST_P(Streams, DestroyedProgramsDoNotPileUp) {
  auto resource = std::make_shared<int>();
  const std::weak_ptr<int> watch = resource;
  on.retire(std::move(resource));
  for (int k = 0; k < 100 && !watch.expired(); ++k) compile(kTwoSteps);
  EXPECT_TRUE(watch.expired());
}

TEST_P(Streams, TimingEndsEvenIfTheWorkWaitsForTheDevice) {
  const Program program = compile(kTwoSteps);
  const Tensors tensors(on, 1);
  const auto queue = [&] { tensors.pass_to(program, nullptr); };
  const auto wait = [&] {
    queue();
    program.synchronize();
  };
  const std::vector<double> waiting = on.time(wait, {.samples = 2});
  ASSERT_EQ(waiting.size(), 2);
  if (!on.info().estimated) return;
  // The blocker's own time is in no sample.
  EXPECT_NEAR(waiting[1], on.time(queue, {}).front(), 1e-7);
}

// Stores a winner whose code is new, and waits until the background thread has compiled it.
void bring_a_winner(const Program& program, Store& store) {
  const Step& step = program.pipeline().steps.at(0);
  Config config = default_config({*step.kernel, program.device().target(), {}});
  config["width"] = config["width"] == 1 ? 2 : 1;
  const auto binaries = [&] { return program.counters().compiles + program.counters().cache_hits; };
  const int before = binaries();
  store.put_winner({tuning_key(step, {}, program.device().info()), config});
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(5);
  while (binaries() == before) {
    ASSERT_LT(std::chrono::steady_clock::now(), deadline);
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

TEST_P(Streams, AHotSwapLoadsOnlyInACallThatHasNothingQueued) {
  const Tensors tensors(on, 1);
  Stream stream = new_stream();
  std::atomic<int> loads = 0;
  const auto spied = std::make_shared<SpiedDevice>(
      shared_device(device()),
      [&, caller = std::this_thread::get_id()](Device& real, const Binary& binary) {
        EXPECT_EQ(std::this_thread::get_id(), caller);
        EXPECT_TRUE(!real.is_capturing(stream) && real.is_idle(stream));
        ++loads;
        return real.load(binary);
      });
  const TempFolder folder;
  const std::shared_ptr<Store> store = Store::open(folder / "kernels.db");
  const Program first(kLookUp, spied, {.store = store});
  const Program second(kTwoSteps, spied, {.store = store});
  loads = 0;
  bring_a_winner(second, *store);

  capture(stream, [&] { tensors.pass_to(second, stream); });
  // Only the simulator's work is sure to be queued still.
  for (int call = 0; call < 20 && on.info().estimated; ++call) {
    cu("cuMemsetD32Async", tensors.y.data(), 0U, size_t{kRows}, stream);
    tensors.pass_to(second, stream);
  }
  EXPECT_EQ(loads, 0);

  // As in a model, the second always has the first's work ahead of it.
  for (int step = 0; step < 1000 && second.counters().tuned == 0; ++step) {
    cu("cuStreamSynchronize", stream);
    tensors.pass_to(first, stream);
    tensors.pass_to(second, stream);
  }
  EXPECT_EQ(second.counters().tuned, 1);
  second.synchronize(stream);
  EXPECT_THAT(tensors.result(), Each(-7));
}

TEST_P(Streams, AWinnerThatCannotBeLoadedFailsNoCall) {
  bool is_full = false;
  const auto spied =
      std::make_shared<SpiedDevice>(shared_device(device()), [&](Device& real, const Binary& code) {
        return is_full ? throw DeviceUnavailable("no room") : real.load(code);
      });
  const TempFolder folder;
  const std::shared_ptr<Store> store = Store::open(folder / "kernels.db");
  const Program program(kTwoSteps, spied, {.store = store});
  Warnings warnings;
  is_full = true;
  bring_a_winner(program, *store);
  const Tensors tensors(on, 1);
  for (int call = 0; call < 1000 && warnings.messages().empty(); ++call) {
    tensors.pass_to(program, nullptr);
    EXPECT_THAT(tensors.result(), Each(-7));
  }
  EXPECT_THAT(warnings.messages(), testing::ElementsAre(HasSubstr("no room")));
}

// Steps that lead from x through so many scans to y, and one that negates `tail`.
std::string scans_and_two_steps(int scans = 8) {
  std::string script = R"(
    n = dim(min=1, opt=7, max=8)
    x0 = input(dtype=float32, shape=[8, 4])
    tail = input(dtype=float32, shape=[n])
  )";
  for (int i = 0; i < scans; ++i)
    script += fmt::format("x{} = cumsum(x{}, dim={})\n", i + 1, i, 1 - i % 2);
  script += fmt::format("y = amin(x{}, dim=1)\n", scans);
  return from_script(script + "z = neg(tail)\n output(y)\n output(z)");
}

// Its block never moves, as a real pool's seldom does. The simulator's pools reuse no address.
struct OneBlock final : Allocator {
  explicit OneBlock(Device& device) : block(device.allocate(1 << 16)) {}
  void* allocate(std::size_t /*bytes*/, Stream /*stream*/) override { return block.get(); }
  void release(void* /*block*/, Stream /*stream*/) noexcept override {}
  Memory block;
};

class Replays : public Streams {
 protected:
  struct Arguments : Tensors {
    Arguments(Device& device, double value)
        : Tensors(device, value), z(device, DType::Float32, {8}, {}) {
      device.fill(z.data(), 0, z.bytes());
    }
    DeviceTensor z;
  };

  static void call(const Program& program, const Arguments& arguments, Stream stream,
                   Allocator* allocator = nullptr, std::int64_t n = 8) {
    const std::array shape = {n};
    const auto first_n = [&](const DeviceTensor& tensor) {
      return TensorView{tensor.data(), DType::Float32, shape};
    };
    program.run({.inputs = {{arguments.x.view(), first_n(arguments.x)}},
                 .outputs = {{arguments.y.view(), first_n(arguments.z)}},
                 .stream = stream,
                 .allocator = allocator});
  }

  // Four running sums down a column of ones give binomial coefficients.
  static void expect_results(const Arguments& arguments, double value, int n = 8) {
    std::vector<double> y = {1, 5, 15, 35, 70, 126, 210, 330};
    for (double& each : y) each *= value;
    EXPECT_EQ(arguments.result(), y);
    std::vector<double> z(8);
    std::fill_n(z.begin(), n, -value);
    EXPECT_EQ(reals_of(arguments.z.read()), z);
  }

  // Kernels launched, graphs made, graphs launched and nodes updated. Only the simulator counts.
  void expect_submissions(const std::array<std::uint64_t, 4>& expected,
                          const std::function<void()>& work) const {
    if (!on.info().estimated) return work();
    KernsmithSimSubmissions before{};
    KernsmithSimSubmissions after{};
    cu("kernsmithSimCountSubmissions", &before);
    work();
    cu("kernsmithSimCountSubmissions", &after);
    EXPECT_EQ((std::array{after.kernels_launched - before.kernels_launched,
                          after.graphs_instantiated - before.graphs_instantiated,
                          after.graphs_launched - before.graphs_launched,
                          after.nodes_updated - before.nodes_updated}),
              expected);
  }
};

INSTANTIATE_TEST_SUITE_P(, Replays, testing::ValuesIn(test_devices()),
                         [](const auto& entry) { return test_name(entry.param); });

TEST_P(Replays, UpdateOnlyTheNodesThatChangeAndLeaveQueuedCallsAlone) {
  const Program program = compile(scans_and_two_steps());
  OneBlock workspace(on);
  const Arguments first(on, 1);
  const Arguments second(on, 2);
  const Arguments third(on, 3);
  Stream stream = new_stream();
  expect_submissions({10, 0, 0, 0}, [&] { call(program, first, stream, &workspace); });
  expect_submissions({0, 1, 1, 0}, [&] { call(program, second, stream, &workspace); });
  expect_submissions({0, 0, 1, 3}, [&] { call(program, third, stream, &workspace); });
  program.synchronize(stream);
  expect_results(first, 1);
  expect_results(second, 2);
  expect_submissions({0, 0, 1, 0}, [&] { call(program, third, stream, &workspace); });
  call(program, third, stream);  // The workspace moves.
  program.synchronize(stream);
  expect_results(third, 3);
}

TEST_P(Replays, OfALongPlanTakeANewLengthByUpdatingItsSteps) {
  const Program program = compile(scans_and_two_steps(130));
  OneBlock workspace(on);
  const Arguments arguments(on, 1);
  for (const int n : {1, 2}) call(program, arguments, nullptr, &workspace, n);
  expect_submissions({0, 0, 1, 1}, [&] { call(program, arguments, nullptr, &workspace, 3); });
  EXPECT_THAT(reals_of(arguments.z.read()), testing::ElementsAre(-1, -1, -1, 0, 0, 0, 0, 0));
}

TEST_P(Replays, AreNotForShortPlansOrACallersCapture) {
  const Program program = compile(scans_and_two_steps());
  const Program short_one = compile(kTwoSteps);
  const Arguments arguments(on, 1);
  const Arguments captured(on, 2);
  Stream stream = new_stream();
  for (int k = 0; k < 3; ++k) {
    expect_submissions({2, 0, 0, 0}, [&] { arguments.pass_to(short_one, stream); });
    call(program, arguments, stream);
  }
  void* const graph = capture(
      stream, [&] { expect_submissions({10, 0, 0, 0}, [&] { call(program, captured, stream); }); });
  call(program, arguments, stream);
  replay(graph, stream);
  expect_results(arguments, 1);
  expect_results(captured, 2);
}

TEST_P(Replays, OnTwoStreamsDoNotWaitForEachOther) {
  const Program program = compile(scans_and_two_steps());
  const Arguments left(on, 1);
  const Arguments right(on, 2);
  Stream first = new_stream();
  Stream second = new_stream();
  for (int k = 0; k < 3; ++k) {
    call(program, left, first);
    call(program, right, second);
  }
  program.synchronize(second);
  expect_results(right, 2);
  if (on.info().estimated) {
    EXPECT_THAT(left.result(), Each(0));
  }
  program.synchronize(first);
  expect_results(left, 1);
}

TEST_P(Replays, AreMadeAndDestroyedDuringAnotherThreadsCapture) {
  std::optional<Program> program = compile(scans_and_two_steps());
  const Arguments arguments(on, 2);
  Stream other = new_stream();
  capture(new_stream(), [&] {
    std::jthread([&] {
      for (int k = 0; k < 3; ++k) EXPECT_NO_THROW(call(*program, arguments, other));
      program.reset();
    }).join();
  });
  cu("cuStreamSynchronize", other);
  expect_results(arguments, 2);
}

TEST_P(Replays, TakeUpAWinner) {
  const TempFolder folder;
  const std::shared_ptr<Store> store = Store::open(folder / "kernels.db");
  const Program program(scans_and_two_steps(), shared_device(device()), {.store = store});
  Arguments arguments(on, 1);
  for (int k = 0; k < 3; ++k) call(program, arguments, nullptr);
  const Step& step = program.pipeline().steps.back();
  Config config = default_config({*step.kernel, on.target(), {8}});
  config["block"] = config["block"] == 64 ? 128 : 64;
  store->put_winner({tuning_key(step, {8}, on.info()), config, {8}});
  program.refresh();
  call(program, arguments, nullptr);
  arguments.set(3);
  expect_submissions({0, 1, 1, 0}, [&] { call(program, arguments, nullptr); });
  EXPECT_EQ(program.counters().tuned, 1);
  expect_results(arguments, 3);
}

TEST_P(Streams, TheWorkspacePoolGivesMemoryBack) {
  if (!on.info().estimated) GTEST_SKIP() << "others may be using a real card's memory";
  // The smallest card, so that a small block is more than the pool keeps.
  Device& card = *shared_device("sim:sm_75");
  void* its_context = nullptr;
  cu("cuDevicePrimaryCtxRetain", &its_context, 1);
  cu("cuCtxSetCurrent", its_context);
  size_t total = 0;
  const auto free_bytes = [&] {
    size_t bytes = 0;
    cu("cuMemGetInfo_v2", &bytes, &total);
    return bytes;
  };
  size_t at_first = 0;
  {
    const Program program(kTwoSteps, shared_device("sim:sm_75"), {.store = private_store()});
    at_first = free_bytes();
    card.workspace().release(card.workspace().allocate(total / 50, nullptr), nullptr);
    card.synchronize(nullptr);
    EXPECT_EQ(at_first - free_bytes(), total / 64);
  }
  EXPECT_EQ(free_bytes(), at_first);
}

}  // namespace
}  // namespace ks::test
