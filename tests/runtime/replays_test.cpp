// Long plans, which the runtime replays as CUDA graphs of its own.

#include <fmt/core.h>

#include <array>
#include <thread>

#include "../../sim/include/kernsmith_sim.h"
#include "runtime/program/tuning_key.h"
#include "sandbox.h"
#include "streams_fixture.h"

namespace ks::test {
namespace {

using testing::Each;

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

}  // namespace
}  // namespace ks::test
