#include <fmt/core.h>

#include <array>

#include "gives.h"
#include "support/guarded_tensor.h"
#include "tuner/tune.h"

namespace ks::test {
namespace {

using Access = GuardedTensor::Access;

// Enough for many blocks and many threads.
constexpr int kSide = 260;

HostTensor square(const std::function<double(int, int)>& at) {
  return matrix(Int32, kSide, kSide, at);
}

int original(int i, int j) { return 1000 * i + j; }

void call(const Program& program, const std::vector<TensorView>& inputs,
          const std::vector<TensorView>& outputs = {}) {
  program.run({inputs, outputs});
  program.synchronize();
}

GuardedTensor on_device(Device& device, const HostTensor& values) {
  GuardedTensor tensor(device, values.dtype, values.shape, {1}, 0, Access::ReadWrite);
  tensor.write(values);
  return tensor;
}

KERNSMITH_DEVICE_SUITE(Mutation);

TEST_P(Mutation, AWriteThroughAViewReachesItsBase) {
  const char* script = R"(
    before = clone(x)
    row = select(x, dim=0, index=1)
    turned = t(x)
    last = select(turned, dim=0, index=2)
    fill_(last, 9)
    diagonal = diagonal(x)
    mul_(diagonal, -1))";
  const HostTensor x = shaped({2, 3}, integers(Int32, {1, 2, 3, 4, 5, 6}));
  EXPECT_TRUE(gives(device(), {{"x", x}}, script,
                    {{"before", x},
                     {"row", integers(Int32, {4, -5, 9})},
                     {"x", shaped({2, 3}, integers(Int32, {-1, 2, 9, 4, -5, 9}))}}));
}

TEST_P(Mutation, ComputedValuesAreUpdatedInPlace) {
  const char* script = R"(
    blank = empty(size=[3])
    y = add(blank, 1)
    fill_(y, 0)
    once = cast(x, dtype=int32)
    twice = cast(x, dtype=int32)
    add_(once, 5))";
  EXPECT_TRUE(gives(device(), {{"x", reals(Float32, {1, 2, 3})}}, script,
                    {{"y", filled(Float32, {3}, 0)},
                     {"once", integers(Int32, {6, 7, 8})},
                     {"twice", integers(Int32, {1, 2, 3})}}));
}

TEST_P(Mutation, AnInPlaceWriteNeverRacesWithATransposedRead) {
  EXPECT_TRUE(gives(device(), {{"x", square(original)}}, R"(
    turned = t(x)
    sum = add(x, turned)
    copy_(x, sum))",
                    {{"x", square([](int i, int j) { return original(i, j) + original(j, i); })}}));
}

TEST_P(Mutation, AnInPlaceWriteNeverRacesWithAFlippedRead) {
  const auto flipped = [](int i, int j) { return original(kSide - 1 - i, kSide - 1 - j); };
  EXPECT_TRUE(gives(device(), {{"x", square(original)}},
                    "flipped = flip(x, dims=[0, 1])\n copy_(x, flipped)",
                    {{"x", square(flipped)}}));
}

TEST_P(Mutation, AnInPlaceWriteNeverRacesWithAShiftedRead) {
  const char* script = R"(
    head = slice(x, dim=0, end=-1)
    tail = slice(x, dim=0, start=1)
    kept = clone(head)
    copy_(tail, kept)
    first = slice(y, dim=1, end=1)
    offset = clone(first)
    sub_(y, offset))";
  EXPECT_TRUE(gives(device(), {{"x", square(original)}, {"y", square(original)}}, script,
                    {{"x", square([](int i, int j) { return original(i == 0 ? 0 : i - 1, j); })},
                     {"y", square([](int, int j) { return j; })}}));
}

TEST_P(Mutation, TwoInputsSwapTheirContents) {
  EXPECT_TRUE(gives_elementwise(device(),
                                {{"a", integers(Int32, {1, 2})}, {"b", integers(Int32, {3, 4})}},
                                "kept = clone(a)\n copy_(a, b)\n copy_(b, kept)",
                                {{"a", integers(Int32, {3, 4})}, {"b", integers(Int32, {1, 2})}}));
}

TEST_P(Mutation, AGatherWaitsForTheScatterBeforeIt) {
  const auto reversed = [](int i, int) { return kSide - 1 - i; };
  const auto rotated = [](int i, int) { return (i + 1) % kSide; };
  const char* script = R"(
    old = gather(x, from, dim=0)
    scatter_(x, to, source, dim=0)
    new = gather(x, from, dim=0))";
  EXPECT_TRUE(gives(
      device(),
      {{"x", filled(Int32, {kSide, kSide}, -1)},
       {"source", square(original)},
       {"to", matrix(Int64, kSide, kSide, reversed)},
       {"from", matrix(Int64, kSide, kSide, rotated)}},
      script,
      {{"old", filled(Int32, {kSide, kSide}, -1)},
       {"new", square([&](int i, int j) { return original(reversed(rotated(i, j), j), j); })}}));
}

TEST_P(Mutation, DuplicateIndicesAccumulateWhereThatIsAsked) {
  constexpr int kCount = 60000;
  const char* script = R"(
    added = scatter_add(x, at, values, dim=0)
    put = index_put(x, at, values, accumulate=true)
    top = scatter_reduce(x, at, values, dim=0, reduce=amax)
    set = index_put(x, at, values))";
  const auto every_third = [](DType dtype, int base) {
    return shaped({kCount}, matrix(dtype, 1, kCount, [=](int, int j) { return j % 3 + base; }));
  };
  for (const DType dtype : {Float32, Int64}) {
    const HostTensor sums = reals(dtype, {20002, 40002, 60002, 2});
    EXPECT_TRUE(gives(device(),
                      {{"x", filled(dtype, {4}, 2)},
                       {"at", every_third(Int64, 0)},
                       {"values", every_third(dtype, 1)}},
                      script,
                      {{"added", sums},
                       {"put", sums},
                       {"top", reals(dtype, {2, 2, 3, 2})},
                       {"set", reals(dtype, {1, 2, 3, 2})}}));
  }
}

TEST_P(Mutation, NegativeIndicesWrapInIndexAndIndexPutOnly) {
  const Values inputs = {{"x", integers(Int32, {10, 20, 30})},
                         {"at", integers(Int64, {-1, -3})},
                         {"values", integers(Int32, {1, 2})}};
  EXPECT_TRUE(gives(device(), inputs, "read = index(x, at)\n put = index_put(x, at, values)",
                    {{"read", integers(Int32, {30, 10})}, {"put", integers(Int32, {2, 20, 1})}}));
  for (const char* script : {"y = gather(x, at, dim=0)", "y = index_select(x, at, dim=0)",
                             "y = scatter(x, at, values, dim=0)"}) {
    EXPECT_THROW(gives(device(), inputs, script, {{"y", {}}}), std::invalid_argument) << script;
  }
}

TEST_P(Mutation, AnIndexOutOfRangeTouchesNoMemoryAndIsAnError) {
  for (const char* ops : {"y = index(x, at)", "index_put_(x, at, 7)\n y = clone(at)"}) {
    const Harness harness(from_script(fmt::format(R"(
      x = input(dtype=int64, shape=[4])
      at = input(dtype=int64, shape=[1])
      {}
      output(y))",
                                                  ops)),
                          device());
    Device& home = harness.program().device();
    const HostTensor values = integers(Int64, {0, 1, 2, 3});
    const GuardedTensor x = on_device(home, values);
    const GuardedTensor y = on_device(home, integers(Int64, {0}));
    const auto run_at = [&](std::int64_t index) {
      const GuardedTensor at = on_device(home, integers(Int64, {index}));
      call(harness.program(), {x.view(), at.view()}, {y.view()});
    };
    // Cut to 32 bits, the last would be in range.
    for (const std::int64_t index : {4L, -5L, 1L << 40, (1L << 32) + 1}) {
      EXPECT_THROW(run_at(index), std::invalid_argument) << ops << " at " << index;
      EXPECT_TRUE(same_values(x.read("x"), values));
    }
    run_at(2);
    EXPECT_TRUE(same_values(y.read("y"), integers(Int64, {2})));
  }
}

TEST_P(Mutation, TimesOneDoesNotAlias) {
  const char* script = R"(
    y = mul(x, 1)
    z = mul(x, 1)
    add_(y, 10)
    neg_(x))";
  EXPECT_TRUE(gives_elementwise(device(), {{"x", integers(Int32, {1, 2})}}, script,
                                {{"x", integers(Int32, {-1, -2})},
                                 {"y", integers(Int32, {11, 12})},
                                 {"z", integers(Int32, {1, 2})}}));
}

TEST_P(Mutation, OverlapIsCheckedOnEachCall) {
  const Harness harness(from_script(R"(
    a = input(dtype=int32, shape=[3])
    b = input(dtype=int32, shape=[3])
    add_(a, b))"),
                        device());
  const GuardedTensor memory =
      on_device(harness.program().device(), integers(Int32, {1, 2, 3, 4, 5, 6}));
  const std::array<std::int64_t, 1> shape = {3};
  const auto from = [&](int start) {
    return TensorView{static_cast<std::int32_t*>(memory.view().data) + start, Int32, shape};
  };
  call(harness.program(), {from(0), from(3)});
  EXPECT_THROW(call(harness.program(), {from(1), from(0)}), std::invalid_argument);
  EXPECT_TRUE(same_values(memory.read("memory"), integers(Int32, {5, 7, 9, 4, 5, 6})));
}

// The search runs this update many times, between two calls that alone may count.
TEST_P(Mutation, TuningNeverTouchesTheCallersBuffers) {
  const std::string descriptor = from_script("x = input(dtype=int32, shape=[4099])\n add_(x, 1)");
  const Harness harness(descriptor, device(), {.store = private_store()});
  const Program& program = harness.program();
  const GuardedTensor x = on_device(program.device(), filled(Int32, {4099}, 0));
  call(program, {x.view()});
  tune(descriptor, {.device = device(), .store = private_store()->path(), .budget_seconds = 0.3});
  program.refresh();
  call(program, {x.view()});
  EXPECT_EQ(program.counters().tuned, 1);
  EXPECT_TRUE(same_values(x.read("x"), filled(Int32, {4099}, 2)));
}

}  // namespace
}  // namespace ks::test
