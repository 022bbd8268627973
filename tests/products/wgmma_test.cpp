// The gemm for sm_90. Nothing runs it unless a search or a test asks for it.

#include <gmock/gmock.h>

#include <random>

#include "codegen/descriptor/descriptor.h"
#include "codegen/schedules/products/schedules.h"
#include "programs.h"
#include "runtime/bundle/bundle.h"
#include "runtime/bundle/make_bundle.h"
#include "runtime/program/tuning_key.h"
#include "support/harness.h"

namespace ks::test {
namespace {

const std::int64_t kWgmma = schedule_number("wgmma_gemm").value();

Config wgmma_with(Config settings = {}) {
  settings.emplace(kSchedule, kWgmma);
  return settings;
}

struct WgmmaSpecimen {
  std::string name;
  std::string script;
  int maps = 2;  // How many factors TMA must copy.
  Config settings;
};

std::ostream& operator<<(std::ostream& out, const WgmmaSpecimen& specimen) {
  return out << specimen.name;
}

std::string halves(const std::string& left, const std::string& right) {
  return with(
      "a = input(dtype=float16, $0)\nb = input(dtype=float16, $1)\ny = matmul(a, b)\noutput(y)",
      {left, right});
}

const char* const kFloat8 = "float8_e4m3fn";

// A norm, two products that meet in a gate, and a sibling with a residual.
const char* const kGatedLayer = R"(
    x = input(dtype=bfloat16, shape=[70, 136])
    gain = input(dtype=bfloat16, shape=[136])
    gate = input(dtype=bfloat16, shape=[100, 136])
    up = input(dtype=bfloat16, shape=[100, 136])
    other = input(dtype=bfloat16, shape=[136, 136])
    h = rms_norm(x, gain, normalized_shape=[136], eps=1e-5)
    g = linear(h, gate)
    u = linear(h, up)
    s = silu(g)
    y = mul(s, u)
    o = linear(h, other)
    z = add(o, x)
    output(y, z))";

std::vector<WgmmaSpecimen> quick_wgmmas() {
  return {
      {"Dense",
       linear_layer("dense", {"150", 267, 328}),
       2,
       {{"rows", 128}, {"columns", 256}, {"stages", 3}}},
      {"Int4",
       linear_layer("int4_with_zeros", {"70", 139, 384, "float16"}),
       1,
       {{"rows", 256}, {"columns", 128}, {"stages", 3}}},
      {"Float8Blocks", coded_product({kFloat8, 37, 1, 128}, {kFloat8, 150, 128, 128}, 400)},
      {"MoreTilesThanBlocks",
       halves("shape=[135, 16, 72], strides=[1152, 1, 16]", "shape=[135, 72, 24]")},
      {"GatedLayer", kGatedLayer, 6},
  };
}

std::vector<WgmmaSpecimen> other_wgmmas() {
  std::vector<WgmmaSpecimen> all = {
      {"BothAcross", halves("shape=[264, 75], strides=[1, 264]", "shape=[75, 200]")},
      {"PaddedRows", halves("shape=[50, 43], strides=[48, 1]", "shape=[43, 21], strides=[24, 1]")},
      {"OddRows", halves("shape=[70, 203]", "shape=[203, 72]"), 1},
      {"OddColumns", halves("shape=[70, 200]", "shape=[200, 75]"), 1},
      {"FlatBatches", halves("shape=[3, 50, 72]", "shape=[72, 40]")},
      {"BroadcastBatches", halves("shape=[2, 3, 40, 24]", "shape=[3, 24, 56]"), 1},
      {"LongK", linear_layer("dense", {"33", 70, 2120}), 2, {{"splits", 8}}},
      {"Float8ByTensor", coded_product({"float8_e5m2", 70, 70, 272}, {kFloat8, 45, 45, 272}, 272)},
      {"Float8ByRow", coded_product({kFloat8, 140, 1, 1040}, {"float8_e5m2", 133, 1, 1040}, 1040)},
      {"Float8ByGroup", coded_product({kFloat8, 70, 1, 256}, {kFloat8, 75, 1, 128}, 400)},
      {"Float8Unscaled", coded_product({"float8_e5m2", 130, 1, 0}, {"float8_e5m2", 72, 1, 0}, 160)},
  };
  for (const char* format :
       {"int3", "nf4", "int4_down_columns", "int4_in_blocks", "int8", "float8"})
    all.push_back({format, linear_layer(format, {"70", 140, 384}), 1});
  return all;
}

int maps_in(const RenderedKernel& rendered) {
  return static_cast<int>(std::ranges::count(
      rendered.launches.at(0).arguments, KernelArgument::Kind::TensorMap, &KernelArgument::kind));
}

class Wgmma : public testing::TestWithParam<std::tuple<WgmmaSpecimen, std::string>> {
 protected:
  static const WgmmaSpecimen& specimen() { return std::get<0>(GetParam()); }
  static const std::string& device() { return std::get<1>(GetParam()); }

  void SetUp() override {
    if (shared_device(device())->target().sm != 90) GTEST_SKIP() << "it needs sm_90";
  }

  static void check(const ProgramOptions& options) {
    const Harness harness(from_script(specimen().script), device(), options);
    const auto reports = harness.program().report({});
    ASSERT_EQ(reports.size(), 1);
    SCOPED_TRACE(to_string(reports[0].config));
    EXPECT_EQ(maps_in(reports[0].rendered), specimen().maps);
    EXPECT_TRUE(harness.check());
    EXPECT_TRUE(harness.check({.seed = 1, .non_finite = true}));
  }
};

TEST_P(Wgmma, GivesTheReferencesResults) { check(forcing(wgmma_with(specimen().settings))); }

using SlowWgmma = Wgmma;

TEST_P(SlowWgmma, GivesTheReferencesResultsInSampledConfigs) {
  check(forcing(wgmma_with(specimen().settings)));
  std::mt19937_64 random(std::hash<std::string>()(specimen().name));
  const auto sample = [&](std::size_t, const Problem& problem, const Config&) {
    const SearchSpace space = search_spaces(problem).back();
    Config config;
    while (config.empty() || !objection_to(problem, config).empty()) {
      for (const auto& [name, values] : space) config[name] = values[random() % values.size()];
    }
    return std::optional(config);
  };
  for (int draw = 0; draw < 2; ++draw) check({.force = sample});
}

auto on_hoppers(const std::vector<WgmmaSpecimen>& specimens) {
  std::vector<std::string> devices = test_devices();
  std::erase(devices, "cpu");
  std::ranges::replace(devices, std::string("sim"), std::string("sim:sm_90"));
  return testing::Combine(testing::ValuesIn(specimens), testing::ValuesIn(devices));
}
const auto kWgmmaTestName = [](const auto& entry) {
  return test_name(std::get<0>(entry.param).name + "_" + std::get<1>(entry.param));
};
INSTANTIATE_TEST_SUITE_P(, Wgmma, on_hoppers(quick_wgmmas()), kWgmmaTestName);
INSTANTIATE_TEST_SUITE_P(, SlowWgmma, on_hoppers(other_wgmmas()), kWgmmaTestName);
INSTANTIATE_TEST_SUITE_P(SlowMain, SlowWgmma, on_hoppers(quick_wgmmas()), kWgmmaTestName);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Wgmma);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(SlowWgmma);

TEST(WgmmaGemm, IsOfferedOnlyOnSm90AndIsNeverADefault) {
  for (const WgmmaSpecimen& specimen : quick_wgmmas()) {
    const Pipeline pipeline = fuse(parse_descriptor(from_script(specimen.script)));
    for (const int sm : {89, 90, 100}) {
      const Problem problem{*pipeline.steps.at(0).kernel, typical_cuda_target(sm), {}};
      EXPECT_EQ(default_configs(problem).back().at("schedule") == kWgmma, sm == 90) << specimen;
      EXPECT_THAT(render(problem, default_config(problem)).source + render_general(problem).source,
                  testing::Not(testing::HasSubstr("wgmma")));
    }
  }
}

const char* const kVaryingProduct = R"(
    m = dim(min=0, opt=40, max=300)
    k = dim(min=0, opt=72, max=300)
    x = input(dtype=float16, shape=[m, k])
    w = input(dtype=float16, shape=[48, k])
    y = linear(x, w)
    output(y))";

TEST(WgmmaGemm, LeavesWhatTmaCannotCopyToTheGeneralVariant) {
  const Harness harness(from_script(kVaryingProduct), "sim:sm_90", forcing(wgmma_with()));
  EXPECT_EQ(maps_in(harness.program().report({200, 136})[0].rendered), 2);
  for (const auto& [m, k] : {std::pair{40, 72}, {200, 136}, {1, 8}, {40, 75}, {0, 72}, {40, 0}})
    EXPECT_TRUE(harness.check({.dims = {{"m", m}, {"k", k}}, .may_compare_little = true}))
        << m << " " << k;
  EXPECT_TRUE(harness.check({.offset = 1}));
}

TEST(WgmmaGemm, AWinnerGoesIntoABundleThatLaterGpusStillRun) {
  const std::string descriptor = from_script(halves("shape=[40, 72]", "shape=[72, 48]"));
  const std::shared_ptr<Device> hopper = shared_device("sim:sm_90");
  const Step step = fuse(parse_descriptor(descriptor)).steps.at(0);
  Config config = default_configs({*step.kernel, hopper->target(), {}}).back();
  config["stages"] = 2;  // So that its shared memory is no obstacle.
  ASSERT_TRUE(
      private_store()->put_winner({.key = tuning_key(step, {}, hopper->info()), .config = config}));
  const std::vector destinations{Destination::of(hopper)};
  const Bundle bundle =
      parse_bundle(write_bundle(make_bundle(descriptor, destinations, private_store())));

  ASSERT_EQ(bundle.codes.size(), 2);
  const RenderedKernel& read = bundle.codes[0].plan.kernels.at(0).base->rendered;
  const TensorMap<std::int64_t> map = evaluate(*read.launches.at(0).arguments.back().map, {});
  EXPECT_THAT(map, testing::FieldsAre(2, 64, 0, std::array<std::int64_t, 3>{48, 72, 1},
                                      std::array<std::int64_t, 2>{96, 96}));
  EXPECT_TRUE(bundle.codes[0].fits(hopper->target()));
  EXPECT_FALSE(bundle.codes[0].fits(typical_cuda_target(100)));
  EXPECT_TRUE(bundle.codes[1].fits(typical_cuda_target(100)));
}

TEST(SlowWgmmaGemm, PtxasNeitherSpillsNorSerialisesItsProducts) {
  for (const std::string& script :
       {linear_layer("dense", {"4096", 4096, 4096}),
        linear_layer("transposed", {"4096", 4096, 4096, "float16"}),
        linear_layer("dense", {"256", 4096, 4096}),
        linear_layer("int4", {"4096", 4096, 4096, "float16"}),
        linear_layer("int4_with_zeros", {"4096", 4096, 4096}),
        linear_layer("nf4", {"64", 4096, 4096}),
        coded_product({kFloat8, 4096, 1, 128}, {kFloat8, 4096, 128, 128}, 4096),
        coded_product({kFloat8, 4096, 1, 4096}, {kFloat8, 4096, 1, 4096}, 4096),
        std::string(kGatedLayer)}) {
    const Pipeline pipeline = fuse(parse_descriptor(from_script(script)));
    const Problem problem{*pipeline.steps.at(0).kernel, typical_cuda_target(90), {}};
    const Config config = default_configs(problem).back();
    const Binary binary = cuda_compiler(90)->compile(render(problem, config).source);
    SCOPED_TRACE(to_string(config) + "\n" + binary.log);
    EXPECT_THAT(binary.ptx, testing::HasSubstr("wgmma.mma_async"));
    EXPECT_EQ(resources_of(binary).spill_bytes + resources_of(binary).stack_bytes, 0);
    // These are its words for a wait or a fence that it adds, and for setmaxnreg that it drops.
    EXPECT_THAT(binary.log, testing::Not(testing::ContainsRegex("serialized|injected|ignored")));
  }
}

}  // namespace
}  // namespace ks::test
