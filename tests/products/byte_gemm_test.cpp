// Products of two quantised factors, with many rows. On CUDA their codes meet on the tensor cores.

#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "programs.h"
#include "support/harness.h"

namespace ks::test {
namespace {

std::string int_mm(const std::string& left, const std::string& right) {
  return with("a = input($0)\nb = input($1)\ny = _int_mm(a, b)\noutput(y)", {left, right});
}

// The matrix's tensors become constants, and so it is repacked.
std::string with_constant_weights(std::string script) {
  for (std::size_t at = 0; (at = script.find("input(", at)) < script.find("bytes = input");)
    script.insert(at += 6, "constant=true, ");
  return script;
}

const std::string kE4m3 = "float8_e4m3fn";
const std::string kE8m0 = "float8_e8m0fnu";

struct ByteSpecimen {
  std::string name;
  std::string script;
};

std::ostream& operator<<(std::ostream& out, const ByteSpecimen& specimen) {
  return out << specimen.name;
}

std::vector<ByteSpecimen> quick_bytes() {
  return {
      {"DeepSeekBlocks", coded_product({kE4m3, 37, 1, 128}, {kE4m3, 150, 128, 128}, 400)},
      {"RowMajorIntegers", int_mm("dtype=uint8, shape=[35, 208]", "dtype=int8, shape=[208, 52]")},
      {"WeightsWithOffsets", integer_layer("int4_with_zeros", {"19", 43, 192, "float16", 64})},
  };
}

std::vector<ByteSpecimen> other_bytes() {
  return {
      {"Float8ByTensor", coded_product({"float8_e5m2", 70, 70, 272}, {kE4m3, 45, 45, 272}, 272)},
      {"Float8ByRow", coded_product({kE4m3, 20, 1, 203}, {"float8_e5m2", 33, 1, 203}, 203)},
      {"Float8Unscaled", coded_product({kE4m3, 130, 1, 0}, {kE4m3, 72, 1, 0, "", true}, 160)},
      {"Mx", coded_product({kE4m3, 33, 1, 32, kE8m0}, {kE4m3, 70, 1, 32, kE8m0}, 224)},
      {"Int8ByRow", coded_product({"int8", 70, 1, 336}, {"int8", 101, 1, 336}, 336)},
      {"Int8ByRowAndBlock",
       coded_product({"uint8", 21, 1, 384}, {"uint8", 40, 1, 128, "float16"}, 384)},
      {"Int8InBlocksOf16", coded_product({"int8", 21, 1, 32}, {"int8", 40, 1, 16}, 160)},
      {"BothAcross",
       coded_product({"int8", 38, 1, 64, "float32", true}, {"int8", 45, 1, 0, "", true}, 200)},
      {"OddIntegers",
       int_mm("dtype=int8, shape=[17, 75]", "dtype=uint8, shape=[75, 39], strides=[1, 75]")},
      {"Batches",
       "a = input(dtype=int8, shape=[3, 20, 48])\nb = input(dtype=int8, shape=[3, 48, 24])\n"
       "y = bmm(a, b)\noutput(y)"},
      {"BlocksOfNibbles", integer_layer("int4_in_blocks", {"70", 75, 352, "bfloat16"})},
      {"ColumnsWithZeroPoints", integer_layer("int4_down_columns", {"19", 44, 192, "float32", 64})},
      {"Repacked", with_constant_weights(integer_layer("int6", {"40", 75, 256, "float16", 32}))},
      {"RepackedWithOffsets",
       with_constant_weights(integer_layer("int4_with_zeros", {"19", 43, 192, "float32", 16}))},
  };
}

// sm_80 widens float8, sm_89 multiplies it as it is, and sm_75 has a shorter mma and no cp.async.
std::vector<std::string> with_architectures(const std::vector<std::string>& more) {
  std::vector<std::string> devices = test_devices();
  if (std::ranges::count(devices, "sim") != 0)
    devices.insert(devices.end(), more.begin(), more.end());
  return devices;
}

class Bytes : public testing::TestWithParam<std::tuple<ByteSpecimen, std::string>> {
 protected:
  static const std::string& device() { return std::get<1>(GetParam()); }
  static std::string descriptor() { return from_script(std::get<0>(GetParam()).script); }

  static void check_default() {
    const Harness harness(descriptor(), device());
    EXPECT_EQ(harness.program().pipeline().steps.size(), 1);
    if (device() != "cpu") {
      EXPECT_EQ(harness.program().report({})[0].rendered.schedule, "byte_gemm");
    }
    EXPECT_TRUE(harness.check());
    EXPECT_TRUE(harness.check({.seed = 1, .special_values = true}));
    EXPECT_TRUE(harness.check({.seed = 2, .non_finite = true}));
  }

  static void check_sampled_configs() {
    if (device() == "cpu") GTEST_SKIP() << "its gemm is sampled with the other schedules";
    const std::uint64_t first =
        4 * std::hash<std::string>()(std::get<0>(GetParam()).name + device());
    for (const std::uint64_t seed : {first, first + 2}) {
      const Harness harness(descriptor(), device(), random_configs(seed));
      EXPECT_TRUE(harness.check()) << to_string(harness.program().report({})[0].config);
    }
  }
};

TEST_P(Bytes, GiveTheReferencesResults) { check_default(); }

using SlowBytes = Bytes;
TEST_P(SlowBytes, GiveTheReferencesResults) { check_default(); }

using SlowByteConfigs = Bytes;
TEST_P(SlowByteConfigs, GiveTheReferencesResults) { check_sampled_configs(); }

auto each_of(const std::vector<ByteSpecimen>& specimens, const std::vector<std::string>& devices) {
  return testing::Combine(testing::ValuesIn(specimens), testing::ValuesIn(devices));
}
const auto kByteTestName = [](const auto& entry) {
  return test_name(std::get<0>(entry.param).name + "_" + std::get<1>(entry.param));
};
INSTANTIATE_TEST_SUITE_P(, Bytes, each_of(quick_bytes(), with_architectures({"sim:sm_89"})),
                         kByteTestName);
INSTANTIATE_TEST_SUITE_P(, SlowBytes,
                         each_of(other_bytes(), with_architectures({"sim:sm_75", "sim:sm_89"})),
                         kByteTestName);
INSTANTIATE_TEST_SUITE_P(, SlowByteConfigs,
                         each_of(other_bytes(), with_architectures({"sim:sm_89"})), kByteTestName);
INSTANTIATE_TEST_SUITE_P(SlowMain, SlowByteConfigs,
                         each_of(quick_bytes(), with_architectures({"sim:sm_89"})), kByteTestName);

KERNSMITH_DEVICE_SUITE(ByteProducts);

// The reference's bound for float8 is too wide to show a wrong subnormal beside a large code.
TEST_P(ByteProducts, KeepEveryFloat8Code) {
  for (const std::string& dtype : {kE4m3, std::string("float8_e5m2")}) {
    const Harness harness(from_script(coded_product({dtype, 256}, {kE4m3, 16}, 32)), device());
    Trial trial{.inputs = harness.inputs_of({})};
    std::ranges::fill(trial.inputs[0].bytes, std::byte{0});
    std::ranges::fill(trial.inputs[1].bytes, std::byte{0x38});  // 1
    for (int code = 0; code < 256; ++code)
      trial.inputs[0].bytes[32 * code + code % 32] = std::byte(code);
    const HostTensor y = harness.run(trial)[0];
    for (std::int64_t code = 0; code < 256; ++code) {
      EXPECT_THAT(y.get(16 * code + 5).real(),
                  testing::NanSensitiveDoubleEq(trial.inputs[0].get(32 * code + code % 32).real()))
          << dtype << " " << code;
    }
  }
}

TEST_P(ByteProducts, DoNotWrapWhereTheirSumsAreFloats) {
  constexpr int kSizeK = 33280;  // Times 255^2, it passes 2^31.
  const Harness harness(from_script(coded_product({"uint8", 9}, {"uint8", 9}, kSizeK)), device(),
                        forcing({{"splits", 1}}));
  Trial trial{.inputs = harness.inputs_of({})};
  for (HostTensor& input : trial.inputs) std::ranges::fill(input.bytes, std::byte{0xff});
  EXPECT_NEAR(harness.run(trial)[0].get(80).real() / (255.0 * 255 * kSizeK), 1, 1e-4);
}

// Their scales' product overflows, though no element does.
TEST_P(ByteProducts, SurviveScalesAtBothEndsOfTheirRange) {
  const Harness harness(from_script(coded_product({"int8", 9, 1, 32}, {"int8", 9, 1, 32}, 64)),
                        device());
  Trial trial{.inputs = harness.inputs_of({})};
  const auto fill = [&](int input, double first, double second) {
    HostTensor& tensor = trial.inputs[input];
    for (std::int64_t i = 0; i < tensor.size(); ++i)
      tensor.set(
          i, Scalar::from_real(tensor.dtype, i / (tensor.size() / 18) % 2 == 0 ? first : second));
  };
  fill(0, 0, 3);
  fill(1, 0x1p100, 0x1p-110);
  fill(2, 7, 5);
  fill(3, 0x1p100, 0x1p110);
  EXPECT_EQ(harness.run(trial)[0].get(80).real(), 32 * 3 * 5);
}

}  // namespace
}  // namespace ks::test
