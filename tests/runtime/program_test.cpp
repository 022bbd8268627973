// What a call checks, and how it runs.

#include "runtime/program/program.h"

#include <array>
#include <cstdlib>
#include <new>
#include <thread>

#include "runtime/program/staging.h"
#include "runtime/support/shared_library.h"
#include "sandbox.h"
#include "support/harness.h"

namespace {
thread_local std::int64_t allocations = 0;
}  // namespace

void* operator new(std::size_t bytes) {
  ++allocations;
  if (void* block = std::malloc(bytes + 1)) return block;
  throw std::bad_alloc();
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, std::size_t /*bytes*/) noexcept { std::free(block); }

namespace ks::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using Sizes = std::vector<std::int64_t>;

constexpr DType kFloat = DType::Float32;

const std::string kAdd = from_script(R"(
  n = dim(min=0, opt=64, max=100)
  a = input(dtype=float32, shape=[n, 4])
  b = input(dtype=float32, shape=[n, 4])
  sum = add(a, b)
  output(sum))");

// Two kernels, with a value between them in the workspace.
const std::string kCentre = from_script(R"(
  n = dim(min=1, opt=8, max=64)
  x = input(dtype=float32, shape=[n, 4])
  columns = sum(x, dim=0)
  shifted = sub(x, columns)
  rows = amax(shifted, dim=1)
  output(rows))");

Program compile(const std::string& descriptor, const std::string& device) {
  return {descriptor, shared_device(device), {.store = private_store(), .frozen = true}};
}

DeviceTensor filled(const Program& program, const Sizes& shape, double value, int offset = 0) {
  DeviceTensor tensor(program.device(), kFloat, shape, {}, offset);
  tensor.write(shaped(shape, reals(kFloat, std::vector(tensor.bytes() / 4, value))));
  return tensor;
}

void run(const Program& program, const std::vector<TensorView>& inputs,
         const std::vector<TensorView>& outputs, Stream stream = nullptr) {
  program.run({.inputs = inputs, .outputs = outputs, .stream = stream});
}

KERNSMITH_DEVICE_SUITE(Calls);

TEST_P(Calls, AreRefusedBeforeAnythingIsWritten) {
  const Program program = compile(kAdd, device());
  const DeviceTensor x = filled(program, {3, 4}, 1);
  const DeviceTensor y = filled(program, {3, 4}, 7);
  const TensorView in = x.view();
  const TensorView out = y.view();
  run(program, {in, in}, {filled(program, {3, 4}, 0).view()});  // So that these shapes are known.

  const auto refuses = [&](const TensorView& b, const TensorView& sum, const char* message) {
    EXPECT_THAT(thrown<std::invalid_argument>([&] { run(program, {in, b}, {sum}); }),
                HasSubstr(message));
  };
  const auto moved = [](TensorView view, int bytes) {
    view.data = static_cast<char*>(view.data) + bytes;
    return view;
  };
  refuses({in.data, DType::Int32, in.shape}, out, "input 'b' is int32, but must be float32");
  refuses({in.data, kFloat, Sizes{12}}, out, "input 'b' has 1 axes, but must have 2");
  refuses({in.data, kFloat, Sizes{3, 5}}, out, "axis 1 of input 'b' is 5, but must be 4");
  refuses({in.data, kFloat, Sizes{2, 4}}, out, "and is 3 by axis 0 of input 'a'");
  refuses({in.data, kFloat, Sizes{-3, 4}}, out, "negative");
  refuses({in.data, kFloat, in.shape, Sizes{1, 3}}, out, "the stride of axis 0 of input 'b' is 1");
  refuses({in.data, kFloat, in.shape, Sizes{1}}, out, "input 'b' has 2 axes, but 1 strides");
  refuses(in, {out.data, kFloat, Sizes{4, 4}}, "axis 0 of output 'sum' is 4");
  refuses({nullptr, kFloat, in.shape, in.strides}, out, "input 'b' is null");
  refuses(moved(in, 2), out, "input 'b' is not aligned");
  refuses(out, out, "output 'sum' is written, and must not overlap input 'b'");
  refuses(moved(out, -44), out, "output 'sum' is written, and must not overlap input 'b'");
  EXPECT_THAT(thrown<std::invalid_argument>([&] { run(program, {in}, {out}); }),
              HasSubstr("2 input(s) (a, b), but was given 1"));
  const Sizes large = {101, 4};
  EXPECT_THAT(thrown<std::invalid_argument>([&] {
                program.infer_dims({{{nullptr, kFloat, large}, {nullptr, kFloat, large}}});
              }),
              AllOf(HasSubstr("is 101"), HasSubstr("dim 'n' has bounds [0, 100]")));

  EXPECT_THAT(reals_of(y.read()), Each(7));
  EXPECT_EQ(program.counters().launches, 1);
}

TEST_P(Calls, IgnoreStridesThatAreNeverUsed) {
  const Program program = compile(kAdd, device());
  const DeviceTensor x = filled(program, {1, 4}, 1.5);
  const DeviceTensor y = filled(program, {1, 4}, 0);
  run(program, {x.view(), {x.data(), kFloat, Sizes{1, 4}, Sizes{999, 1}}}, {y.view()});
  EXPECT_THAT(reals_of(y.read()), Each(3));

  const Sizes empty = {0, 4};
  const Sizes strides = {5, 5};
  const TensorView nothing{nullptr, kFloat, empty, strides};
  run(program, {nothing, nothing}, {nothing});
  EXPECT_EQ(program.counters().launches, 1);
}

TEST_P(Calls, CompileForMisalignmentOnceAndForNoSize) {
  const Harness harness(kAdd, device(), {.frozen = true});
  const auto binaries = [&] {
    const ProgramCounters counters = harness.program().counters();
    return counters.compiles + counters.cache_hits;
  };
  const int at_first = binaries();
  for (const int n : {64, 0, 1, 37, 100}) EXPECT_TRUE(harness.check({.dims = {{"n", n}}}));
  EXPECT_EQ(binaries(), at_first);
  for (const int offset : {1, 0, 3}) EXPECT_TRUE(harness.check({.offset = offset}));
  EXPECT_LE(binaries(), 2);
}

TEST_P(Calls, TakeDimsFromShapeTensorsStridesAndValues) {
  const Program program = compile(from_script(R"(
    count = dim(min=1, opt=2, max=3)
    step = dim(min=1, opt=1, max=9)
    extra = dim(min=0, opt=0, max=9)
    x = input(dtype=float32, shape=[3], strides=[step])
    size = input(dtype=int64, shape=[1], values=['2*count + 1'])
    head = slice(x, dim=0, start=0, end=count)
    y = constant_pad_nd(head, pad=[0, extra], value=9)
    output(y))"),
                                  device());
  DeviceTensor x(program.device(), kFloat, {3}, {5});
  x.write(reals(kFloat, {1, 2, 3}));
  std::int64_t size = 3;
  const Sizes one = {1};
  const std::vector<TensorView> inputs = {x.view(), {&size, DType::Int64, one}};
  EXPECT_THAT(thrown<std::invalid_argument>([&] { program.infer_dims(inputs); }),
              HasSubstr("do not settle dim 'extra'"));
  EXPECT_THAT(program.infer_dims(inputs, {{{"extra", 2}}}), ElementsAre(1, 5, 2));

  // Between these calls, only the shape tensor's value changes.
  const DeviceTensor y = filled(program, {3}, 0);
  run(program, inputs, {y.view()});
  EXPECT_THAT(reals_of(y.read()), ElementsAre(1, 9, 9));
  size = 5;
  run(program, inputs, {y.view()});
  EXPECT_THAT(reals_of(y.read()), ElementsAre(1, 2, 9));
  size = 9;
  EXPECT_THAT(thrown<std::invalid_argument>([&] { run(program, inputs, {y.view()}); }),
              AllOf(HasSubstr("element 0 of input 'size' is 9"), HasSubstr("[1, 3]")));
}

TEST_P(Calls, CheckRequirements) {
  const Harness harness(from_script(R"(
    n = dim(min=1, opt=8, max=64)
    x = input(dtype=int32, shape=[n])
    pairs = reshape(x, shape=['n // 2', 2])
    y = neg(pairs)
    output(y))"),
                        device(), {.frozen = true});
  EXPECT_TRUE(harness.check({.dims = {{"n", 6}}}));
  EXPECT_THAT(thrown<std::invalid_argument>([&] { harness.run({.dims = {{"n", 7}}}); }),
              AllOf(HasSubstr("reshape"), HasSubstr("n = 7")));
}

TEST_P(Calls, UpdateAViewThatInterleavesWithAnother) {
  const Program program = compile(from_script(R"(
    left = input(dtype=float32, shape=[2, 2], strides=[4, 1])
    right = input(dtype=float32, shape=[2, 2], strides=[4, 1])
    add_(left, right)
    y = neg(right)
    output(y))"),
                                  device());
  DeviceTensor whole(program.device(), kFloat, {8}, {});
  whole.write(reals(kFloat, {1, 2, 10, 20, 3, 4, 30, 40}));
  const DeviceTensor y = filled(program, {2, 2}, 0);
  const Sizes shape = {2, 2};
  const Sizes strides = {4, 1};
  const auto from = [&](int column) {
    return TensorView{static_cast<float*>(whole.data()) + column, kFloat, shape, strides};
  };
  EXPECT_THAT(thrown<std::invalid_argument>([&] { run(program, {from(0), from(1)}, {y.view()}); }),
              HasSubstr("input 'left' is written, and must not overlap input 'right'"));
  run(program, {from(0), from(2)}, {y.view()});
  EXPECT_THAT(reals_of(whole.read()), ElementsAre(11, 22, 10, 20, 33, 44, 30, 40));
}

TEST_P(Calls, RaiseAFaultOnceAndThenGoOn) {
  const Program program = compile(from_script(R"(
    at = input(dtype=int64, shape=[2])
    table = constant(data=[5, 3, 8, 1, 9], dtype=float32)
    y = index_select(table, at, dim=0)
    output(y))"),
                                  device());
  std::vector<HostTensor> inputs = {integers(DType::Int64, {1, 5})};
  EXPECT_THAT(thrown<std::invalid_argument>([&] { run_staged(program, inputs, {}); }),
              HasSubstr("index_select"));
  inputs = {integers(DType::Int64, {4, 2})};
  EXPECT_THAT(reals_of(run_staged(program, inputs, {}).at(0)), ElementsAre(9, 8));

  // At once on the CPU. On CUDA, by the next call.
  DeviceTensor at(program.device(), DType::Int64, {2}, {});
  at.write(integers(DType::Int64, {0, 99}));
  const DeviceTensor y = filled(program, {2}, 0);
  if (program.device().target().is_cuda()) run(program, {at.view()}, {y.view()});
  program.device().synchronize(nullptr);
  EXPECT_THROW(run(program, {at.view()}, {y.view()}), std::invalid_argument);
  EXPECT_NO_THROW(program.synchronize());
}

TEST_P(Calls, FromManyThreadsKeepTheirOwnShapesAndWorkspace) {
  const Program program = compile(kCentre, device());
  ASSERT_GT(program.counters().kernels, 1);
  std::vector<std::jthread> threads;
  for (int id = 1; id <= 4; ++id) {
    threads.emplace_back([&, id] {
      for (int call = 0; call < 20; ++call) {
        const int n = id + call % 3;
        const DeviceTensor x = filled(program, {n, 4}, id, call % 2);
        const DeviceTensor y = filled(program, {n}, 0);
        run(program, {x.view()}, {y.view()});
        EXPECT_THAT(reals_of(y.read()), Each(id - id * n));
      }
    });
  }
}

TEST(WarmCalls, AllocateNothing) {
  const Program program(kCentre, shared_device("cpu"), {.store = private_store()});
  const std::array tensors = {filled(program, {8, 4}, 1), filled(program, {8}, 0),
                              filled(program, {3, 4}, 1), filled(program, {3}, 0)};
  const auto call_both = [&] {
    for (const int first : {0, 2}) {
      const TensorView in = tensors[first].view();
      const TensorView out = tensors[first + 1].view();
      program.run({.inputs = {&in, 1}, .outputs = {&out, 1}});
    }
  };
  const std::int64_t when_cold = allocations;
  call_both();
  const std::int64_t when_warm = allocations;
  call_both();
  EXPECT_GT(when_warm, when_cold);
  EXPECT_EQ(allocations - when_warm, 0);
}

TEST(GraphCapture, LoadsNothingAndOutlivesTheProgram) {
  const SharedLibrary driver = SharedLibrary::open(simulator_path());
  const auto cu = [&](const char* name, auto... arguments) {
    EXPECT_EQ(driver.find<int(decltype(arguments)...)>(name)(arguments...), 0) << name;
  };
  std::optional<Program> program = compile(kCentre, "sim");
  const DeviceTensor x = filled(*program, {8, 4}, 2);
  const DeviceTensor wide = filled(*program, {65536}, 2);
  const DeviceTensor misaligned = filled(*program, {65536}, 2, 1);
  const DeviceTensor y = filled(*program, {8}, 0);
  void* context = nullptr;
  void* stream = nullptr;
  void* graph = nullptr;
  void* executable = nullptr;
  cu("cuDevicePrimaryCtxRetain", &context, 0);
  cu("cuCtxPushCurrent_v2", context);
  cu("cuStreamCreate", &stream, 1);

  // Its sizes are fixed, so it has no general variant yet.
  std::optional<Program> other = compile(from_script(R"(
    x = input(dtype=float32, shape=[65536])
    y = neg(x)
    output(y))"),
                                         "sim");
  cu("cuStreamBeginCapture_v2", stream, 0);
  run(*program, {x.view()}, {y.view()}, stream);
  EXPECT_THAT(
      thrown<std::runtime_error>([&] { run(*other, {misaligned.view()}, {wide.view()}, stream); }),
      HasSubstr("before the capture"));
  other.reset();
  cu("cuStreamEndCapture", stream, &graph);

  program.reset();
  shared_device("sim")->free_retired();
  EXPECT_THAT(reals_of(y.read()), Each(0));
  cu("cuGraphInstantiateWithFlags", &executable, graph, 0ULL);
  cu("cuGraphLaunch", executable, stream);
  cu("cuStreamSynchronize", stream);
  EXPECT_THAT(reals_of(y.read()), Each(2 - 16));
  cu("cuCtxPopCurrent_v2", &context);
}

}  // namespace
}  // namespace ks::test
