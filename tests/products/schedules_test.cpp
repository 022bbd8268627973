// Each schedule gives the reference's results, at ragged sizes and across its search space.

#include <gmock/gmock.h>

#include "codegen/schedules/products/schedules.h"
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
    {"CappedWideAttention", attention("float16", "2, 40, 256", "2, 75, 256", "2, 75, 200",
                                      ", softcap=1.5, is_causal=true")},
};

std::vector<Specimen> all_specimens() {
  std::vector<Specimen> all = {
      {"MatrixTimesVector", product("float32", "shape=[70, 131]", "shape=[131]")},
      {"LongK", linear_layer("int4", {"5", 20, 9216, "bfloat16", 32})},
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
      {"WideDecoding", attention("bfloat16", "1, 8, 2, 256", "1, 2, 333, 256", "1, 2, 333, 256",
                                 ", enable_gqa=true")},
      {"WideFloat32Attention", attention("float32", "37, 192", "50, 192", "50, 256", "")},
      {"WideFloat32Decoding",
       attention("float32", "3, 256", "150, 256", "150, 130", ", softcap=0.5")},
      {"CappedAndBiased",
       attention("bfloat16", "2, 20, 80", "2, 90, 80", "2, 90, 96", ", bias, softcap=2",
                 "bias = input(dtype=float32, shape=[20, 90])")},
      {"NegativeScale",
       attention("float16", "40, 32", "200, 32", "200, 32", ", is_causal=true, scale=-0.4")},
      {"SharpAttention", attention("float16", "20, 32", "300, 32", "300, 32", ", scale=3")},
      {"ManyQueriesForAKey",
       attention("float16", "1, 40, 1, 64", "1, 1, 700, 64", "1, 1, 700, 64", ", enable_gqa=true")},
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

// Defaults take these only for problems that are too large to simulate.
KERNSMITH_DEVICE_SUITE(LargeTiles);

void check_on_cuda(const std::string& device, const std::string& script, const Config& settings) {
  if (shared_device(device)->target().sm < 80) GTEST_SKIP() << "the tiles are for sm_80 and later";
  const Harness harness(from_script(script), device, forcing(settings));
  EXPECT_THAT(harness.program().report({})[0].config, testing::IsSupersetOf(settings));
  EXPECT_TRUE(harness.check());
  EXPECT_TRUE(harness.check({.seed = 1, .non_finite = true}));
}

TEST_P(LargeTiles, Multiply) {
  check_on_cuda(device(), linear_layer("dense", {"150", 270, 200}),
                {{"rows", 128},
                 {"columns", 256},
                 {"depth", 32},
                 {"stages", 4},
                 {"warp_rows", 64},
                 {"warp_columns", 64}});
}

TEST_P(LargeTiles, Attend) {
  check_on_cuda(device(),
                attention("float16", "150, 128", "200, 128", "200, 128", ", is_causal=true"),
                {{"rows", 128}, {"keys", 64}});
}

const Config kDequantizeFirst{{"schedule", schedule_number("dequantize_first").value()}};

TEST_P(LargeTiles, MultiplyByAMatrixThatIsDequantizedFirst) {
  Config in_splits = kDequantizeFirst;
  in_splits["splits"] = 2;
  check_on_cuda(device(), linear_layer("int4_in_blocks", {"70", 75, 352, "float16"}), in_splits);
}

// Multiplying by the identity shows each weight, which the gemm makes two at a time.
TEST_P(LargeTiles, RoundEachWeightOnce) {
  if (shared_device(device())->target().sm < 80) GTEST_SKIP() << "it does not round them all";
  for (const auto& [codes, dtype] : {std::pair("int8", "float16"), {"uint8", "bfloat16"}}) {
    const std::string weights = with(R"(
        bytes = input(dtype=$0, shape=[24, 96])
        zero = input(dtype=uint8, shape=[24, 1])
        scale = input(dtype=$1, shape=[24, 1])
        codes = bitwise_and(bytes, $2)
        small = bitwise_and(zero, 127)
        levels = cast(codes, dtype=$1)
        centred = sub(levels, small)
        w = mul(centred, scale)
        )",
                                     {codes, dtype, codes[0] == 'u' ? "127" : "-1"});
    const Harness layer(
        from_script(
            weights +
            with("x = input(dtype=$0, shape=[96, 96])\ny = linear(x, w)\noutput(y)", {dtype})),
        device());
    EXPECT_THAT(layer.program().report({})[0].rendered.source, testing::HasSubstr("dequantized("));
    Trial trial{.inputs = layer.inputs_of({})};
    HostTensor& x = trial.inputs[3];
    for (std::int64_t i = 0; i < x.size(); ++i)
      x.set(i, Scalar::from_real(x.dtype, i % 97 == 0 ? 1 : 0));
    const Harness dequantizer(from_script(weights + "y = t(w)\noutput(y)"), "cpu");
    EXPECT_EQ(
        reals_of(layer.run(trial)[0]),
        reals_of(dequantizer.expect({.inputs = {trial.inputs.begin(), trial.inputs.end() - 1}})[0]
                     .value));
  }
}

KERNSMITH_DEVICE_SUITE(SlowLargeTiles);

TEST_P(SlowLargeTiles, DequantizeAnyLayoutFirst) {
  for (const char* format : {"int4_down_columns", "int4_in_listed_groups", "int3", "codebook"})
    check_on_cuda(device(), linear_layer(format, {"67", 43, 96, "bfloat16", 32}), kDequantizeFirst);
  check_on_cuda(device(), linear_layer("nf4", {"67", 43, 96, "float32", 32}), kDequantizeFirst);
}

// A norm, a gate and its up projection, and a third product beside them.
TEST_P(SlowLargeTiles, DequantizeEachPartOfALayerFirst) {
  const std::string matrix = R"(
      $0_codes = input(dtype=int8, shape=[$1, 160])
      $0_scale = input(dtype=float16, shape=[$1, 1], range=[0.001, 0.01])
      $0_matrix = mul($0_codes, $0_scale)
      $0 = linear(normed, $0_matrix)
      )";
  const std::string script =
      "x = input(dtype=float16, shape=[70, 160])\nnormed = rms_norm(x, normalized_shape=[160])" +
      with(matrix, {"gate", "72"}) + with(matrix, {"up", "72"}) + with(matrix, {"other", "40"}) +
      "y = mul(gate, up)\noutput(y, other)";
  check_on_cuda(device(), script, kDequantizeFirst);
}

TEST_P(SlowLargeTiles, ServeRowsThatGrowPastAThousand) {
  const std::string rows = "m = dim(min=0, opt=1, max=1100)\n";
  for (const std::string& script : {integer_layer("int8", {"m", 40, 64, "float16"}),
                                    attention("float16", "m, 32", "70, 32", "70, 32", "")}) {
    const Harness harness(from_script(rows + script), device());
    for (const int count : {0, 9, 1024, 1025})
      EXPECT_TRUE(harness.check({.dims = {{"m", count}}})) << count;
  }
}

// A score this large cancels against the greatest only if it is subtracted before it is scaled.
KERNSMITH_DEVICE_SUITE(HugeScores);

TEST_P(HugeScores, ChooseTheGreatestKey) {
  constexpr int kKeys = 300, kGreatest = 70;
  const Harness harness(
      from_script(attention("bfloat16", "20, 16", "300, 16", "300, 16", ", scale=0.3")), device());
  Trial trial{.inputs = harness.inputs_of({})};
  for (std::int64_t i = 0; i < std::int64_t{kKeys} * 16; ++i) {
    if (i < trial.inputs[0].size()) trial.inputs[0].set(i, Scalar::from_real(DType::BFloat16, 3e7));
    // The greatest comes again in later tiles, with the same values.
    const bool is_greatest = i / 16 % 100 == kGreatest;
    trial.inputs[1].set(i, Scalar::from_real(DType::BFloat16, is_greatest ? 7e6 : 5e6));
    trial.inputs[2].set(i, Scalar::from_real(DType::BFloat16, is_greatest ? 2 : -1));
  }
  EXPECT_THAT(reals_of(harness.run(trial)[0]), testing::Each(2));
}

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
