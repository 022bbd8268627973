#include <fmt/core.h>

#include <array>

#include "gives.h"

namespace ks::test {
namespace {

KERNSMITH_DEVICE_SUITE(Layout);

TEST_P(Layout, EmptyTensors) {
  const char* script = R"(
    mapped = exp(x)
    none = sum(x, dim=0)
    zeros = sum(x, dim=1)
    ones = prod(x, dim=1)
    means = mean(x, dim=1)
    p = softmax(x, dim=1)
    joined = cat(x, y, dim=1))";
  const HostTensor empty = HostTensor::zeros(Float32, {3, 0});
  EXPECT_TRUE(gives(device(), {{"x", empty}, {"y", filled(Float32, {3, 2}, 7)}}, script,
                    {{"mapped", empty},
                     {"none", HostTensor::zeros(Float32, {0})},
                     {"zeros", filled(Float32, {3}, 0)},
                     {"ones", filled(Float32, {3}, 1)},
                     {"means", filled(Float32, {3}, kNaN)},
                     {"p", empty},
                     {"joined", filled(Float32, {3, 2}, 7)}}));
}

TEST_P(Layout, ZeroDimTensors) {
  const char* script = R"(
    total = sum(x, dim=0)
    where = argmax(x)
    p = softmax(x, dim=0)
    spread = mul(x, y)
    add_(x, 1))";
  EXPECT_TRUE(gives(device(), {{"x", filled(Float32, {}, 3)}, {"y", reals(Float32, {1, 2})}},
                    script,
                    {{"total", filled(Float32, {}, 3)},
                     {"where", filled(Int64, {}, 0)},
                     {"p", filled(Float32, {}, 1)},
                     {"spread", reals(Float32, {3, 6})},
                     {"x", filled(Float32, {}, 4)}}));
}

TEST_P(Layout, AVaryingSizeBecomesZeroOrOne) {
  const Harness harness(from_script(R"(
    n = dim(min=0, opt=64, max=100)
    x = input(dtype=float32, shape=[n, 4])
    columns = sum(x, dim=0)
    turned = t(x)
    running = cumsum(turned, dim=1)
    padded = pad(turned, pad=[1, 0], value=9)
    output(columns, running, padded))"),
                        device());
  for (const int n : {64, 0, 1, 100, 0}) {
    const auto got = harness.run({.dims = {{"n", n}}, .inputs = {filled(Float32, {n, 4}, 2)}});
    EXPECT_TRUE(same_values(got[0], filled(Float32, {4}, 2 * n)));
    EXPECT_TRUE(same_values(got[1], matrix(Float32, 4, n, [](int, int j) { return 2 * j + 2; })));
    EXPECT_TRUE(
        same_values(got[2], matrix(Float32, 4, n + 1, [](int, int j) { return j == 0 ? 9 : 2; })));
  }
}

TEST_P(Layout, ExpandedStridedAndOverlappingInputs) {
  const auto table = [](auto at) { return matrix(Int32, 5, 40, at); };
  const Values inputs = {{"rows", table([](int, int j) { return j; })},
                         {"columns", table([](int i, int) { return 100 * i; })},
                         {"sparse", table([](int i, int j) { return i * j; })},
                         {"windows", table([](int i, int j) { return i + j; })}};
  const char* script = R"(
    rows = input(dtype=int32, shape=[5, 40], strides=[0, 1])
    columns = input(dtype=int32, shape=[5, 40], strides=[1, 0])
    sparse = input(dtype=int32, shape=[5, 40], strides=[131, 3])
    windows = input(dtype=int32, shape=[5, 40], strides=[1, 1])
    a = add(rows, columns)
    b = sub(sparse, windows)
    c = sum(windows, dim=1)
    d = sum(columns, dim=1))";
  EXPECT_TRUE(gives(device(), inputs, script,
                    {{"a", table([](int i, int j) { return 100 * i + j; })},
                     {"b", table([](int i, int j) { return i * j - i - j; })},
                     {"c", integers(Int64, {780, 820, 860, 900, 940})},
                     {"d", integers(Int64, {0, 4000, 8000, 12000, 16000})}}));
}

TEST_P(Layout, ChannelsLastInputs) {
  const auto image = [](auto at) { return shaped({2, 3, 5, 7}, matrix(Float32, 6, 35, at)); };
  const char* script = R"(
    x = input(dtype=float32, shape=[2, 3, 5, 7], strides=[105, 1, 21, 3])
    y = add(x, bias)
    pooled = mean(x, dim=[2, 3]))";
  EXPECT_TRUE(gives(device(),
                    {{"x", image([](int i, int j) { return 100 * i + j; })},
                     {"bias", shaped({3, 1, 1}, reals(Float32, {0, 0.25, 0.5}))}},
                    script,
                    {{"y", image([](int i, int j) { return 100 * i + j + i % 3 * 0.25; })},
                     {"pooled", shaped({2, 3}, reals(Float32, {17, 117, 217, 317, 417, 517}))}}));
}

TEST_P(Layout, AMisalignedViewAfterAnAlignedCall) {
  const Harness harness(from_script(R"(
    x = input(dtype=float16, shape=[8, 256])
    y = mul(x, 2)
    top = amax(x, dim=1)
    output(y, top))"),
                        device());
  const HostTensor x = matrix(Float16, 8, 256, [](int i, int j) { return j - i; });
  for (const int offset : {0, 1, 2, 4, 0}) {
    const auto got = harness.run({.inputs = {x}, .offset = offset});
    EXPECT_TRUE(
        same_values(got[0], matrix(Float16, 8, 256, [](int i, int j) { return 2 * (j - i); })));
    EXPECT_TRUE(same_values(got[1], reals(Float16, {255, 254, 253, 252, 251, 250, 249, 248})));
  }
}

// A descriptor asks for its outputs' strides. Within it, as_strided shows how a result lies.
TEST_P(Layout, OutputsHaveEagersStrides) {
  const Harness harness(from_script(R"(
    x = input(dtype=int32, shape=[2, 3], strides=[1, 2])
    y = add(x, 10)
    memory = as_strided(y, size=[6], stride=[1])
    output(y, strides=[1, 5])
    output(memory))"),
                        device());
  const auto got = harness.run({.inputs = {shaped({2, 3}, integers(Int32, {0, 1, 2, 3, 4, 5}))}});
  EXPECT_EQ(harness.program().graph().outputs[0].strides, (Strides{1, 5}));
  EXPECT_TRUE(same_values(got[0], shaped({2, 3}, integers(Int32, {10, 11, 12, 13, 14, 15}))));
  EXPECT_TRUE(same_values(got[1], integers(Int32, {10, 13, 11, 14, 12, 15})));
}

// Only the three rows are touched, so the CPU needs no more memory than they take.
TEST_P(Layout, OffsetsPast2To31) {
  constexpr std::int64_t kStride = (std::int64_t{1} << 30) + 64;
  const Harness harness(from_script(fmt::format(R"(
    x = input(dtype=uint8, shape=[3, 64], strides=[{}, 1])
    totals = sum(x, dim=1)
    add_(x, 1)
    output(totals))",
                                                kStride)),
                        device());
  Device& home = harness.program().device();
  const Memory x = home.allocate(2 * kStride + 64);
  const Memory totals = home.allocate(3 * sizeof(std::int64_t));
  for (int row = 0; row < 3; ++row) home.fill(x.get() + row * kStride, row + 1, 64);

  const std::array<std::int64_t, 2> shape = {3, 64};
  const std::array<std::int64_t, 2> strides = {kStride, 1};
  const TensorView input{x.get(), UInt8, shape, strides};
  const TensorView output{totals.get(), Int64, std::span(shape).first(1)};
  harness.program().run({{&input, 1}, {&output, 1}});
  harness.program().synchronize();

  HostTensor got = HostTensor::zeros(Int64, {3});
  home.download(got.bytes.data(), totals.get(), got.bytes.size());
  EXPECT_TRUE(same_values(got, integers(Int64, {64, 128, 192})));
  got = HostTensor::zeros(UInt8, {64});
  home.download(got.bytes.data(), x.get() + 2 * kStride, got.bytes.size());
  EXPECT_TRUE(same_values(got, filled(UInt8, {64}, 4)));
}

TEST_P(Layout, MoreThan2To31Elements) {
  EXPECT_TRUE(gives(device(), {{"x", integers(UInt8, {1, 2})}}, R"(
    wide = expand(x, size=[1100000000, 2])
    total = sum(wide))",
                    {{"total", filled(Int64, {}, 3.3e9)}}));
}

TEST_P(Layout, GridsPast65535) {
  constexpr int kBatch = 66000;
  const auto batch = [](auto at) { return shaped({kBatch, 2, 2}, matrix(Int32, kBatch, 4, at)); };
  const char* script = R"(
    swapped = transpose(x, dim0=1, dim1=2)
    columns = amax(x, dim=1)
    running = cumsum(x, dim=2, dtype=int32))";
  EXPECT_TRUE(gives(
      device(), {{"x", batch([](int i, int j) { return i + j; })}}, script,
      {{"swapped", batch([](int i, int j) { return i + j / 2 + j % 2 * 2; })},
       {"columns", matrix(Int32, kBatch, 2, [](int i, int j) { return i + j + 2; })},
       {"running", batch([](int i, int j) { return j % 2 == 0 ? i + j : 2 * (i + j) - 1; })}}));
}

// 4096 bytes hold 512 pointers.
TEST_P(Layout, MoreArgumentsThanTheParameterSpaceHolds) {
  constexpr int kInputs = 530;
  Values inputs;
  std::string script = "s0 = clone(x0)";
  for (int k = 0; k < kInputs; ++k) {
    inputs.push_back({fmt::format("x{}", k), integers(Int32, {k})});
    if (k > 0) script += fmt::format("\ns{0} = add(s{1}, x{0})", k, k - 1);
  }
  EXPECT_TRUE(
      gives(device(), inputs, script,
            {{fmt::format("s{}", kInputs - 1), integers(Int32, {kInputs * (kInputs - 1) / 2})}}));
}

}  // namespace
}  // namespace ks::test
