// Quantised matrices: which schedule they get, how exact that is, and what it reads.

#include <gmock/gmock.h>

#include <cmath>

#include "codegen/descriptor/descriptor.h"
#include "codegen/render/remarks.h"
#include "codegen/schedules/products/schedules.h"
#include "programs.h"
#include "runtime/program/sized_kernel.h"
#include "support/harness.h"

namespace ks::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// A script's last kernel, on one target.
struct Planned {
  explicit Planned(const std::string& script, Target target = {.register_bytes = 64})
      : graph(parse_descriptor(from_script(script))),
        pipeline(fuse(graph)),
        problem{*pipeline.steps.back().kernel, target, graph.opt_dims()} {}

  RenderedKernel rendered() const { return render(problem, default_config(problem)); }
  std::vector<std::string> remarks() const {
    return remarks_on(graph, pipeline, pipeline.steps.back(), rendered(), problem);
  }

  Graph graph;
  Pipeline pipeline;
  Problem problem;
};

const std::vector<Target> kTargets = {{.register_bytes = 16},
                                      {.register_bytes = 32},
                                      {.register_bytes = 64},
                                      typical_cuda_target(80)};

TEST(QuantizedSchedules, FollowTheCodesWhereverTheScalesLie) {
  for (const std::string& format : weight_formats()) {
    const bool across = format == "transposed" || format == "int4_down_columns" ||
                        format == "int4_in_listed_groups";
    // A table for each row is not a group's, and a codebook's weights have no codes of their own.
    const bool is_plain = format == "dense" || format == "table2" || format == "codebook";
    for (const Target& target : kTargets) {
      EXPECT_EQ(
          Planned(linear_layer(format, {"1", 512, 1024, target.is_cuda() ? "float32" : "bfloat16"}),
                  target)
              .rendered()
              .schedule,
          across     ? "column_gemv"
          : is_plain ? "gemv"
                     : "quantized_gemv")
          << format;
    }
  }
}

TEST(QuantizedSchedules, CompeteAndAreNamedByTheirConfigs) {
  const Planned layer(linear_layer("int4", {"2", 512, 1024}));
  std::vector<std::string> names;
  for (const Config& config : default_configs(layer.problem)) {
    names.push_back(render(layer.problem, config).schedule);
    EXPECT_THAT(to_string(config), testing::StartsWith("schedule=" + names.back() + " "));
  }
  EXPECT_THAT(names, ElementsAre("quantized_gemv", "gemv", "gemm"));

  Config config = default_config(layer.problem);
  config["schedule"] = schedule_number("column_gemv").value();
  EXPECT_EQ(objection_to(layer.problem, config),
            "schedule must be one of quantized_gemv, gemv, gemm");
}

TEST(QuantizedSchedules, ServeWinnersThatNameNone) {
  const Config gemv{{"depth", 2048}, {"lines", 2},    {"prefetch", 0}, {"step", 64},
                    {"threads", 1},  {"tile", 65536}, {"vectors", 1},  {"width", 32}};
  EXPECT_EQ(render(Planned(linear_layer("dense", {"1", 512, 1024})).problem, gemv).schedule,
            "gemv");
  const Config gemm{{"columns", 64}, {"depth", 64},        {"rows", 16},      {"splits", 2},
                    {"stages", 3},   {"warp_columns", 32}, {"warp_rows", 16}, {"width", 8}};
  const Planned across(linear_layer("transposed", {"1", 512, 1024}), typical_cuda_target(80));
  EXPECT_EQ(render(across.problem, gemm).schedule, "gemm");
}

TEST(QuantizedSchedules, DoNotDependOnWhichCountOfRowsCameFirst) {
  const auto layer = [](const std::string& opt) {
    return "m = dim(min=1, opt=" + opt + ", max=4096)\n" + linear_layer("int4", {"m", 512, 1024});
  };
  for (const char* opt : {"1", "2", "5", "512"}) {
    const Planned first(layer(opt));
    const auto classes = render_row_classes(first.problem);
    EXPECT_EQ(classes.size(), 3);
    for (const std::int64_t rows : {1, 2, 3, 8, 9, 4096}) {
      Config chosen = default_config(first.problem);
      for (const auto& [config, rendered] : classes) {
        if (std::ranges::all_of(rendered.guards, [&](const Expr& guard) {
              return guard.evaluate(DimValues{rows}) == 0;
            }))
          chosen = config;
      }
      EXPECT_EQ(value_text("schedule", chosen["schedule"]), rows <= 8 ? "quantized_gemv" : "gemm");
      EXPECT_TRUE(rows > 2 || chosen["vectors"] == rows) << rows << " rows after " << opt;
    }
  }
}

TEST(AttentionSchedules, ShareOutTheKeysOfAFewQueriesWhicheverCountCameFirst) {
  for (const char* opt : {"1", "512"}) {
    for (const Target& target : {Target{.processors = 8}, typical_cuda_target(80)}) {
      const Planned first(with(R"(
          m = dim(min=1, opt=$0, max=4096)
          q = input(dtype=float16, shape=[4, m, 64])
          k = input(dtype=float16, shape=[2, 4096, 64])
          y = scaled_dot_product_attention(q, k, k, enable_gqa=true)
          output(y))",
                               {opt}),
                          target);
      auto variants = render_row_classes(first.problem);
      variants.emplace_back(default_config(first.problem), first.rendered());
      variants.emplace_back(Config(), render_general(first.problem));
      for (const std::int64_t queries : {1, 512}) {
        const auto chosen = std::ranges::find_if(
            variants, [&](const auto& variant) { return accepts(variant.second, {queries}); });
        EXPECT_EQ(chosen->second.launches.size(), queries == 1 ? 2 : 1) << opt << ", " << queries;
      }
    }
  }
}

TEST(Remarks, SayWhyAMatrixReachesMemoryOrIsGathered) {
  EXPECT_THAT(Planned(linear_layer("int4_in_blocks", {"1", 512, 1024})).remarks(), ElementsAre());
  EXPECT_EQ(shape_text(Planned(linear_layer("int4", {"3", 512, 1024})).problem),
            "M=3 N=512 K=1024");
  const std::string layer = R"(
      x = input(dtype=float32, shape=[1, 1024])
      codes = input(dtype=int8, shape=[512, 1024])
      order = input(dtype=int64, shape=[1024])
      levels = cast(codes, dtype=float32)
      w = $0
      y = linear(x, w)
      output(y))";
  EXPECT_THAT(Planned(with(layer, {"tanh(levels)"})).remarks(),
              ElementsAre(testing::AllOf(HasSubstr("written to memory"),
                                         HasSubstr("tanh 'w') is a math function"))));
  EXPECT_THAT(Planned(with(layer, {"index_select(levels, order, dim=1)"})).remarks(),
              testing::Contains(HasSubstr(
                  "lane by lane (codes: int8[512, 1024]), because its positions are read")));
}

KERNSMITH_DEVICE_SUITE(QuantizedProducts);

// (q - zero) * scale, stored along K or across it, with a constant zero point or one for each row.
std::vector<std::string> layers_with_zero_points(int rows) {
  std::vector<std::string> scripts;
  for (const char* strides : {"[256, 1]", "[1, 16]"}) {
    for (const char* zero : {"128", "zeros"}) {
      scripts.push_back(with(R"(
          x = input(dtype=float32, shape=[$0, 256])
          q = input(dtype=uint8, shape=[16, 256], strides=$1)
          scale = input(dtype=float32, shape=[16, 1])
          zeros = input(dtype=float32, shape=[16, 1])
          levels = cast(q, dtype=float32)
          centred = sub(levels, $2)
          w = mul(centred, scale)
          y = linear(x, w)
          output(y))",
                             {std::to_string(rows), strides, zero}));
    }
  }
  return scripts;
}

HostTensor filled(DType dtype, std::int64_t rows, std::int64_t columns, double value) {
  return shaped({rows, columns}, reals(dtype, std::vector(rows * columns, value)));
}

TEST_P(QuantizedProducts, HaveThePlainSumsZerosInfinitiesAndDigits) {
  for (const std::string& script : layers_with_zero_points(1)) {
    const Harness harness(from_script(script), device());
    // Every input, code and scale is the same, but for one input and its codes.
    const auto result = [&](double input, double code, double scale, double lone_input,
                            double lone_code) {
      Trial trial{
          .inputs = {filled(DType::Float32, 1, 256, input), filled(DType::UInt8, 16, 256, code),
                     filled(DType::Float32, 16, 1, scale), filled(DType::Float32, 16, 1, 128)}};
      trial.inputs[0].set(5, Scalar::from_real(DType::Float32, lone_input));
      for (int row = 0; row < 16; ++row)
        trial.inputs[1].set(256 * row + 5, Scalar::from_real(DType::UInt8, lone_code));
      return harness.run(trial)[0].get(11).real();
    };
    EXPECT_EQ(result(3.3, 128, 0.02, 7.1, 128), 0) << script;
    EXPECT_EQ(result(0.125, 129, 0.5, 6e7, 128), 255 * 0.125 * 0.5) << script;
    EXPECT_NEAR(result(1e37, 200, 1e-6, 1e37, 200) / (256 * 72 * 1e31), 1, 1e-6) << script;
    EXPECT_EQ(result(1, 100, 0.5, kInf, 129), kInf) << script;
    EXPECT_EQ(result(1e-20, 200, 1e37, 1e-20, 200), kInf) << script;
    EXPECT_TRUE(std::isnan(result(1, 100, 0.5, kInf, 128))) << script;
  }
}

TEST_P(QuantizedProducts, ReportAListedGroupThatIsNotThere) {
  const Harness harness(
      from_script(linear_layer("int4_in_listed_groups", {"1", 24, 128, "float16", 32})), device());
  EXPECT_TRUE(harness.check());
  Trial trial{.inputs = harness.inputs_of({})};
  trial.inputs[3].set(77, Scalar::from_integer(DType::Int32, 1 << 20));
  EXPECT_THAT([&] { harness.run(trial); },
              testing::ThrowsMessage<std::exception>(HasSubstr("out of range")));
}

// Merged, the two halves' formulas seem to reach position 15 / 3.
TEST_P(QuantizedProducts, ReadNothingPastTheEndOfATable) {
  const Harness harness(from_script(R"(
      x = input(dtype=float32, shape=[1, 128])
      bytes = input(dtype=uint8, shape=[16, 64])
      table = input(dtype=float32, shape=[4])
      low = bitwise_and(bytes, 7)
      first = floor_divide(low, 3)
      wide = bitwise_and(bytes, 15)
      second = floor_divide(wide, 5)
      codes = cat(tensors=[first, second], dim=1)
      positions = cast(codes, dtype=int64)
      w = index(table, indices=[positions])
      y = linear(x, w)
      output(y))"),
                        device());
  EXPECT_EQ(harness.program().report({})[0].rendered.schedule, "quantized_gemv");
  EXPECT_TRUE(harness.check());
}

// Lines of 9 blocks of 18 bytes start at every even place in a sector.
TEST_P(QuantizedProducts, StageWholeLinesWhereverTheyStart) {
  if (device() == "cpu") GTEST_SKIP() << "only CUDA copies them";
  for (const int team : {1, 2, 4}) {
    const Harness harness(from_script(linear_layer("int4_in_blocks", {"1", 40, 288, "float32"})),
                          device(), forcing({{"lines", 32}, {"team", team}}));
    EXPECT_EQ(harness.program().report({})[0].config.at("team"), team);
    EXPECT_TRUE(harness.check()) << team;
  }
}

std::string byte_product(const std::string& left, const std::string& right, int rows) {
  return with(R"(
      a = input(dtype=$0, shape=[$2, 200])
      b = input(dtype=$1, shape=[200, 21], strides=[1, 200])
      y = _int_mm(a, b)
      output(y))",
              {left, right, std::to_string(rows)});
}

// Sums of two products of the extremes do not fit in 16 bits.
void expect_exact_bytes(const std::string& left, const std::string& right, int rows,
                        const std::string& device) {
  const Harness harness(from_script(byte_product(left, right, rows)), device);
  EXPECT_EQ(harness.program().report({})[0].rendered.schedule, rows <= (device == "cpu" ? 16 : 8)
                                                                   ? "integer_gemv"
                                                               : device == "cpu" ? "gemm"
                                                                                 : "byte_gemm");
  EXPECT_TRUE(harness.check()) << left << " x " << right;
  Trial trial{.inputs = harness.inputs_of({})};
  for (HostTensor& input : trial.inputs)
    std::ranges::fill(input.bytes, input.dtype == DType::Int8 ? std::byte{0x80} : std::byte{0xff});
  const auto extreme = [](const std::string& dtype) { return dtype == "int8" ? -128 : 255; };
  EXPECT_EQ(harness.run(trial)[0].get(20).integer(), 200 * extreme(left) * extreme(right));
}

TEST_P(QuantizedProducts, MultiplyIntegersAsIntegers) {
  expect_exact_bytes("int8", "int8", 2, device());
  expect_exact_bytes("uint8", "int8", 19, device());
  const Harness harness(from_script(integer_layer("int4_in_blocks", {"2", 21, 160})), device());
  EXPECT_EQ(harness.program().report({})[0].rendered.schedule, "integer_gemv");
  EXPECT_TRUE(harness.check());
  EXPECT_TRUE(harness.check({.non_finite = true}));
}

KERNSMITH_DEVICE_SUITE(SlowQuantizedProducts);

TEST_P(SlowQuantizedProducts, MultiplyBytesOfEitherSignExactly) {
  for (const char* left : {"int8", "uint8"}) {
    for (const char* right : {"int8", "uint8"}) {
      for (const int rows : {1, 5, 35}) expect_exact_bytes(left, right, rows, device());
    }
  }
}

TEST_P(SlowQuantizedProducts, MeetQuantisedActivationsInEveryFormat) {
  for (const std::string& format : weight_formats()) {
    for (const char* rows : {"3", "19"}) {
      const std::string script = integer_layer(format, {rows, 21, 192, "float16", 64});
      EXPECT_TRUE(matches_reference(from_script(script), device())) << format << ", " << rows;
    }
  }
}

TEST_P(SlowQuantizedProducts, HoldAtEveryCountOfBlocks) {
  const std::string layer = linear_layer("int4_in_blocks", {"3", 21, 4096, "float16"});
  std::string script = "blocks_in_row = dim(min=0, opt=8, max=80)\n" + layer;
  for (std::size_t at = 0; (at = script.find("4096")) != std::string::npos;) {
    const bool is_quoted = script[at - 1] == '\'';
    script.replace(at, 4, is_quoted ? "32*blocks_in_row" : "'32*blocks_in_row'");
  }
  const Harness harness(from_script(script), device());
  for (const int blocks : {8, 0, 1, 4, 5, 18, 79}) {
    EXPECT_TRUE(harness.check({.dims = {{"blocks_in_row", blocks}}})) << blocks;
    const bool is_cpu = device() == "cpu";
    if (blocks < (is_cpu ? 4 : 8)) continue;  // Less than one turn of the main loop.
    EXPECT_EQ(harness.program().report({blocks})[0].rendered.schedule,
              is_cpu ? "quantized_gemv" : "mma_gemv");
  }
}

}  // namespace
}  // namespace ks::test
