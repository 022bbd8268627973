#include <kernsmith/kernsmith.h>

#include <array>
#include <cstdio>
#include <filesystem>
#include <numeric>

#include "api_fixture.h"

namespace kernsmith {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr const char* kHead = R"({
  "version": 1,
  "dims": {"rows": {"min": 1, "opt": 8, "max": 64}, "kept": {"min": 1, "opt": 4, "max": 8}},
  "inputs": [
    {"name": "x", "dtype": "uint8x4", "shape": ["rows", 2]},
    {"name": "count", "dtype": "int32", "shape": [1], "values": ["kept"]}
  ],
  "ops": [
    {"out": "flat", "op": "reshape", "in": ["x"], "shape": ["rows", 8]},
    {"out": "head", "op": "slice", "in": ["flat"], "dim": 1, "start": 0, "end": "kept"},
    {"out": "y", "op": "cast", "in": ["head"], "dtype": "int16"}
  ],
  "outputs": ["y"]
})";

fs::path bin_folder() { return fs::read_symlink("/proc/self/exe").parent_path(); }

std::string output_of(const std::string& command) {
  std::string text;
  FILE* const pipe = popen(command.c_str(), "r");  // NOLINT(bugprone-command-processor)
  for (int c = fgetc(pipe); c != EOF; c = fgetc(pipe)) text += static_cast<char>(c);
  EXPECT_EQ(pclose(pipe), 0) << command;
  return text;
}

using Api = ApiTest;
INSTANTIATE_TEST_SUITE_P(, Api, testing::ValuesIn(Api::devices()), Api::name_of);

TEST_P(Api, DescribesAndRunsAProgram) {
  const Program program(kHead, {.device = GetParam()});
  EXPECT_THAT(program.device(), testing::StartsWith(GetParam()));
  EXPECT_EQ(program.dims().at(1).name, "kept");
  EXPECT_EQ(program.inputs().at(0).dtype, DType::UInt8);
  EXPECT_TRUE(program.inputs().at(1).is_shape_tensor);
  EXPECT_TRUE(program.outputs().at(0).is_written);

  const std::vector<TensorLayout> layouts = program.input_layouts({{{"rows", 2}}});
  EXPECT_THAT(layouts[0].shape, ElementsAre(2, 2, 4));
  std::array<std::uint8_t, 16> bytes{};
  std::iota(bytes.begin(), bytes.end(), 0);
  Buffer x(program.device(), layouts[0].bytes);
  x.write(bytes.data(), bytes.size());
  std::int32_t count = 3;
  const std::array inputs = {layouts[0].view(x.data()), layouts[1].view(&count)};

  const TensorLayout layout = program.output_layouts(inputs).at(0);
  EXPECT_EQ(layout.dtype, DType::Int16);
  EXPECT_THAT(layout.shape, ElementsAre(2, 3));
  const Buffer y(program.device(), layout.bytes);
  const std::array outputs = {layout.view(y.data())};
  program.run(inputs, outputs);
  program.synchronize();
  std::array<std::int16_t, 7> values{};
  y.read(values.data(), y.size());
  EXPECT_THAT(values, ElementsAre(0, 1, 2, 8, 9, 10, 0));
  EXPECT_EQ(program.counters().kernels, 1);

  count = 9;
  EXPECT_THAT(
      [&] { program.run(inputs, outputs); },
      ThrowsMessage<std::invalid_argument>(AllOf(HasSubstr("'kept'"), HasSubstr("[1, 8]"))));
  EXPECT_THROW(y.read(values.data(), sizeof values), std::invalid_argument);
  EXPECT_THROW(Program("{", {.device = GetParam()}), std::invalid_argument);
}

TEST_P(Api, TunesForLaterPrograms) {
  const std::vector<TunedKernel> kernels =
      tune(kHead, {.device = GetParam(), .budget_seconds = 0.2});
  ASSERT_EQ(kernels.size(), 1);
  EXPECT_EQ(kernels[0].error, "");
  EXPECT_GT(kernels[0].seconds, 0);
  EXPECT_EQ(kernels[0].estimated, GetParam().starts_with("sim"));
  EXPECT_EQ(Program(kHead, {.device = GetParam()}).counters().tuned, 1);
}

TEST_P(Api, TheExampleRunsAndThenCompilesNothing) {
  const std::string command =
      "'" + (bin_folder() / "example-dequantize").string() + "' " + GetParam();
  const auto right = HasSubstr("-8 -7 -6 -5 -4 -3 -2 -1 0 0.5 1 1.5 2 2.5 3 3.5 \n");
  EXPECT_THAT(output_of(command), AllOf(right, HasSubstr(" 0 from the store")));
  EXPECT_THAT(output_of(command), AllOf(right, HasSubstr(" 0 compiled")));
}

}  // namespace
}  // namespace kernsmith
