// A few rows of a half type times a dequantised matrix, on the tensor cores.

#include <gmock/gmock.h>

#include <cmath>

#include "codegen/descriptor/descriptor.h"
#include "programs.h"
#include "runtime/program/sized_kernel.h"
#include "support/harness.h"

namespace ks::test {
namespace {

class MmaGemv : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (shared_device(GetParam())->target().sm < 80) GTEST_SKIP() << "it needs sm_80";
  }

  static Harness compiled(const std::string& descriptor, ProgramOptions options = {}) {
    Harness harness(descriptor, GetParam(), std::move(options));
    const DimValues dims = harness.program().graph().opt_dims();
    EXPECT_EQ(harness.program().report(dims).back().rendered.schedule, "mma_gemv");
    return harness;
  }

  static void check(const std::string& descriptor, ProgramOptions options = {}) {
    const Harness harness = compiled(descriptor, std::move(options));
    const DimValues dims = harness.program().graph().opt_dims();
    SCOPED_TRACE(to_string(harness.program().report(dims).back().config));
    EXPECT_TRUE(harness.check());
    EXPECT_TRUE(harness.check({.seed = 1, .special_values = true}));
    EXPECT_TRUE(harness.check({.seed = 2, .non_finite = true}));
  }
};
using SlowMmaGemv = MmaGemv;

// Neither the last tile of columns nor the last round is whole.
TEST_P(MmaGemv, SplitsARaggedLayerInOneLaunch) {
  const std::string layer =
      from_script(linear_layer("int4_with_zeros", {"13", 141, 896, "float16"}));
  check(layer, forcing({{"splits", 3}}));
  const Harness sliced = compiled(layer, forcing({{"splits", 2}, {"columns", 32}, {"slices", 4}}));
  EXPECT_EQ(sliced.program().report({})[0].rendered.launches.size(), 1);
  // The second call meets the counters as the first has left them.
  const std::vector<HostTensor> first = sliced.run();
  EXPECT_TRUE(same_values(sliced.run()[0], first[0]));
  EXPECT_TRUE(sliced.check());
}

TEST_P(MmaGemv, DequantizesInEachWay) {
  check(from_script(linear_layer("int4_in_blocks", {"1", 37, 608, "bfloat16", 32})));
  check(from_script(linear_layer("nf4", {"5", 48, 320, "float16", 64})));
  check(from_script(linear_layer("int4_down_columns", {"33", 68, 384, "float16"})));
  check(from_script(linear_layer("float8", {"3", 40, 256})));
  check(bound(linear_layer("int8", {"2", 50, 160})));
}

// code * scale + offset, where no half holds the scale or the offset.
const std::string kWideScales = R"(
    x = input(dtype=$0, shape=[1, 256])
    packed = input(dtype=uint8, shape=[32, 128])
    scale = input(dtype=float32, shape=[32, 1])
    offset = input(dtype=float32, shape=[32, 1])
    codes = unpack_bits(packed, bits=4)
    levels = cast(codes, dtype=float32)
    scaled = mul(levels, scale)
    wide = add(scaled, offset)
    w = cast(wide, dtype=$0)
    y = linear(x, w)
    output(y))";

TEST_P(MmaGemv, KeepsZerosAndTheDigitsOfSmallWeights) {
  for (const DType half : {DType::Float16, DType::BFloat16}) {
    const Harness harness = compiled(from_script(with(kWideScales, {std::string(name_of(half))})));
    const auto filled = [](DType dtype, std::int64_t rows, std::int64_t columns, double value) {
      return shaped({rows, columns}, reals(dtype, std::vector(rows * columns, value)));
    };
    const auto result = [&](double input, int code, double scale, double offset) {
      const Trial trial{
          .inputs = {filled(half, 1, 256, input), filled(DType::UInt8, 32, 128, code * 17),
                     filled(DType::Float32, 32, 1, scale), filled(DType::Float32, 32, 1, offset)}};
      return harness.run(trial)[0].get(21).real();
    };
    const double step = std::ldexp(1, 1 - info(half).precision);
    const double scale = 0x1.2345p-6;
    EXPECT_EQ(result(30000, 11, scale, -11 * scale), 0);
    // The offset takes off all but a thousandth.
    EXPECT_NEAR(result(4, 11, scale, -11 * scale + 0x1p-12), 0.25, 0.25 * step);
    // The scale is subnormal in float16, and the weights are not.
    const double tiny = 0x1.2345p-18;
    EXPECT_NEAR(result(64, 15, tiny, 0) / (256 * 64 * 15 * tiny), 1, 2 * step);
    // Levels times the scale overflow in float16, and the weights do not.
    EXPECT_NEAR(result(0x1p-9, 15, 8192, -15 * 8192 + 100), 50, 50 * step);
  }
}

TEST(MmaGemvClasses, ServeEachCountOfRowsWhicheverCameFirst) {
  for (const char* opt : {"1", "12", "512"}) {
    const Graph graph =
        parse_descriptor(from_script(with("m = dim(min=1, opt=$0, max=4096)\n", {opt}) +
                                     linear_layer("int4", {"m", 512, 1024})));
    const Pipeline pipeline = fuse(graph);
    const Problem problem{*pipeline.steps[0].kernel, typical_cuda_target(80), graph.opt_dims()};
    auto variants = render_row_classes(problem);
    variants.emplace_back(default_config(problem), render(problem, default_config(problem)));
    for (const auto& [rows, tile] :
         {std::pair(1, 2), {2, 2}, {3, 8}, {8, 8}, {9, 16}, {17, 32}, {64, 32}, {65, 0}}) {
      const auto& [config, rendered] = *std::ranges::find_if(
          variants, [m = rows](const auto& variant) { return accepts(variant.second, {m}); });
      EXPECT_EQ(rendered.schedule == "mma_gemv" ? config.at("rows") : 0, tile)
          << rows << " rows after " << opt;
    }
  }
}

bool is_dense(const std::string& format) { return format == "dense" || format == "transposed"; }

TEST_P(SlowMmaGemv, RunsEveryFormatAsStored) {
  for (int seed = 0; const std::string& format : weight_formats()) {
    // Its rounds would cross the middle of a row, where the other field starts.
    if (is_dense(format) || format == "int4_over_halves_of_rows") continue;
    SCOPED_TRACE(format);
    const Layer layer{std::to_string(3 + 29 * seed % 62), 76, 1088,
                      seed % 2 == 0 ? "float16" : "bfloat16", 64};
    check(from_script(linear_layer(format, layer)), random_configs(2 * seed++));
  }
}

TEST_P(SlowMmaGemv, RunsEveryFormatRepacked) {
  for (int seed = 0; const std::string& format : weight_formats()) {
    if (is_dense(format)) continue;
    SCOPED_TRACE(format);
    const Layer layer{std::to_string(3 + 17 * seed % 62), 76, 544,
                      seed % 2 == 0 ? "bfloat16" : "float16", 32};
    check(bound(linear_layer(format, layer)), random_configs(2 * seed++));
  }
}

TEST_P(SlowMmaGemv, RunsInASampleOfItsSearchSpace) {
  for (int seed = 0; seed < 8; ++seed) {
    const Layer layer{std::to_string(1 + seed * seed % 64), 131, 4736, "float16"};
    check(from_script(linear_layer(seed % 3 == 0 ? "int4_in_blocks" : "int4_with_zeros", layer)),
          random_configs(2 * seed));
  }
}

TEST_P(SlowMmaGemv, HoldsAtEverySize) {
  const Harness harness = compiled(from_script(R"(
      m = dim(min=0, opt=7, max=8)
      n = dim(min=1, opt=256, max=512)
      count = dim(min=1, opt=64, max=512)
      x = input(dtype=float16, shape=[m, '32*count'])
      blocks = input(dtype=uint8, shape=[n, count, 18])
      head = slice(blocks, dim=2, end=2)
      scale = view(head, dtype=float16)
      packed = slice(blocks, dim=2, start=2)
      codes = unpack_bits(packed, bits=4)
      scaled = mul(codes, scale)
      w = reshape(scaled, shape=[n, '32*count'])
      y = linear(x, w)
      output(y))"));
  for (const auto& [m, n, count] :
       {std::tuple(7, 256, 64), {0, 64, 16}, {3, 65, 16}, {8, 99, 17}, {4, 70, 333}, {5, 9, 3}}) {
    EXPECT_TRUE(harness.check({.dims = {{"m", m}, {"n", n}, {"count", count}}}))
        << n << ", " << count;
  }
}

std::vector<std::string> gpus() {
  std::vector<std::string> devices = test_devices();
  std::erase(devices, "cpu");
  return devices;
}
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(MmaGemv);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(SlowMmaGemv);
const auto kDeviceName = [](const auto& entry) { return test_name(entry.param); };
INSTANTIATE_TEST_SUITE_P(, MmaGemv, testing::ValuesIn(gpus()), kDeviceName);
INSTANTIATE_TEST_SUITE_P(, SlowMmaGemv, testing::ValuesIn(gpus()), kDeviceName);

}  // namespace
}  // namespace ks::test
