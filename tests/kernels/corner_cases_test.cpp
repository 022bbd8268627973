// Where folding, hoisting and in-place updates meet sizes at which a loop vanishes or unrolls.

#include <fmt/core.h>

#include "codegen/descriptor/descriptor.h"
#include "support/harness.h"

namespace ks::test {
namespace {

KERNSMITH_DEVICE_SUITE(CornerCases);

TEST_P(CornerCases, ArgmaxFindsAMaximumThatDependsOnFoldableMath) {
  for (const int length : {5, 24}) {
    EXPECT_TRUE(matches_reference(from_script(fmt::format(R"(
        x = input(dtype=float32, shape=[500, {0}], range=[0, 1])
        steps = arange(end={0}, dtype=float32)
        scaled = mul(steps, -0.013)
        decay = exp(scaled)
        y = mul(x, decay)
        at = argmax(y, dim=1)
        output(at))",
                                                          length)),
                                  device()));
  }
}

TEST_P(CornerCases, AnIndexIsCheckedEvenIfALoopThatAlsoUsesItIsEmpty) {
  const Harness harness(from_script(R"(
      n = dim(min=0, opt=64, max=64)
      x = input(dtype=float32, shape=[40, n])
      table = input(dtype=float32, shape=[10])
      ids = input(dtype=int64, shape=[40], range=[50, 60])
      found = index_select(table, ids, dim=0)
      column = unsqueeze(found, dim=1)
      scaled = mul(x, column)
      total = sum(scaled, dim=1)
      z = add(total, found)
      output(z))"),
                        device());
  EXPECT_THROW(harness.run({.dims = {{"n", 0}}}), std::invalid_argument);
}

TEST_P(CornerCases, ARowOfOneElementIsReadBeforeItIsUpdated) {
  EXPECT_TRUE(matches_reference(from_script(R"(
      n = dim(min=0, opt=1, max=1)
      x = input(dtype=float32, shape=[40, n])
      total = sum(x, dim=1)
      first = select(x, dim=1, index=0)
      z = add(total, first)
      add_(x, 1)
      output(z))"),
                                device()));
}

TEST_P(CornerCases, MaskedScatterTakesNothingFromAnEmptySource) {
  const Harness harness(from_script(R"(
      x = input(dtype=float32, shape=[3])
      mask = input(dtype=bool, shape=[3])
      source = input(dtype=float32, shape=[0])
      y = masked_scatter(x, mask, source)
      output(y))"),
                        device());
  const HostTensor x = reals(DType::Float32, {1, 2, 3});
  const Trial trial{.inputs = {x, integers(DType::Bool, {0, 0, 0}), reals(DType::Float32, {})}};
  EXPECT_TRUE(same_values(harness.run(trial)[0], x));
}

TEST(Defaults, AreLegalAtSizesThatFillADevice) {
  const std::vector<Target> targets = {{.register_bytes = 64, .processors = 32},
                                       typical_cuda_target(75)};
  for (const char* op :
       {"slice(x, dim=0, start=1)", "sum(x, dim=0)", "cumsum(x, dim=1)", "flip(x, dims=[1])"}) {
    for (const char* dtype : {"uint8", "float16", "float64"}) {
      for (const int columns : {3, 5, 6, 7, 64, 4097}) {
        const std::string script = fmt::format(
            "x = input(dtype={}, shape=[300001, {}])\ny = {}\noutput(y)", dtype, columns, op);
        for (const Step& step : fuse(parse_descriptor(from_script(script))).steps) {
          for (const Target& target : targets) {
            const Problem problem{*step.kernel, target};
            EXPECT_EQ(objection_to(problem, default_config(problem)), "") << script;
          }
        }
      }
    }
  }
}

}  // namespace
}  // namespace ks::test
