// Products whose rows choose their matrices.

#include <gmock/gmock.h>

#include "codegen/descriptor/descriptor.h"
#include "codegen/ir/kernel.h"
#include "codegen/render/remarks.h"
#include "programs.h"
#include "support/harness.h"

namespace ks::test {
namespace {

using testing::HasSubstr;

const std::string kAnyRows = "m = dim(min=0, opt=2, max=512)\n";

// `w` is [5, 64, 128], and `chosen` is w[choice].
const std::string kDense = R"(
    w = input(dtype=$0, shape=[5, 64, 128])
    chosen = index(w, choice))";
const std::string kCodes = R"(
    packed = input(dtype=uint8, shape=[5, 64, 4, 16])
    scale = input(dtype=$0, shape=[5, 64, 4, 1]))";
const std::string kDequantizedThenChosen = kCodes + R"(
    codes = unpack_bits(packed, bits=4)
    real = cast(codes, dtype=$0)
    levels = sub(real, 8)
    groups = mul(levels, scale)
    w = reshape(groups, shape=[5, 64, 128])
    chosen = index(w, choice))";
const std::string kChosenThenDequantized = kCodes + R"(
    own = index(packed, choice)
    own_scale = index(scale, choice)
    codes = unpack_bits(own, bits=4)
    real = cast(codes, dtype=$0)
    levels = sub(real, 8)
    groups = mul(levels, own_scale)
    chosen = reshape(groups, shape=[m, 64, 128]))";

const std::string kGivenChoice = "choice = input(dtype=int64, shape=[m], constant=false)";
const std::string kRoutedChoice = R"(
    logits = input(dtype=float32, shape=[m, 5], constant=false)
    best, top = topk(logits, k=1)
    choice = reshape(top, shape=[m]))";

// With a gate in the same matrix, as transformers holds it, and the matrix on the left.
std::string gated(const std::string& weights, const std::string& dtype,
                  const std::string& choice = kGivenChoice) {
  return kAnyRows + choice +
         with(weights + R"(
    x = input(dtype=$0, shape=[m, 128, 1], constant=false)
    column = bmm(chosen, x)
    both = squeeze(column, dim=-1)
    gate, up = chunk(both, chunks=2, dim=1)
    opened = relu(gate)
    y = mul(opened, up)
    output(y))",
              {dtype});
}

std::string with_constant_weights(std::string script) {
  for (const std::string name : {"packed", "scale"})
    script.insert(script.find(name + " = input(") + name.size() + 9, "constant=true, ");
  return from_script(script);
}

TEST(Experts, AreOneKernelHoweverTheyAreWritten) {
  for (const std::string& weights : {kDense, kDequantizedThenChosen, kChosenThenDequantized}) {
    const Pipeline pipeline =
        fuse(parse_descriptor(from_script(gated(weights, "float16", kRoutedChoice))));
    ASSERT_EQ(pipeline.steps.size(), 2) << weights;
    const Kernel& kernel = *pipeline.steps[1].kernel;
    EXPECT_EQ(shape_text({kernel, {}, {300}}), "M=300 among 5 experts of N=32+32 K=128");
    EXPECT_EQ(kernel.product.value().rights[0].factor.dequantized, weights != kDense);
  }
}

TEST(Experts, GetTheSchedulesOfAnyOtherMatrix) {
  const Pipeline pipeline =
      fuse(parse_descriptor(from_script(gated(kChosenThenDequantized, "float16"))));
  const auto schedule = [&](const std::string& device, std::int64_t rows) {
    const Problem problem{*pipeline.steps.at(0).kernel, open_device(device)->target(), {rows}};
    return render(problem, default_config(problem)).schedule;
  };
  EXPECT_EQ(schedule("cpu", 2), "quantized_gemv");
  EXPECT_EQ(schedule("cpu", 400), "gemm");
  EXPECT_EQ(schedule("sim:sm_80", 2), "mma_gemv");
  EXPECT_EQ(schedule("sim:sm_80", 100), "mma_gemv");
  EXPECT_EQ(schedule("sim:sm_80", 400), "gemm");
}

TEST(Experts, AreRepackedAsOneMatrix) {
  for (const std::string& weights : {kDequantizedThenChosen, kChosenThenDequantized}) {
    const Pipeline pipeline =
        fuse(parse_descriptor(with_constant_weights(gated(weights, "float32"))));
    EXPECT_TRUE(pipeline.steps.at(0).kernel->product.value().is_packed());
  }
}

KERNSMITH_DEVICE_SUITE(ChosenMatrices);

void check_each_class_of_rows(const Harness& harness) {
  for (const std::int64_t rows : {0, 1, 4, 17, 70, 301})
    EXPECT_TRUE(harness.check({.dims = {{"m", rows}}})) << rows << " rows";
}

TEST_P(ChosenMatrices, MultiplyAnyCountOfRows) {
  check_each_class_of_rows({from_script(gated(kChosenThenDequantized, "float16")), device()});
}

TEST_P(ChosenMatrices, MultiplyWhenRepacked) {
  check_each_class_of_rows(
      {with_constant_weights(gated(kDequantizedThenChosen, "float32", kRoutedChoice)), device()});
}

// So few results get the schedule of any sum, which walks the tile's own axes.
TEST_P(ChosenMatrices, MayHaveFewColumns) {
  for (const std::string columns : {"2", "8"}) {
    check_each_class_of_rows({from_script(kAnyRows + kGivenChoice +
                                          with(R"(
        w = input(dtype=float32, shape=[5, $0, 12])
        x = input(dtype=float32, shape=[m, 12, 1])
        chosen = index(w, choice)
        y = bmm(chosen, x)
        output(y))",
                                               {columns})),
                              device()});
  }
}

TEST_P(ChosenMatrices, NameAChoiceThatIsOutOfRange) {
  std::string script = gated(kDense, "float32");
  script.replace(0, kAnyRows.size(), "m = dim(min=9, opt=9, max=9)\n");
  const Harness harness(from_script(script), device());
  Trial trial;
  trial.inputs = harness.inputs_of(trial);
  trial.inputs[0].set(7, Scalar::from_integer(DType::Int64, 5));
  EXPECT_THAT([&] { harness.run(trial); }, testing::ThrowsMessage<std::exception>(HasSubstr(
                                               "(index 'chosen'): an index is out of range")));
}

KERNSMITH_DEVICE_SUITE(SlowChosenMatrices);

TEST_P(SlowChosenMatrices, MultiplyInEveryForm) {
  check_each_class_of_rows({from_script(gated(kDense, "bfloat16")), device()});
  check_each_class_of_rows({from_script(gated(kDequantizedThenChosen, "float32")), device()});
  check_each_class_of_rows(
      {with_constant_weights(gated(kChosenThenDequantized, "float16")), device()});
}

TEST_P(SlowChosenMatrices, MultiplyInRandomConfigs) {
  for (const std::int64_t rows : {3, 18, 90, 400}) {
    std::string script = gated(kDequantizedThenChosen, "bfloat16");
    script.replace(0, kAnyRows.size(),
                   with("m = dim(min=1, opt=$0, max=512)\n", {std::to_string(rows)}));
    for (int seed = 0; seed < 2; ++seed)
      EXPECT_TRUE(Harness(from_script(script), device(), random_configs(seed)).check()) << rows;
  }
}

TEST_P(SlowChosenMatrices, ServeSeveralRowsEachAndRaggedSizes) {
  EXPECT_TRUE(matches_reference(from_script(R"(
      choice = input(dtype=int32, shape=[3])
      w = input(dtype=float32, shape=[7, 45, 21])
      x = input(dtype=float32, shape=[3, 11, 45])
      chosen = index_select(w, choice, dim=0)
      y = bmm(x, chosen)
      output(y))"),
                                device(), {.offset = 1}));
}

}  // namespace
}  // namespace ks::test
