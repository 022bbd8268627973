// Each schedule gives the reference's results, at ragged sizes and across its search space.

#include <gmock/gmock.h>

#include "programs.h"
#include "support/harness.h"

namespace ks::test {
namespace {

struct Specimen {
  std::string name;
  std::string script;
};

std::ostream& operator<<(std::ostream& out, const Specimen& specimen) {
  return out << specimen.name;
}

std::string product(const std::string& dtype, const std::string& left, const std::string& right) {
  return with("a = input(dtype=$0, $1)\nb = input(dtype=$0, $2)\ny = matmul(a, b)\noutput(y)",
              {dtype, left, right});
}

std::string attention(const std::string& dtype, const std::string& query, const std::string& keys,
                      const std::string& values, const std::string& options,
                      const std::string& more = "") {
  return with(R"(
      q = input(dtype=$0, shape=[$1])
      k = input(dtype=$0, shape=[$2])
      v = input(dtype=$0, shape=[$3])
      $5
      y = scaled_dot_product_attention(q, k, v$4)
      output(y))",
              {dtype, query, keys, values, options, more});
}

// One for each schedule.
const std::vector<Specimen> kQuick = {
    {"Int4Gemv", linear_layer("int4_with_zeros", {"3", 37, 384})},
    {"BlockGemv", linear_layer("int4_in_blocks", {"1", 37, 352, "float16"})},
    {"DenseGemv", linear_layer("dense", {"1", 45, 203, "float16"})},
    {"ColumnGemv", linear_layer("int4_down_columns", {"2", 75, 192, "float16", 64})},
    {"HalfGemm", linear_layer("dense", {"70", 101, 200})},
    {"Int4Gemm", linear_layer("int4", {"33", 70, 256, "float16"})},
    {"TransposedGemm",
     product("float32", "shape=[2, 37, 45], strides=[1665, 1, 37]", "shape=[45, 70]")},
    {"CausalAttention", attention("bfloat16", "1, 4, 75, 64", "1, 2, 110, 64", "1, 2, 110, 64",
                                  ", is_causal=true, enable_gqa=true")},
    {"Decoding", attention("float16", "1, 6, 1, 40", "1, 2, 531, 40", "1, 2, 531, 21",
                           ", mask, enable_gqa=true", "mask = input(dtype=bool, shape=[1, 531])")},
};

std::vector<Specimen> all_specimens() {
  std::vector<Specimen> all = {
      {"MatrixTimesVector", product("float32", "shape=[70, 131]", "shape=[131]")},
      {"LongDepth", linear_layer("int4", {"5", 20, 9216, "bfloat16", 32})},
      {"Dot", product("float16", "shape=[3001]", "shape=[3001]")},
      {"TinyBatches", product("float32", "shape=[50, 3, 4]", "shape=[50, 4, 2]")},
      {"BatchedGemv",
       product("bfloat16", "shape=[3, 2, 77]", "shape=[3, 77, 41], strides=[3157, 1, 77]")},
      {"BatchedColumnGemv", product("bfloat16", "shape=[3, 5, 77]", "shape=[3, 77, 41]")},
      {"BroadcastBatches", product("float16", "shape=[2, 1, 40, 24]", "shape=[3, 24, 56]")},
      {"HalvesAcross", product("float16", "shape=[72, 40], strides=[1, 72]", "shape=[40, 136]")},
      {"PaddedRows",
       product("float16", "shape=[50, 43], strides=[48, 1]", "shape=[43, 21], strides=[24, 1]")},
      {"Float64", product("float64", "shape=[35, 29]", "shape=[29, 51]")},
      {"Float64Gemv", product("float64", "shape=[35, 29]", "shape=[29]")},
      {"Int8", product("int8", "shape=[35, 70]", "shape=[70, 51], strides=[1, 70]")},
      {"Int8Gemv", product("int8", "shape=[2, 70]", "shape=[70, 51], strides=[1, 70]")},
      {"Int64", product("int64", "shape=[3, 19]", "shape=[19, 21]")},
      {"Nf4InFloat32", linear_layer("nf4", {"1", 21, 256, "float32", 64})},
      {"SmallGroups", linear_layer("int4_with_zeros", {"1", 21, 96, "float32", 16})},
      {"OddGroups", linear_layer("int4", {"2", 21, 72, "bfloat16", 24})},
      {"MaskedAttention", attention("float16", "2, 2, 37, 40", "2, 2, 131, 40", "2, 2, 131, 21",
                                    ", mask", "mask = input(dtype=bool, shape=[2, 1, 37, 131])")},
      {"BiasedAttention",
       attention("float32", "3, 70, 19", "1, 53, 19", "1, 53, 72", ", bias, scale=0.3",
                 "bias = input(dtype=float32, shape=[3, 1, 53])")},
      {"CausalDecoding",
       attention("float32", "3, 7, 19", "3, 90, 19", "3, 90, 128", ", is_causal=true")},
      {"LongDecoding", attention("bfloat16", "1, 128", "2100, 128", "2100, 128", "")},
      {"WideAttention", attention("float16", "130, 128", "70, 128", "70, 128", ", is_causal=true")},
  };
  for (const std::string& format : weight_formats()) {
    all.push_back({format + "_gemv", linear_layer(format, {"1", 43, 256, "bfloat16", 64})});
    all.push_back({format + "_gemm", linear_layer(format, {"19", 43, 128, "bfloat16", 32})});
  }
  return all;
}

class Schedules : public testing::TestWithParam<std::tuple<Specimen, std::string>> {
 protected:
  static const std::string& device() { return std::get<1>(GetParam()); }
  static std::string descriptor() { return from_script(std::get<0>(GetParam()).script); }

  static void check_default() {
    const Harness harness(descriptor(), device());
    const Pipeline& pipeline = harness.program().pipeline();
    EXPECT_EQ(pipeline.steps.size(), 1);
    EXPECT_THAT(pipeline.slots, testing::IsEmpty());
    EXPECT_TRUE(harness.check());
    EXPECT_TRUE(harness.check({.seed = 1, .special_values = true}));
    EXPECT_TRUE(harness.check({.seed = 2, .non_finite = true}));
  }

  static void check_random_configs(int first_seed, int count) {
    for (int seed = first_seed; seed < first_seed + count; ++seed) {
      const Harness harness(descriptor(), device(), random_configs(seed));
      EXPECT_TRUE(harness.check()) << to_string(harness.program().report({})[0].config);
    }
  }
};

TEST_P(Schedules, RunAsOneKernel) { check_default(); }
TEST_P(Schedules, RunInARandomConfig) { check_random_configs(0, 1); }

using SlowSchedules = Schedules;
TEST_P(SlowSchedules, RunWhenMisaligned) {
  EXPECT_TRUE(matches_reference(descriptor(), device(), {.offset = 1}));
}
TEST_P(SlowSchedules, RunInASampleOfTheirSearchSpace) { check_random_configs(1, 4); }

using SlowProducts = Schedules;
TEST_P(SlowProducts, RunAsOneKernel) { check_default(); }

// Turing has no cp.async, a shorter mma, and none for bfloat16.
using SlowTuring = Schedules;
TEST_P(SlowTuring, RunsEachSchedule) { check_default(); }

std::vector<std::string> turing() {
  return std::ranges::count(test_devices(), "sim") != 0 ? std::vector<std::string>{"sim:sm_75"}
                                                        : std::vector<std::string>{};
}
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(SlowTuring);

auto on(const std::vector<std::string>& devices, const std::vector<Specimen>& specimens) {
  return testing::Combine(testing::ValuesIn(specimens), testing::ValuesIn(devices));
}
const auto kName = [](const auto& entry) {
  return test_name(std::get<0>(entry.param).name + "_" + std::get<1>(entry.param));
};
INSTANTIATE_TEST_SUITE_P(, Schedules, on(test_devices(), kQuick), kName);
INSTANTIATE_TEST_SUITE_P(, SlowSchedules, on(test_devices(), kQuick), kName);
INSTANTIATE_TEST_SUITE_P(, SlowProducts, on(test_devices(), all_specimens()), kName);
INSTANTIATE_TEST_SUITE_P(, SlowTuring, on(turing(), kQuick), kName);

}  // namespace
}  // namespace ks::test
