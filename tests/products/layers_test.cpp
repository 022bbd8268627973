// A transformer's layer: products that share their left factor, with prologues and epilogues.

#include <gmock/gmock.h>

#include <regex>

#include "codegen/descriptor/descriptor.h"
#include "codegen/render/remarks.h"
#include "programs.h"
#include "support/harness.h"

namespace ks::test {
namespace {

using testing::ElementsAre;

// Defines the matrix $0, of $1 columns and $2 elements of K.
const std::string kDense = "$0 = input(dtype=float32, shape=[$1, $2])\n";
const std::string kTurned = "$0_t = input(dtype=float32, shape=[$2, $1])\n$0 = t($0_t)\n";
std::string coded(int bits, bool constant) {
  return std::regex_replace(std::regex_replace(R"(
      $0_bytes = input(dtype=uint8, shape=[$1, '$2//32', '4*BITS'], constant=CONSTANT)
      $0_scale = input(dtype=float32, shape=[$1, '$2//32', 1], constant=CONSTANT, range=[0.002, 0.01])
      $0_codes = unpack_bits($0_bytes, bits=BITS, signed=true)
      $0_groups = mul($0_codes, $0_scale)
      $0 = reshape($0_groups, shape=[$1, $2])
      )",
                                               std::regex("BITS"), std::to_string(bits)),
                            std::regex("CONSTANT"), constant ? "true" : "false");
}

std::string matrix(const std::string& form, const std::string& name, int columns, int size_k = 64) {
  return with(form, {name, std::to_string(columns), std::to_string(size_k)});
}

const std::string kNormed = R"(
    m = dim(min=0, opt=1, max=40)
    x = input(dtype=float32, shape=[m, 64])
    gain = input(dtype=float32, shape=[64])
    normed = rms_norm(x, gain, normalized_shape=[64])
    )";

// RoPE on $0, of $1 heads.
const std::string kRotated = R"(
    $0_flat = linear(normed, w$0)
    $0_rows = reshape($0_flat, shape=[m, $1, 32])
    $0_heads = transpose($0_rows, dim0=0, dim1=1)
    $0_low, $0_high = chunk($0_heads, chunks=2, dim=-1)
    $0_minus = neg($0_high)
    $0_turned = cat($0_minus, $0_low, dim=-1)
    $0_a = mul($0_heads, cos)
    $0_b = mul($0_turned, sin)
    $0 = add($0_a, $0_b)
    )";

std::string projections(const std::string& form, const std::string& values_form) {
  return "past = dim(min=0, opt=3, max=8)\n" + kNormed + matrix(form, "wq", 128) +
         matrix(form, "wk", 64) + matrix(values_form, "wv", 64) + R"(
      cos = input(dtype=float32, shape=[m, 32])
      sin = input(dtype=float32, shape=[m, 32])
      keys = input(dtype=float16, shape=[2, 'past+m', 32], strides=[1536, 32, 1])
      values = input(dtype=float16, shape=[2, 'past+m', 32], strides=[1536, 32, 1]))" +
         with(kRotated, {"q", "4"}) + with(kRotated, {"k", "2"}) + R"(
      v_flat = linear(normed, wv)
      v_rows = reshape(v_flat, shape=[m, 2, 32])
      v = transpose(v_rows, dim0=0, dim1=1)
      new_keys = narrow(keys, dim=1, start=past, length=m)
      copy_(new_keys, k)
      new_values = narrow(values, dim=1, start=past, length=m)
      copy_(new_values, v)
      )";
}

std::string gated(const std::string& gate_form, const std::string& up_form) {
  return kNormed + matrix(gate_form, "gate", 40) + matrix(up_form, "up", 40) + R"(
      gated = linear(normed, gate)
      opened = silu(gated)
      raised = linear(normed, up)
      y = mul(opened, raised)
      output(y))";
}

// Each step's kind, or a product's sizes.
std::vector<std::string> steps_of(const std::string& script) {
  const Graph graph = parse_descriptor(from_script(script));
  std::vector<std::string> names;
  for (const Step& step : fuse(graph).steps) {
    const std::string_view name = kind_name(*step.kernel);
    names.push_back(name == "product" ? shape_text({*step.kernel, {}, graph.opt_dims()})
                                      : std::string(name));
  }
  return names;
}

TEST(LayerFusion, TakesFiveStepsForAWholeLayer) {
  for (const std::string& form : {kDense, coded(4, false), coded(4, true)}) {
    EXPECT_THAT(
        steps_of(projections(form, form) + matrix(form, "wo", 64, 128) + matrix(form, "gate", 96) +
                 matrix(form, "up", 96) + matrix(form, "down", 64, 96) + R"(
        wide_keys = cast(keys, dtype=float32)
        wide_values = cast(values, dtype=float32)
        heads = scaled_dot_product_attention(q, wide_keys, wide_values, enable_gqa=true)
        tokens = transpose(heads, dim0=0, dim1=1)
        mixed = reshape(tokens, shape=[m, 128])
        update = linear(mixed, wo)
        h = add(x, update)
        h_normed = rms_norm(h, gain, normalized_shape=[64])
        gated = linear(h_normed, gate)
        opened = silu(gated)
        raised = linear(h_normed, up)
        hidden = mul(opened, raised)
        second = linear(hidden, down)
        y = add(h, second)
        output(y))"),
        ElementsAre("M=1 N=64+64+32+32+64 K=64", "attention", "M=1 N=64 K=128", "M=1 N=96+96 K=64",
                    "M=1 N=64 K=96"));
  }
}

TEST(LayerFusion, LaunchesOnceForAFewRowsOnCuda) {
  for (const std::string& form : {kDense, kTurned, coded(4, false), coded(4, true)}) {
    for (const std::string& script : {projections(form, form) + "output(q)", gated(form, form)}) {
      const Graph graph = parse_descriptor(from_script(script));
      const Pipeline pipeline = fuse(graph);
      ASSERT_EQ(pipeline.steps.size(), 1);
      const Problem problem{*pipeline.steps[0].kernel, typical_cuda_target(80), graph.opt_dims()};
      EXPECT_EQ(render(problem, default_config(problem)).launches.size(), 1) << form;
    }
  }
}

TEST(LayerFusion, LeavesANormThatIsNeededElsewhereOrFollowsOtherWork) {
  const std::string layer = kNormed + matrix(kDense, "w", 40) + "y = linear(normed, w)\n";
  EXPECT_THAT(steps_of(layer + "output(y, normed)"), ElementsAre("row", "M=1 N=40 K=64"));
  EXPECT_THAT(steps_of(matrix(kDense, "w", 40) + R"(
      x = input(dtype=float32, shape=[3, 64])
      weights = softmax(x, dim=-1)
      y = linear(weights, w)
      output(y))"),
              ElementsAre("row", "M=3 N=40 K=64"));
}

TEST(LayerFusion, KeepsApartProductsThatNeedEachOther) {
  EXPECT_THAT(steps_of(matrix(kDense, "a", 64) + matrix(kDense, "b", 64) + R"(
      x = input(dtype=float32, shape=[64, 64])
      first = linear(x, a)
      second = linear(x, first)
      y = add(first, second)
      output(y))"),
              ElementsAre("M=64 N=64 K=64", "M=64 N=64 K=64"));
}

void expect_right(const std::string& script, const std::string& device,
                  ProgramOptions options = {}) {
  const Harness harness(from_script(script), device, std::move(options));
  for (const int rows : {1, 0, 2, 7, 21})
    EXPECT_TRUE(harness.check({.dims = {{"m", rows}}})) << rows << " rows of" << script;
  EXPECT_TRUE(harness.check({.dims = {{"m", 2}}, .offset = 1})) << script;
}

// The same at one count of rows, which needs a fifth of the kernels.
std::string at_rows(const std::string& script, int rows) {
  const std::string count = std::to_string(rows);
  return std::regex_replace(script, std::regex(R"(m = dim\(.*\))"),
                            "m = dim(min=" + count + ", max=" + count + ")");
}

KERNSMITH_DEVICE_SUITE(Layers);

TEST_P(Layers, RotateAndCachePackedProjections) {
  const std::string script = projections(coded(4, true), coded(6, true)) + "output(q)";
  EXPECT_TRUE(matches_reference(from_script(at_rows(script, 1)), device()));
}

TEST_P(Layers, GateAFewRowsOrMany) {
  for (const int rows : {2, 21})
    EXPECT_TRUE(matches_reference(from_script(at_rows(gated(kDense, kDense), rows)), device()));
}

TEST_P(Layers, NameTheFaultOfEachSibling) {
  const Harness harness(from_script(matrix(kDense, "a", 24) + matrix(kDense, "b", 16) + R"(
      x = input(dtype=float32, shape=[2, 64])
      first = input(dtype=float32, shape=[5, 24])
      second = input(dtype=float32, shape=[7, 16])
      i = input(dtype=int64, shape=[2])
      j = input(dtype=int64, shape=[2])
      p = linear(x, a)
      q = linear(x, b)
      index_copy_(first, i, p, dim=0)
      index_copy_(second, j, q, dim=0)
      output())"),
                        device());
  ASSERT_EQ(harness.program().counters().kernels, 1);
  Trial trial{.inputs = harness.inputs_of({})};
  trial.inputs[5] = trial.inputs[6] = integers(DType::Int64, {4, 0});
  EXPECT_TRUE(harness.check(trial));
  trial.inputs[6] = integers(DType::Int64, {4, 7});
  EXPECT_THAT([&] { harness.run(trial); },
              testing::ThrowsMessage<std::exception>(testing::HasSubstr("of size 7")));
}

TEST_P(Layers, ScatterTwiceIntoOneTemporary) {
  EXPECT_TRUE(matches_reference(from_script(matrix(kDense, "w", 24) + R"(
      x = input(dtype=float32, shape=[2, 64])
      terms = input(dtype=float32, shape=[5, 24])
      target = cumsum(terms, dim=1)
      p = linear(x, w)
      top = slice_scatter(target, p, dim=0, end=2)
      bottom = slice_scatter(target, p, dim=0, start=3)
      y = sub(top, bottom)
      output(y))"),
                                device()));
}

TEST_P(Layers, MeetMatricesThatAreBroadcastAlongOtherAxes) {
  const std::string descriptor = from_script(R"(
      x = input(dtype=float32, shape=[2, 2, 2, 64])
      a = input(dtype=float32, shape=[2, 1, 64, 16], strides=[1024, 1024, 1, 64])
      b = input(dtype=float32, shape=[1, 2, 64, 16], strides=[1024, 1024, 1, 64])
      p = matmul(x, a)
      q = matmul(x, b)
      y = sub(p, q)
      output(y))");
  EXPECT_TRUE(matches_reference(descriptor, device()));
}

KERNSMITH_DEVICE_SUITE(SlowWholeLayers);

TEST_P(SlowWholeLayers, ProjectInEveryForm) {
  for (const std::string& form : {kDense, kTurned, coded(4, false), coded(3, true)})
    expect_right(projections(form, form) + "output(q)", device());
  expect_right(projections(coded(4, false), kTurned) + "output(q)", device());
}

TEST_P(SlowWholeLayers, GateWithUnlikeMatrices) {
  expect_right(gated(coded(4, true), coded(4, true)), device());
  expect_right(gated(coded(4, true), coded(5, true)), device());
  expect_right(gated(coded(4, true), kDense), device());
  expect_right(gated(kTurned, coded(2, false)), device());
}

TEST_P(SlowWholeLayers, HoldInASampleOfTheirSearchSpace) {
  for (std::uint64_t seed = 0; seed < 6; ++seed) {
    const std::string form = seed % 2 == 0 ? kDense : coded(4, false);
    for (const int rows : {3, 21}) {
      for (const std::string& script : {projections(form, form) + "output(q)", gated(form, form)}) {
        EXPECT_TRUE(matches_reference(from_script(at_rows(script, rows)), device(), {},
                                      random_configs(seed)))
            << seed << ", " << rows;
      }
    }
  }
}

TEST_P(SlowWholeLayers, FoldAGateInOneMatrixAndNeighbouringPairs) {
  for (const std::string& form : {kDense, coded(4, true)}) {
    for (const char* halves :
         {"a, b = chunk(both, chunks=2, dim=-1)",
          "pairs = reshape(both, shape=[m, 48, 2])\na, b = unbind(pairs, dim=-1)"}) {
      const std::string script = matrix(form, "w", 96) + R"(
          m = dim(min=0, opt=1, max=40)
          x = input(dtype=float32, shape=[m, 64])
          gain = input(dtype=float32, shape=[64])
          bias = input(dtype=float32, shape=[96])
          normed = layer_norm(x, gain, gain, normalized_shape=[64])
          both = linear(normed, w, bias)
          )" + halves + R"(
          opened = gelu(a)
          y = mul(opened, b)
          output(y))";
      EXPECT_THAT(steps_of(script), ElementsAre("M=1 N=48+48 K=64"));
      expect_right(script, device());
    }
  }
}

}  // namespace
}  // namespace ks::test
