#include <kernsmith/builder.h>

#include <array>
#include <cmath>
#include <limits>

#include "api_fixture.h"

namespace kernsmith {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

using Builders = ApiTest;
INSTANTIATE_TEST_SUITE_P(, Builders, testing::ValuesIn(Builders::devices()), Builders::name_of);

TEST_P(Builders, WriteEveryKindOfValue) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const std::string odd = "a\", \"b\\ /* \xc3\xa9 */,]";
  Builder b(odd + "\n\x01");
  const auto n = b.dim("n", 1, 2, 8);
  const auto x = b.input(odd, "int32x2", {n}, {{"range", {0, 9}}});
  const auto halves = b.op(2, "unbind", x, {{"dim", 1}});
  const auto pair = b.op("stack", halves, {{"dim", 0}});
  const auto sums = b.op("sum", {pair}, {{"dim", {1}}, {"keepdim", true}});
  const auto table = b.op("constant", {}, {{"data", {{0.1}, {-kInfinity}}}, {"dtype", "double"}});
  b.output("y", b.op("clamp", {b.op("add", {sums, table}), nullptr, 1e30}));
  b.output("whole", b.op("mul", {x, 2}), {{"strides", {1, n}}});
  b.output("real", b.op("mul", {x, 2.0}));
  b.output("zeros", b.op("zeros", {}, {{"size", std::vector{3, 1}}, {"dtype", DType::BFloat16}}));

  const Program program(b.descriptor(), {.device = GetParam()});
  EXPECT_EQ(program.inputs().at(0).name, odd);
  std::vector<std::string> names;
  std::vector<DType> dtypes;
  for (const TensorInfo& output : program.outputs()) {
    names.push_back(output.name);
    dtypes.push_back(output.dtype);
  }
  EXPECT_THAT(names, ElementsAre("y", "whole", "real", "zeros"));
  EXPECT_THAT(dtypes, ElementsAre(DType::Float64, DType::Int32, DType::Float32, DType::BFloat16));

  const std::array<std::int32_t, 4> values = {1, 20, 3, 40};
  Buffer input(GetParam(), sizeof values);
  input.write(values.data(), sizeof values);
  const std::vector<TensorLayout> given = program.input_layouts();
  const std::array inputs = {given[0].view(input.data())};
  const std::vector<TensorLayout> layouts = program.output_layouts(inputs);
  std::vector<Buffer> buffers;
  std::vector<TensorView> outputs;
  for (const TensorLayout& layout : layouts) {
    outputs.push_back(layout.view(buffers.emplace_back(GetParam(), layout.bytes).data()));
  }
  program.run(inputs, outputs);

  std::array<double, 2> y{};
  std::array<std::int32_t, 4> whole{};
  buffers[0].read(y.data(), sizeof y);
  buffers[1].read(whole.data(), sizeof whole);
  EXPECT_THAT(y, ElementsAre(4 + 0.1, -kInfinity));
  EXPECT_THAT(whole, ElementsAre(2, 6, 40, 80));
  EXPECT_THAT(layouts[3].shape, ElementsAre(3, 1));
}

TEST_P(Builders, LeaveMistakesToTheDescriptorsChecks) {
  const auto compile = [&](const std::string& op, const Attribute& attribute) {
    Builder b;
    b.output("y", b.op(op, b.input("x", DType::Float32, {4}), {attribute}));
    const Program program(b.descriptor(), {.device = GetParam()});
  };
  const auto refuses = [](const char* text) {
    return ThrowsMessage<std::invalid_argument>(HasSubstr(text));
  };
  EXPECT_THAT([&] { compile("sofmax", {"dim", 0}); }, refuses("ops[0].op: unknown op"));
  EXPECT_THAT([&] { compile("softmax", {"op", "relu"}); }, refuses("twice"));
  EXPECT_THAT([&] { compile("softmax", {R"(dim": 0, "dtype)", "half"}); }, refuses("unknown"));
}

}  // namespace
}  // namespace kernsmith
