#include <kernsmith/c_api.h>
#include <kernsmith/kernsmith.h>

#include <array>
#include <fstream>

#include "api_fixture.h"

namespace kernsmith {
namespace {

constexpr std::string_view kNegation = R"({
  "version": 1,
  "dims": {"n": {"min": 1, "opt": 4, "max": 64}},
  "inputs": [{"name": "x", "dtype": "int32", "shape": ["n"]}],
  "ops": [{"out": "y", "op": "neg", "in": ["x"]}],
  "outputs": ["y"]
})";

// Its default config is wrong, which shows whose code ran and whether it has been tuned.
class OwnKernel : public ApiTest {
 protected:
  OwnKernel() {
    const bool is_cpu = GetParam() == "cpu";
    std::ofstream(folder + "/scale.cc")
        << (is_cpu ? "void scale(const int* x, int* y, long begin, long end) {"
                     "  for (long i = begin; i < end; ++i) y[i] = FACTOR * x[i]; }"
                   : "__global__ void scale(const int* x, int* y) {"
                     "  y[blockIdx.x] = FACTOR * x[blockIdx.x]; }");
    std::ofstream(path) << R"({"version": 1, "source": "scale.cc", "entry": "scale", "grid": ["n"],
      "parameters": {"FACTOR": [0, -1]}, "guards": ["n > 1"], "arguments": ["x", "y"], "target": )"
                        << (is_cpu ? R"("cpu"})" : R"("cuda", "block": [1]})");
    const std::array<std::int32_t, 2> values = {7, 8};
    x.write(values.data(), sizeof values);
  }

  std::int32_t first_result() const {
    std::int32_t value = 0;
    y.read(&value, sizeof value);
    return value;
  }

  std::int32_t call(const Program& program, std::int64_t count) const {
    program.run(std::array{TensorView{x.data(), DType::Int32, {&count, 1}}},
                std::array{TensorView{y.data(), DType::Int32, {&count, 1}}});
    return first_result();
  }

  const std::string path = folder + "/scale.kernel.json";
  Buffer x{GetParam(), 8}, y{GetParam(), 8};
};

TEST_P(OwnKernel, IsCompiledAndTunedFromCpp) {
  const CompileOptions options{.device = GetParam(), .frozen = true, .kernels = {path}};
  const Program untuned(kNegation, options);
  EXPECT_EQ(call(untuned, 2), 0);
  EXPECT_EQ(call(untuned, 1), -7);
  EXPECT_EQ(untuned.counters().fallbacks, 1);

  const auto tuned =
      tune(kNegation, {.device = GetParam(), .budget_seconds = 600, .kernels = {path}});
  ASSERT_EQ(tuned.size(), 1);
  EXPECT_EQ(tuned[0].config, "FACTOR=-1");
  const Program program(kNegation, options);
  EXPECT_EQ(call(program, 2), -7);
  EXPECT_EQ(program.counters().fallbacks, 0);
  EXPECT_EQ(program.counters().compiles, 0);
}

TEST_P(OwnKernel, IsCompiledFromC) {
  const char* file = path.c_str();
  const kernsmith_compile_options options{.struct_size = sizeof options,
                                          .device = GetParam().c_str(),
                                          .kernels = &file,
                                          .kernel_count = 1};
  kernsmith_program* program = nullptr;
  const auto compile = [&] {
    return kernsmith_program_compile(kNegation.data(), kNegation.size(), &options, &program);
  };
  ASSERT_EQ(compile(), KERNSMITH_OK) << kernsmith_last_error();
  const std::int64_t count = 2;
  const kernsmith_tensor in{x.data(), KERNSMITH_INT32, 1, &count},
      out{y.data(), KERNSMITH_INT32, 1, &count};
  const kernsmith_call both{sizeof both, &in, 1, &out, 1};
  EXPECT_EQ(kernsmith_program_run(program, &both), KERNSMITH_OK);
  EXPECT_EQ(first_result(), 0);
  kernsmith_program_destroy(program);

  file = nullptr;
  EXPECT_EQ(compile(), KERNSMITH_BAD_INPUT);
}

INSTANTIATE_TEST_SUITE_P(Devices, OwnKernel, testing::ValuesIn(ApiTest::devices()),
                         ApiTest::name_of);

}  // namespace
}  // namespace kernsmith
