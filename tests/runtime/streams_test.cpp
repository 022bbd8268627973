// Programs on a host's own CUDA streams and threads, and in its graph captures.

#include <atomic>
#include <chrono>
#include <thread>

#include "runtime/program/tuning_key.h"
#include "sandbox.h"
#include "streams_fixture.h"
#include "support/spied_device.h"

namespace ks::test {
namespace {

using testing::Each;
using testing::HasSubstr;

// It has a constant on the device, and can fault.
const std::string kLookUp = from_script(R"(
  x = input(dtype=float32, shape=[8, 4])
  table = constant(data=[3, 1, 4, 1, 5, 9, 2, 6], dtype=float32)
  column = select(x, dim=1, index=0)
  places = cast(column, dtype=int64)
  y = index_select(table, places, dim=0)
  output(y))");

INSTANTIATE_TEST_SUITE_P(, Streams, testing::ValuesIn(test_devices()),
                         [](const auto& entry) { return test_name(entry.param); });

TEST_P(Streams, ACallQueuesAllItsWorkOnTheCallersStreamAndDoesNotWait) {
  const Program program = compile(kTwoSteps);
  const Tensors tensors(on, 1);
  Stream stream = new_stream();
  constexpr unsigned kTwoAsFloat = 0x40000000;
  cu("cuMemsetD32Async", tensors.x.data(), kTwoAsFloat, size_t{Tensors::kRows} * 4, stream);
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
    cu("cuMemsetD32Async", tensors.y.data(), 0U, size_t{Tensors::kRows}, stream);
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
