// What fuses into a product, how it rounds, and that it holds at every size.

#include <gmock/gmock.h>

#include "codegen/descriptor/descriptor.h"
#include "codegen/ir/kernel.h"
#include "codegen/reference/inputs.h"
#include "codegen/reference/interpreter.h"
#include "programs.h"
#include "runtime/compile/instruction_set.h"
#include "support/harness.h"

namespace ks::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const std::string kTokens = "m = dim(min=0, opt=1, max=64)\n";

std::vector<std::string> kinds_of(const std::string& script) {
  std::vector<std::string> names;
  for (const Step& step : fuse(parse_descriptor(from_script(script))).steps) {
    names.emplace_back(kind_name(*step.kernel));
  }
  return names;
}

TEST(ProductFusion, NoFormatPutsItsMatrixInMemory) {
  for (const std::string& format : weight_formats()) {
    for (const char* rows : {"1", "2048", "8, 512"}) {
      const Graph graph = parse_descriptor(from_script(linear_layer(format, {rows, 3584, 4608})));
      const Pipeline pipeline = fuse(graph);
      ASSERT_EQ(pipeline.steps.size(), 1) << format;
      EXPECT_THAT(pipeline.slots, testing::IsEmpty()) << format;
      const Kernel& kernel = *pipeline.steps[0].kernel;
      EXPECT_EQ(kernel.product.value().rights[0].factor.dequantized,
                format != "dense" && format != "transposed")
          << format;
      if (std::string_view(rows) != "1") continue;
      for (const Target& target : {Target{.register_bytes = 32}, typical_cuda_target(80)}) {
        const Problem problem{kernel, target, {}};
        EXPECT_LT(render(problem, default_config(problem)).scratch_bytes.constant(),
                  3584 * 4608 / 32)
            << format;
      }
    }
  }
}

// Working out each lane's address makes a product ten times slower.
TEST(ProductFusion, NoFormatIsReadLaneByLane) {
  for (const std::string& format : weight_formats()) {
    for (const char* rows : {"1", "4", "256"}) {
      for (const int group : {32, 64, 128}) {
        const Pipeline pipeline = fuse(parse_descriptor(
            from_script(linear_layer(format, {rows, 3584, 4608, "bfloat16", group}))));
        for (const Target& target : {Target{.register_bytes = 32}, Target{.register_bytes = 64},
                                     typical_cuda_target(80)}) {
          const Problem problem{*pipeline.steps.at(0).kernel, target, {}};
          const RenderedKernel rendered = render(problem, default_config(problem));
          EXPECT_THAT(rendered.gathers,
                      testing::Not(testing::Contains(testing::Pair(testing::_, Gather::Scattered))))
              << format << " in groups of " << group << ", " << rows << " rows";
        }
      }
    }
  }
}

const std::string kBlock = R"(
    x = input(dtype=float16, shape=[m, 48])
    gain = input(dtype=float16, shape=[48])
    gate = input(dtype=float16, shape=[80, 48])
    up = input(dtype=float16, shape=[80, 48])
    down = input(dtype=float16, shape=[48, 80])
    normed = rms_norm(x, gain, normalized_shape=[48])
    gated = linear(normed, gate)
    opened = silu(gated)
    raised = linear(normed, up)
    hidden = mul(opened, raised)
    update = linear(hidden, down)
    add_(x, update)
    output())";

TEST(ProductFusion, ActivationsAndResidualsFollowTheProduct) {
  EXPECT_THAT(kinds_of(kTokens + R"(
      x = input(dtype=bfloat16, shape=[m, 64])
      w = input(dtype=bfloat16, shape=[96, 64])
      bias = input(dtype=bfloat16, shape=[96])
      residual = input(dtype=bfloat16, shape=[m, 96])
      hidden = linear(x, w, bias)
      active = gelu(hidden)
      total = add(active, residual)
      wide = cast(total, dtype=float32)
      output(hidden, wide))"),
              ElementsAre("product"));
  EXPECT_THAT(kinds_of(kTokens + kBlock), ElementsAre("product", "product"));
}

std::string attention(const std::string& queries, int features) {
  return with(R"(
      s = dim(min=0, opt=64, max=200)
      q = input(dtype=float16, shape=[1, 4, $0, $1])
      k = input(dtype=float16, shape=[1, 2, s, $1])
      v = input(dtype=float16, shape=[1, 2, s, $1])
      mask = input(dtype=bool, shape=[$0, s])
      heads = scaled_dot_product_attention(q, k, v, mask, enable_gqa=true)
      y = transpose(heads, dim0=1, dim1=2)
      output(y))",
              {queries, std::to_string(features)});
}

TEST(ProductFusion, AttentionIsOneKernelUnlessItHasWideHeads) {
  EXPECT_THAT(kinds_of(attention("100", 256)), ElementsAre("attention"));
  EXPECT_THAT(kinds_of(attention("1", 64)), ElementsAre("attention"));
  EXPECT_THAT(kinds_of(attention("100", 264)), ElementsAre("product", "row", "product"));
}

KERNSMITH_DEVICE_SUITE(Products);

TEST_P(Products, HoldAtEveryCountOfRows) {
  const Harness harness(from_script(kTokens + linear_layer("int4", {"m", 40, 128})), device());
  for (const int rows : {1, 0, 2, 8, 9, 64})
    EXPECT_TRUE(harness.check({.dims = {{"m", rows}}})) << rows;
}

TEST_P(Products, HoldAtEveryK) {
  const Harness harness(from_script(R"(
      m = dim(min=0, opt=2, max=40)
      k = dim(min=0, opt=64, max=600)
      a = input(dtype=float16, shape=[m, k])
      b = input(dtype=float16, shape=[19, k])
      y = linear(a, b)
      output(y))"),
                        device());
  for (const int rows : {1, 17}) {
    for (const int size_k : {64, 0, 1, 7, 513}) {
      EXPECT_TRUE(harness.check({.dims = {{"m", rows}, {"k", size_k}}})) << rows << " x " << size_k;
    }
  }
}

TEST_P(Products, AttendToAnyCountOfKeys) {
  const Harness harness(from_script(attention("19", 16)), device());
  for (const int keys : {64, 0, 1, 2, 200})
    EXPECT_TRUE(harness.check({.dims = {{"s", keys}}})) << keys;
}

// Whole tiles of keys are hidden at both ends and in the middle, and one query sees nothing.
TEST_P(Products, AttendOnlyToWhatTheMaskShows) {
  for (const int queries : {2, 40}) {
    const Harness harness(from_script(with(R"(
        q = input(dtype=float32, shape=[1, 2, $0, 16])
        k = input(dtype=float32, shape=[1, 1, 601, 16])
        v = input(dtype=float32, shape=[1, 1, 601, 16])
        mask = input(dtype=bool, shape=[$0, 601])
        y = scaled_dot_product_attention(q, k, v, mask, enable_gqa=true)
        output(y))",
                                           {std::to_string(queries)})),
                          device());
    Trial trial{.inputs = harness.inputs_of({})};
    for (const auto& [first, last] : {std::pair(0, 600), {130, 191}, {191, 192}, {600, 600}}) {
      for (int i = 0; i < queries * 601; ++i) {
        const int key = i % 601;
        const bool shown = i >= 601 && key >= first && key <= last && (key < 200 || key > 400);
        trial.inputs[3].set(i, Scalar::from_integer(DType::Bool, shown ? 1 : 0));
      }
      EXPECT_TRUE(harness.check(trial)) << queries << " queries, from " << first;
    }
  }
}

// 257 is not a bfloat16, and neither is any partial sum of 2048 ones past 256.
TEST_P(Products, SumInFloat32AndKeepACastOfPlainWeights) {
  const Harness harness(from_script(R"(
      x = input(dtype=bfloat16, shape=[2048])
      wide = input(dtype=float32, shape=[9, 2048])
      bias = input(dtype=bfloat16, shape=[9])
      w = cast(wide, dtype=bfloat16)
      y = linear(x, w, bias)
      output(y))"),
                        device());
  const auto all = [](DType dtype, std::size_t count, double value) {
    return reals(dtype, std::vector(count, value));
  };
  const Trial trial{.inputs = {all(DType::BFloat16, 2048, 1),
                               shaped({9, 2048}, all(DType::Float32, std::size_t{9} * 2048, 257)),
                               all(DType::BFloat16, 9, -255 * 2048)}};
  EXPECT_TRUE(same_values(harness.run(trial)[0], all(DType::BFloat16, 9, 2048)));
}

TEST_P(Products, ReportAnIndexOutOfRangeInAFactor) {
  const Harness harness(from_script(R"(
      table = input(dtype=float32, shape=[5, 16])
      ids = input(dtype=int64, shape=[2])
      w = input(dtype=float32, shape=[24, 16])
      x = embedding(table, ids)
      y = linear(x, w)
      output(y))"),
                        device());
  EXPECT_TRUE(harness.check());
  Trial trial{.inputs = harness.inputs_of({})};
  trial.inputs[1] = integers(DType::Int64, {0, 5});
  EXPECT_THAT([&] { harness.run(trial); },
              testing::ThrowsMessage<std::exception>(HasSubstr("out of range")));
}

KERNSMITH_DEVICE_SUITE(SlowLayers);

TEST_P(SlowLayers, UpdateTheirInputInPlace) {
  const Harness harness(from_script(kTokens + kBlock), device());
  for (const int rows : {1, 30}) EXPECT_TRUE(harness.check({.dims = {{"m", rows}}})) << rows;
}

TEST_P(SlowLayers, DecodeAgainstAnyCountOfKeys) {
  for (const int splits : {1, 4}) {
    const Harness harness(from_script(attention("1", 32)), device(), forcing({{"splits", splits}}));
    for (const int keys : {64, 0, 1, 199}) {
      EXPECT_TRUE(harness.check({.dims = {{"s", keys}}})) << keys << " in " << splits;
      EXPECT_TRUE(harness.check({.dims = {{"s", keys}}, .special_values = true})) << keys;
    }
  }
}

TEST_P(SlowLayers, AttendFromAnyCountOfQueries) {
  const Harness harness(from_script(kTokens + attention("m", 24)), device());
  for (const int queries : {1, 0, 4, 5, 64})
    EXPECT_TRUE(harness.check({.dims = {{"m", queries}, {"s", 150}}})) << queries;
}

TEST_P(SlowLayers, AttendInMemoryIfTheirHeadsAreWide) {
  EXPECT_TRUE(matches_reference(from_script(attention("3", 264)), device()));
}

TEST(SlowPairs, GiveTheSameProductsHoweverTheFactorsLie) {
  if (std::ranges::count(test_devices(), "cpu") == 0) GTEST_SKIP() << "they are the CPU's";
  std::vector<std::string> scripts = {linear_layer("int4", {"19", 43, 128})};
  for (const char* dtype : {"bfloat16", "int8", "uint8"}) {
    for (const auto& [left, right] : {std::pair("[70, 1]", "[1, 70]"), {"[1, 35]", "[51, 1]"}}) {
      scripts.push_back(with(R"(
          a = input(dtype=$0, shape=[35, 70], strides=$1)
          b = input(dtype=$0, shape=[70, 51], strides=$2)
          y = matmul(a, b)
          output(y))",
                             {dtype, left, right}));
    }
  }
  for (const std::string& script : scripts) {
    const Harness harness(from_script(script), "cpu", forcing({{"pairs", 1}}));
    EXPECT_EQ(harness.program().report({})[0].config.at("pairs"), 1);
    EXPECT_TRUE(harness.check()) << script;
    EXPECT_TRUE(harness.check({.special_values = true})) << script;
  }
}

// K is two stretches and part of a tile, and no side is a multiple of a tile's.
std::vector<std::string> amx_products() {
  std::vector<std::string> scripts = {linear_layer("int4", {"19", 43, 384, "bfloat16"})};
  for (const char* left : {"[550, 1]", "[1, 35]"}) {
    for (const char* right : {"[1, 550]", "[51, 1]"}) {
      scripts.push_back(with(R"(
          a = input(dtype=bfloat16, shape=[35, 550], strides=$0)
          b = input(dtype=bfloat16, shape=[550, 51], strides=$1)
          y = matmul(a, b)
          output(y))",
                             {left, right}));
    }
  }
  return scripts;
}

TEST(Amx, MultipliesHoweverTheFactorsLie) {
  if (!host_instruction_set().has_amx) GTEST_SKIP() << "this CPU has none";
  for (const std::string& script : amx_products()) {
    for (const int registers : {1, 2}) {
      const Harness harness(from_script(script), "cpu",
                            forcing({{"registers", registers}, {"columns", 32 * registers}}));
      EXPECT_EQ(harness.program().report({})[0].config.at("lines"), 32);
      EXPECT_TRUE(harness.check()) << script;
      EXPECT_TRUE(harness.check({.special_values = true})) << script;
    }
  }
}

TEST(SlowAmx, CompilesOnAMachineWithoutIt) {
  const InstructionSet& set = instruction_sets().back();
  if (!set.has_amx) GTEST_SKIP() << "only x86 has it";
  for (const std::string& script : amx_products()) {
    const Graph graph = parse_descriptor(from_script(script));
    const auto steps = fuse(graph).steps;
    const Problem problem{*steps.at(0).kernel, set.applied_to({}), graph.opt_dims()};
    Config config = default_config(problem);
    EXPECT_EQ(config.at("lines"), 32);
    for (const int registers : {1, 2}) {
      config["registers"] = registers;
      EXPECT_NO_THROW(host_compiler(set)->compile(render(problem, config).source)) << script;
    }
  }
}

TEST(SlowPairs, CompileToTheirOwnInstructions) {
  const std::span<const InstructionSet> sets = instruction_sets();
  if (sets.size() == 1) GTEST_SKIP() << "they are x86's";
  for (const auto& [dtype, name] : {std::pair("int8", "avx512vnni"), {"bfloat16", "avx512bf16"}}) {
    const Pipeline pipeline =
        fuse(parse_descriptor(from_script(linear_layer("dense", {"40", 50, 64, dtype}))));
    const Problem problem{*pipeline.steps[0].kernel, {.register_bytes = 64}, {}};
    Config config = default_config(problem);
    config.at("pairs") = 1;
    const auto with_it = std::ranges::find(sets, name, &InstructionSet::name);
    const auto code_for = [source = render(problem, config).source](const InstructionSet& set) {
      return host_compiler(set)->compile(source).code;
    };
    EXPECT_TRUE(code_for(with_it[0]) != code_for(with_it[-1])) << name;
  }
}

// The bounds are what makes every other test here able to fail.
TEST(ProductReference, RejectsAMissingTerm) {
  // The last one's scales are not in the layer's type, and so its bounds are wider.
  for (const auto& [format, size_k] :
       {std::pair("dense", 4096), {"int4_with_zeros", 4096}, {"int4_in_blocks", 1024}}) {
    const Graph graph = parse_descriptor(from_script(linear_layer(format, {"1", 32, size_k})));
    std::vector<HostTensor> inputs = reference::generate_inputs(graph, {});
    const auto result = [&] {
      return reference::interpret(graph, {}, reference::bind_inputs(graph, inputs),
                                  {&graph.outputs[0].node, 1})[0];
    };
    inputs.end()[-2].set(size_k - 1, Scalar::from_real(DType::BFloat16, 1));
    const reference::Estimate expected = result();
    inputs.end()[-2].set(size_k - 1, Scalar::from_real(DType::BFloat16, 0));
    EXPECT_TRUE(reference::mismatch(result().value, expected)) << format;
  }
}

}  // namespace
}  // namespace ks::test
