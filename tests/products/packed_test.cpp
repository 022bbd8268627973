// Constant matrices: which are repacked, into how much, and that their products hold.

#include <gmock/gmock.h>

#include <numeric>
#include <regex>

#include "codegen/descriptor/descriptor.h"
#include "codegen/render/remarks.h"
#include "programs.h"
#include "support/harness.h"

namespace ks::test {
namespace {

using testing::HasSubstr;

const std::string kAnyRows = "m = dim(min=0, opt=1, max=256)\n";

// These have no code of their own for each weight, or no groups along K.
bool stays_as_stored(const std::string& format) {
  return format == "dense" || format == "transposed" || format == "table2" ||
         format == "codebook" || format == "int4_in_listed_groups";
}

TEST(Repacking, TakesAboutTheBitsThatWereStored) {
  for (const std::string& format : weight_formats()) {
    const Graph graph = parse_descriptor(bound(linear_layer(format, {"1", 512, 1024})));
    const Pipeline pipeline = fuse(graph);
    ASSERT_EQ(pipeline.steps.size(), 1) << format;
    ASSERT_EQ(pipeline.repacking.size(), stays_as_stored(format) ? 0 : 1) << format;
    if (format == "int4_less_a_byte") continue;  // Its difference wraps, and so has eight bits.
    std::int64_t stored = 0;
    for (const Input& input : graph.inputs) {
      const Node& node = graph[input.node];
      if (input.constant) stored += element_count(node.shape).constant() * size_of(node.dtype);
    }
    EXPECT_LE(std::reduce(pipeline.packed.begin(), pipeline.packed.end()), stored * 33 / 32)
        << format;
  }
}

TEST(Repacking, LeavesWhatMayChangeAlone) {
  const std::string layer = linear_layer("int4", {"1", 64, 256});
  EXPECT_THAT(fuse(parse_descriptor(from_script(layer))).repacking, testing::IsEmpty());
  const std::string scale_varies =
      std::regex_replace(layer, std::regex(R"(packed = input\()"), "$&constant=true, ");
  EXPECT_THAT(fuse(parse_descriptor(from_script(scale_varies))).repacking, testing::IsEmpty());
}

TEST(Repacking, SaysWhenAConstantStaysAsStored) {
  const Graph graph = parse_descriptor(bound(linear_layer("int4", {"1", 64, 48, "float32", 16})));
  const Pipeline pipeline = fuse(graph);
  const Problem problem{*pipeline.steps.at(0).kernel, {}, {}};
  EXPECT_THAT(remarks_on(graph, pipeline, pipeline.steps[0],
                         render(problem, default_config(problem)), problem),
              testing::Contains(HasSubstr("a multiple of 32")));
}

TEST(Repacking, KeepsOneCopyOfAMatrixThatIsUsedTwice) {
  std::string script = linear_layer("int4", {"1", 256, 256});
  script.replace(script.find("output("), std::string::npos, "z = linear(y, w, bias)\noutput(y, z)");
  const Pipeline pipeline = fuse(parse_descriptor(bound(script)));
  EXPECT_EQ(pipeline.steps.size(), 2);
  EXPECT_EQ(pipeline.repacking.size(), 1);
}

KERNSMITH_DEVICE_SUITE(Packed);

TEST_P(Packed, MultiplyAnyCountOfRows) {
  const Harness harness(bound(kAnyRows + linear_layer("int4_in_blocks", {"m", 21, 160, "float32"})),
                        device());
  EXPECT_EQ(harness.program().report({1})[0].rendered.schedule, "packed");
  for (const int rows : {1, 0, 2, 5, 8, 16, 17, 39})
    EXPECT_TRUE(harness.check({.dims = {{"m", rows}}})) << rows;
  EXPECT_TRUE(harness.check({.dims = {{"m", 3}}, .non_finite = true}));
}

// Sums of two products of the extremes do not fit in 16 bits.
TEST_P(Packed, MultiplyBytesExactly) {
  const Harness harness(bound(R"(
      bytes = input(dtype=int8, shape=[5, 64])
      codes = input(dtype=int8, shape=[16, 64])
      x = cast(bytes, dtype=float32)
      w = cast(codes, dtype=float32)
      y = linear(x, w)
      output(y))"),
                        device());
  EXPECT_THAT(harness.program().report({})[0].rendered.source, HasSubstr("false, false, true,"));
  Trial trial{.inputs = harness.inputs_of({})};
  std::ranges::fill(trial.inputs[0].bytes, std::byte{0x80});
  const HostTensor result = harness.run(trial)[0];
  for (int column = 0; column < 16; ++column) {
    double sum = 0;
    for (int k = 0; k < 64; ++k) sum -= 128 * trial.inputs[1].get(column * 64 + k).real();
    EXPECT_EQ(result.get(64 + column).real(), sum);
  }
}

TEST_P(Packed, MultiplyQuantisedRows) {
  const Harness harness(
      bound(kAnyRows + integer_layer("int4_with_zeros", {"m", 40, 256, "float32", 16})), device());
  for (const int rows : {1, 6, 21}) EXPECT_TRUE(harness.check({.dims = {{"m", rows}}})) << rows;
  EXPECT_TRUE(harness.check({.dims = {{"m", 3}}, .non_finite = true}));
}

TEST_P(Packed, ReportACodeOutsideItsTableWhenTheProgramIsMade) {
  const std::string script = bound(R"(
      x = input(dtype=float32, shape=[1, 32])
      codes = input(dtype=uint8, shape=[16, 32], range=[5, 7])
      table = input(dtype=float32, shape=[5])
      positions = cast(codes, dtype=int64)
      w = index(table, positions)
      y = linear(x, w)
      output(y))");
  EXPECT_THAT([&] { Harness(script, device()).run(); },
              testing::ThrowsMessage<std::exception>(HasSubstr("out of range")));
}

KERNSMITH_DEVICE_SUITE(SlowPacked);

TEST_P(SlowPacked, HoldInEveryFormat) {
  for (const std::string& format : weight_formats()) {
    for (const auto make : {linear_layer, integer_layer}) {
      const Harness harness(bound(kAnyRows + make(format, {"m", 44, 192, "float16", 64})),
                            device());
      for (const int rows : {1, 3, 19})
        EXPECT_TRUE(harness.check({.dims = {{"m", rows}}})) << format << ", " << rows;
      EXPECT_TRUE(harness.check({.dims = {{"m", 2}}, .non_finite = true})) << format;
    }
  }
}

// Several stretches of K, and several blocks of rows.
TEST_P(SlowPacked, HoldInASampleOfTheirSearchSpace) {
  for (const auto make : {linear_layer, integer_layer}) {
    for (std::uint64_t seed = 0; seed < 4; ++seed) {
      const Harness harness(bound(kAnyRows + make("int6", {"m", 35, 2144, "float32", 16})),
                            device(), random_configs(seed));
      for (const int rows : {1, 7, 101})
        EXPECT_TRUE(harness.check({.dims = {{"m", rows}}})) << seed << ", " << rows;
    }
  }
}

}  // namespace
}  // namespace ks::test
