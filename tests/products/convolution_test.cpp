// What fuses into a convolution, and its quantised forms. tests/ops holds its results against
// eager's.

#include <gmock/gmock.h>

#include "codegen/descriptor/descriptor.h"
#include "codegen/ir/kernel.h"
#include "programs.h"
#include "support/harness.h"

namespace ks::test {
namespace {

// Two convolutions with batch norms, a depthwise one, and a residual.
const std::string kBlock = R"(
    x = input(dtype=float32, shape=[2, 32, 9, 9], strides=[2592, 1, 288, 32])
    first = input(dtype=float32, shape=[48, 32, 3, 3])
    each = input(dtype=float32, shape=[48, 1, 3, 3])
    last = input(dtype=float32, shape=[32, 48, 1, 1])
    mean = input(dtype=float32, shape=[48])
    variance = input(dtype=float32, shape=[48], range=[0.5, 2])
    a = conv2d(x, first, padding=1)
    normed = batch_norm(a, mean, variance)
    b = relu(normed)
    c = conv2d(b, each, padding=1, groups=48)
    d = relu6(c)
    e = conv2d(d, last)
    f = add(e, x)
    y = max_pool2d(f, kernel_size=2)
    output(y))";

std::string quantised(const std::string& image, const std::string& filters, int channels,
                      const std::string& filter_levels = "alias(real_filters)") {
  return with(R"(
    x = input(dtype=$0, shape=[1, $2, 10, 7])
    codes = input(dtype=$1, shape=[40, $2, 3, 3])
    scale = input(dtype=float32, shape=[40, 1, 1, 1], range=[0.001, 0.002])
    zero = input(dtype=int8, shape=[40, 1, 1, 1])
    real = cast(x, dtype=float32)
    levels = sub(real, 11)
    image = mul(levels, 0.05)
    real_filters = cast(codes, dtype=float32)
    filter_levels = $3
    w = mul(filter_levels, scale)
    sums = conv2d(image, w, padding=1, stride=[2, 1])
    steps = round(sums)
    held = clamp(steps, -128, 127)
    y = cast(held, dtype=int8)
    output(y))",
              {image, filters, std::to_string(channels), filter_levels});
}

TEST(Convolution, IsOneStepWithAllThatFollowsIt) {
  const Pipeline pipeline = fuse(parse_descriptor(bound(kBlock)));
  std::vector<std::string_view> kinds;
  for (const Step& step : pipeline.steps) {
    kinds.push_back(kind_name(*step.kernel));
    const Problem problem{*step.kernel, open_device("cpu")->target(), {}};
    const RenderedKernel rendered = render(problem, default_config(problem));
    EXPECT_EQ(rendered.scratch_bytes, 0);
    EXPECT_TRUE(!step.kernel->product || rendered.gathers.empty());
  }
  EXPECT_THAT(kinds, testing::ElementsAre("product", "map", "product", testing::_));
  // The three sets of filters are laid out once.
  EXPECT_GE(pipeline.repacking.size(), 3);
  for (const Expr& bytes : pipeline.slots) EXPECT_LE(bytes.constant(), 2 * 48 * 9 * 9 * 4);
}

TEST(Convolution, OfQuantisedFactorsIsInIntegers) {
  const Pipeline pipeline = fuse(parse_descriptor(bound(quantised("int8", "int8", 16))));
  const auto is_product = [](const Step& step) { return step.kernel->product.has_value(); };
  const Kernel& kernel = *std::ranges::find_if(pipeline.steps, is_product)->kernel;
  EXPECT_EQ(kernel.values[kernel.product.value().rights[0].total].dtype, DType::Int32);
}

KERNSMITH_DEVICE_SUITE(Convolutions);

TEST_P(Convolutions, RunWithConstantFilters) {
  const Harness harness(bound(kBlock), device(), random_configs(1));
  EXPECT_TRUE(harness.check());
}

TEST_P(Convolutions, RunInIntegers) {
  EXPECT_TRUE(matches_reference(bound(quantised("uint8", "int8", 3)), device()));
}

KERNSMITH_DEVICE_SUITE(SlowConvolutions);

TEST_P(SlowConvolutions, TakeEveryKindOfCodes) {
  EXPECT_TRUE(matches_reference(
      from_script(quantised("int8", "uint8", 21, "sub(real_filters, 128)")), device()));
  EXPECT_TRUE(
      matches_reference(bound(quantised("int8", "int8", 64, "sub(real_filters, zero)")), device()));
}

TEST_P(SlowConvolutions, DequantizeTheirFilters) {
  for (const std::string dtype : {"float32", "float16"}) {
    for (const std::string taps : {"1", "3"}) {
      const std::string descriptor = bound(with(R"(
          x = input(dtype=$0, shape=[2, 64, 6, 5])
          packed = input(dtype=uint8, shape=[37, '32*$1*$1'])
          scale = input(dtype=$0, shape=[37, 1])
          codes = unpack_bits(packed, bits=4, signed=true)
          levels = cast(codes, dtype=$0)
          rows = mul(levels, scale)
          w = reshape(rows, shape=[37, 64, $1, $1])
          y = conv2d(x, w)
          output(y))",
                                                {dtype, taps}));
      EXPECT_TRUE(fuse(parse_descriptor(descriptor)).repacking.empty());
      EXPECT_TRUE(matches_reference(descriptor, device()));
    }
  }
}

TEST_P(SlowConvolutions, RunInRandomConfigs) {
  for (int seed = 2; seed < 6; ++seed)
    EXPECT_TRUE(Harness(from_script(kBlock), device(), random_configs(seed))
                    .check({.non_finite = seed % 2 == 0}));
}

}  // namespace
}  // namespace ks::test
