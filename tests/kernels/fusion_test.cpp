// What fuses, what must not, and that either way the results are the reference's.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "codegen/descriptor/descriptor.h"
#include "support/harness.h"

namespace ks::test {
namespace {

using testing::HasSubstr;

struct Case {
  std::string name;
  std::size_t kernels;
  std::string script;
};

std::ostream& operator<<(std::ostream& out, const Case& entry) { return out << entry.name; }

// Each is written for `rows` rows of `n` elements.
const std::vector<Case> kCases = {
    {"SwiGlu", 1, R"(
       x = input(dtype=bfloat16, shape=[rows, '2*n'])
       bias = input(dtype=bfloat16, shape=['2*n'])
       biased = add(x, bias)
       gate, up = chunk(biased, chunks=2, dim=1)
       opened = silu(gate)
       y = mul(opened, up)
       output(y))"},
    {"MaskedSoftmax", 1, R"(
       x = input(dtype=float16, shape=[2, rows, n])
       mask = input(dtype=bool, shape=[rows, n])
       scaled = mul(x, 0.125)
       masked = where(mask, scaled, -10000.0)
       y = softmax(masked, dim=-1)
       output(y))"},
    {"ResidualRmsNorm", 1, R"(
       x = input(dtype=bfloat16, shape=[rows, n])
       residual = input(dtype=bfloat16, shape=[rows, n])
       weight = input(dtype=bfloat16, shape=[n])
       hidden = add(x, residual)
       y = rms_norm(hidden, weight, normalized_shape=[n], eps=0.00001)
       output(hidden, y))"},
    {"LayerNorm", 1, R"(
       x = input(dtype=float32, shape=[rows, n])
       weight = input(dtype=float32, shape=[n])
       bias = input(dtype=float32, shape=[n])
       y = layer_norm(x, weight, bias, normalized_shape=[n])
       output(y))"},
    {"EmbeddingLayerNorm", 1, R"(
       table = input(dtype=float32, shape=[50, n])
       ids = input(dtype=int64, shape=[rows])
       found = embedding(table, ids)
       y = layer_norm(found, normalized_shape=[n])
       output(y))"},
    {"GroupNormSilu", 1, R"(
       x = input(dtype=float32, shape=[rows, 6, n])
       weight = input(dtype=float32, shape=[6])
       bias = input(dtype=float32, shape=[6])
       normed = group_norm(x, weight, bias, num_groups=2)
       y = silu(normed)
       output(y))"},
    {"NormThenSwapHeads", 1, R"(
       x = input(dtype=float32, shape=[rows, 3, n])
       normed = rms_norm(x, normalized_shape=[n])
       y = permute(normed, dims=[1, 0, 2])
       output(y))"},
    {"Rotary", 1, R"(
       x = input(dtype=float32, shape=[rows, '2*n'])
       cos = input(dtype=float32, shape=['2*n'])
       sin = input(dtype=float32, shape=['2*n'])
       first, second = chunk(x, chunks=2, dim=1)
       negated = neg(second)
       turned = cat(negated, first, dim=1)
       a = mul(x, cos)
       b = mul(turned, sin)
       y = add(a, b)
       output(y))"},
    {"Statistics", 1, R"(
       x = input(dtype=float32, shape=[rows, n])
       top, at = max(x, dim=1)
       spread = var(x, dim=1)
       output(top, at, spread))"},
    {"SoftmaxThenCumsum", 1, R"(
       x = input(dtype=float32, shape=[rows, n])
       p = softmax(x, dim=1)
       y = cumsum(p, dim=1)
       output(y))"},
    {"MomentumInPlace", 1, R"(
       weight = input(dtype=float32, shape=[rows, n])
       momentum = input(dtype=float32, shape=[rows, n])
       gradient = input(dtype=float32, shape=[rows, n])
       mul_(momentum, 0.5)
       add_(momentum, gradient)
       sub_(weight, momentum)
       output())"},
    {"CacheUpdateInPlace", 1, R"(
       cache = input(dtype=float16, shape=[3, rows, n])
       fresh = input(dtype=float16, shape=[rows, n])
       slot = select(cache, dim=0, index=1)
       copy_(slot, fresh)
       output())"},
    {"SlicesThatTakeTurns", 1, R"(
       packed = input(dtype=uint8, shape=[rows, n])
       fields = empty(size=[rows, '2*n'], dtype=uint8)
       high = bitwise_right_shift(packed, 4)
       odd = slice(fields, dim=1, start=1, step=2)
       copy_(odd, high)
       low = bitwise_and(packed, 15)
       even = slice(fields, dim=1, start=0, step=2)
       copy_(even, low)
       y = mul(fields, 0.5)
       output(y))"},
    {"SlicesEndToEnd", 1, R"(
       x = input(dtype=float32, shape=[rows, n])
       last = input(dtype=float32, shape=[n])
       blank = empty(size=['rows + 1', n])
       partly = select_scatter(blank, last, dim=0, index=rows)
       whole = slice_scatter(partly, x, dim=0, end=rows)
       y = neg(whole)
       output(y))"},
    {"NinePieces", 2, R"(
       x = input(dtype=int16, shape=[rows, n])
       y = input(dtype=int16, shape=[rows, 3])
       z = cat(x, y, x, y, y, x, y, x, x, dim=1)
       output(z))"},
    {"FlipInPlace", 2, R"(
       x = input(dtype=float32, shape=[rows, n])
       flipped = flip(x, dims=[1])
       add_(x, flipped)
       output())"},
    {"RowsThenColumns", 2, R"(
       x = input(dtype=float32, shape=[rows, n])
       p = softmax(x, dim=1)
       y = sum(p, dim=0)
       output(y))"},
};

std::string with_dims(const Case& entry, int rows, int n) {
  return from_script(
      fmt::format("rows = dim(min=1, opt={}, max=65536)\nn = dim(min=2, opt={}, max=65536)\n{}",
                  rows, n, entry.script));
}

Pipeline fused(const std::string& descriptor) { return fuse(parse_descriptor(descriptor)); }

using KernelCount = testing::TestWithParam<Case>;

TEST_P(KernelCount, IsTheSameForSmallAndLargeSizes) {
  for (const auto& [rows, n] : {std::pair(3, 5), std::pair(64, 1024), std::pair(4096, 4096)}) {
    EXPECT_EQ(fused(with_dims(GetParam(), rows, n)).steps.size(), GetParam().kernels)
        << rows << " x " << n;
  }
}

INSTANTIATE_TEST_SUITE_P(, KernelCount, testing::ValuesIn(kCases),
                         testing::PrintToStringParamName());

using FusedKernels = testing::TestWithParam<std::tuple<Case, std::string>>;

TEST_P(FusedKernels, MatchTheReferenceAtAndAwayFromTheirOptSizes) {
  const auto& [entry, device] = GetParam();
  const Harness harness(with_dims(entry, 12, 96), device);
  const int compiles = harness.program().counters().compiles;
  EXPECT_TRUE(harness.check());
  EXPECT_TRUE(harness.check({.dims = {{"rows", 5}, {"n", 1031}}}));
  EXPECT_TRUE(harness.check({.dims = {{"rows", 1}, {"n", 2}}}));
  EXPECT_EQ(harness.program().counters().compiles, compiles);
}

INSTANTIATE_TEST_SUITE_P(
    , FusedKernels, testing::Combine(testing::ValuesIn(kCases), testing::ValuesIn(test_devices())),
    [](const auto& entry) {
      return test_name(std::get<0>(entry.param).name + "_" + std::get<1>(entry.param));
    });

// Each layer normalises its rows and then its columns, so no two steps can fuse.
std::string layers(int count) {
  std::string script = "x0 = input(dtype=float32, shape=[64, 128])\n";
  for (int i = 0; i < count; ++i) {
    script += fmt::format("y{0} = softmax(x{0}, dim=1)\nx{1} = softmax(y{0}, dim=0)\n", i, i + 1);
  }
  return from_script(script + fmt::format("output(x{})", count));
}

TEST(Fusion, SaysWhyItStopped) {
  const Pipeline pipeline = fused(layers(1));
  ASSERT_EQ(pipeline.steps.size(), 2);
  EXPECT_EQ(pipeline.steps[0].boundary, "");
  EXPECT_THAT(pipeline.steps[1].boundary, HasSubstr("other dimensions"));
}

TEST(Fusion, ReusesTheWorkspace) {
  EXPECT_EQ(fused(layers(20)).slots.size(), fused(layers(4)).slots.size());
}

KERNSMITH_DEVICE_SUITE(ManyKernels);

TEST_P(ManyKernels, CompileOnceIfEqual) {
  const Harness harness(layers(10), device());
  const ProgramCounters counters = harness.program().counters();
  EXPECT_EQ(counters.kernels, 20);
  EXPECT_LE(counters.compiles, 4);
  EXPECT_TRUE(harness.check());
}

TEST_P(ManyKernels, RunAChainTenThousandOpsDeep) {
  std::string script = "x0 = input(dtype=int32, shape=[2, 2])\n";
  constexpr int kDepth = 10000;
  for (int i = 0; i < kDepth; i += 4) {
    script += fmt::format(
        "x{1} = mul(x{0}, 3)\nx{2} = permute(x{1}, dims=[1, 0])\nx{3} = add(x{2}, 1)\nx{4} = "
        "flip(x{3}, dims=[0])\n",
        i, i + 1, i + 2, i + 3, i + 4);
  }
  EXPECT_TRUE(
      matches_reference(from_script(script + fmt::format("output(x{})", kDepth)), device()));
}

TEST(Fusion, BoundsAKernelThatWouldGrowExponentially) {
  std::string script = "x0 = input(dtype=float32, shape=[1000])\n";
  for (int i = 0; i < 200; ++i) {
    script += fmt::format("r{0} = roll(x{0}, shifts=[{1}], dims=[0])\nx{1} = add(x{0}, r{0})\n", i,
                          i + 1);
  }
  for (const Step& step : fused(from_script(script + "output(x200)")).steps) {
    EXPECT_LT(step.signature.size(), 100000);
  }
}

}  // namespace
}  // namespace ks::test
