// The C API is built on the C++ one, so these also test the latter's allocator, log and bundles.

#include <kernsmith/c_api.h>
#include <kernsmith/kernsmith.h>

#include <array>
#include <cstring>
#include <fstream>
#include <iterator>
#include <thread>

#include "api_fixture.h"

namespace kernsmith {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// The sum lies in the workspace, between two kernels.
constexpr std::string_view kScaleBySum = R"({
  "version": 1,
  "dims": {"n": {"min": 1, "opt": 4, "max": 64}},
  "inputs": [{"name": "x", "dtype": "int64", "shape": ["n"]}],
  "ops": [
    {"out": "sum", "op": "sum", "in": ["x"]},
    {"out": "head", "op": "slice", "in": ["x"], "end": 2},
    {"out": "y", "op": "mul", "in": ["head", "sum"]}
  ],
  "outputs": ["y"]
})";

#define EXPECT_OK(status) EXPECT_EQ(status, KERNSMITH_OK) << kernsmith_last_error()

void expect_bad_input(kernsmith_status status, const char* message) {
  EXPECT_EQ(status, KERNSMITH_BAD_INPUT) << message;
  EXPECT_THAT(kernsmith_last_error(), HasSubstr(message));
}

class CApi : public ApiTest {
 protected:
  CApi() {
    const std::array<std::int64_t, 3> values = {1, 2, 4};
    x.write(values.data(), sizeof values);
  }
  ~CApi() override { kernsmith_program_destroy(program); }

  kernsmith_status compile(const char* store = nullptr) {
    kernsmith_program_destroy(program);
    const kernsmith_compile_options options{sizeof options, GetParam().c_str(), store, 1};
    return kernsmith_program_compile(kScaleBySum.data(), kScaleBySum.size(), &options, &program);
  }

  std::array<std::int64_t, 2> result() const {
    std::array<std::int64_t, 2> values{};
    y.read(values.data(), sizeof values);
    return values;
  }

  kernsmith_program* program = nullptr;
  Buffer x{GetParam(), 24};
  Buffer y{GetParam(), 16};
  const std::int64_t three = 3;
  const std::int64_t two = 2;
  kernsmith_tensor input{x.data(), KERNSMITH_INT64, 1, &three};
  kernsmith_tensor output{y.data(), KERNSMITH_INT64, 1, &two};
  kernsmith_call call{sizeof call, &input, 1, &output, 1};
};

INSTANTIATE_TEST_SUITE_P(, CApi, testing::ValuesIn(CApi::devices()), CApi::name_of);

TEST_P(CApi, TakesTheWorkspaceFromTheCallersAllocator) {
  struct Arena {
    Buffer memory;
    char* block = static_cast<char*>(memory.data());
    std::string events = {};
  } arena{Buffer(GetParam(), 1 << 16)};
  call.allocator_context = &arena;
  call.allocate = [](void* context, std::size_t, void*) -> void* {
    static_cast<Arena*>(context)->events += "a";
    return static_cast<Arena*>(context)->block;
  };
  EXPECT_OK(compile());
  expect_bad_input(kernsmith_program_run(program, &call), "both");

  call.release = [](void* context, void* block, void*) {
    static_cast<Arena*>(context)->events +=
        block == static_cast<Arena*>(context)->block ? "r" : "?";
  };
  EXPECT_OK(kernsmith_program_run(program, &call));
  EXPECT_OK(kernsmith_program_synchronize(program, nullptr));
  EXPECT_THAT(result(), ElementsAre(7, 14));
  std::int64_t sum = 0;
  arena.memory.read(&sum, sizeof sum);
  EXPECT_EQ(sum, 7);

  arena.block += 8;
  expect_bad_input(kernsmith_program_run(program, &call), "256 bytes");
  arena.block = nullptr;
  EXPECT_EQ(kernsmith_program_run(program, &call), KERNSMITH_FAILURE);
  EXPECT_EQ(arena.events, "arara");

  call.allocate = [](void*, std::size_t, void*) -> void* { throw 0; };
  EXPECT_EQ(kernsmith_program_run(program, &call), KERNSMITH_FAILURE);
}

TEST_P(CApi, RefusesBadArguments) {
  expect_bad_input(kernsmith_program_compile("{", 1, nullptr, &program), "parse error");
  EXPECT_EQ(program, nullptr);
  expect_bad_input(kernsmith_program_compile(nullptr, 1, nullptr, &program), "`descriptor`");
  expect_bad_input(kernsmith_program_load("junk", 4, nullptr, &program), "not a bundle");
  expect_bad_input(kernsmith_program_load_file(BUNDLE, "gpu", &program), "unknown device");
  expect_bad_input(kernsmith_program_load_file(BUNDLE, "cpu", nullptr), "`program` is null");
  expect_bad_input(kernsmith_program_run(nullptr, &call), "`program` is null");
  std::thread([] { EXPECT_STREQ(kernsmith_last_error(), ""); }).join();

  EXPECT_OK(compile());
  expect_bad_input(kernsmith_program_run(program, nullptr), "`call` is null");
  kernsmith_tensor_info info{sizeof info};
  expect_bad_input(kernsmith_program_output(program, 1, &call, &info), "no output 1");
  input.dtype = 256 + KERNSMITH_INT64;
  expect_bad_input(kernsmith_program_run(program, &call), "`inputs[0]`");
  input = {x.data(), KERNSMITH_INT32, 1, &three};
  expect_bad_input(kernsmith_program_run(program, &call), "'x' is int32");
  input.shape = nullptr;
  expect_bad_input(kernsmith_program_run(program, &call), "`shape` is null");
  call.struct_size = 0;
  expect_bad_input(kernsmith_program_run(program, &call), "struct_size");
}

TEST_P(CApi, ServesANewerHeadersStructs) {
  EXPECT_OK(compile());
  struct {
    kernsmith_call call;
    std::int64_t added = 0;
  } newer{call};
  newer.call.struct_size = sizeof newer;
  EXPECT_OK(kernsmith_program_run(program, &newer.call));
  EXPECT_THAT(result(), ElementsAre(7, 14));
  newer.added = 1;
  expect_bad_input(kernsmith_program_run(program, &newer.call), "lacks");

  struct {
    kernsmith_program_info info;
    std::int64_t added = -1;
  } wider{{sizeof wider}};
  EXPECT_OK(kernsmith_program_describe(program, &wider.info));
  EXPECT_EQ(wider.info.input_count, 1);
  EXPECT_EQ(wider.added, 0);
}

TEST_P(CApi, SendsWarningsToTheCallback) {
  std::string log;
  const auto append = [](void* context, const char* text) {
    *static_cast<std::string*>(context) += text;
  };
  std::ofstream(folder + "/file") << "not a folder";
  EXPECT_OK(kernsmith_set_log_callback(append, &log));
  EXPECT_OK(compile((folder + "/file/first.db").c_str()));
  EXPECT_THAT(log, HasSubstr("first.db"));

  set_log_callback([](std::string_view) { throw std::runtime_error("ignored"); });
  EXPECT_OK(compile((folder + "/file/second.db").c_str()));

  EXPECT_OK(kernsmith_set_log_callback(nullptr, nullptr));
  testing::internal::CaptureStderr();
  EXPECT_OK(compile((folder + "/file/third.db").c_str()));
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("third.db"));
  EXPECT_THAT(log, testing::Not(HasSubstr("second.db")));
}

TEST_P(CApi, BindsConstantsFromTheHostOrTheDevice) {
  constexpr std::string_view kAdd = R"({"version": 1, "outputs": ["y"],
    "inputs": [{"name": "w", "dtype": "int64", "shape": [2], "constant": true},
               {"name": "x", "dtype": "int64", "shape": [2]}],
    "ops": [{"out": "y", "op": "add", "in": ["x", "w"]}]})";
  const auto compile_with = [&](std::span<const kernsmith_constant> constants) {
    kernsmith_program_destroy(program);
    const kernsmith_compile_options options{.struct_size = sizeof options,
                                            .device = GetParam().c_str(),
                                            .constants = constants.data(),
                                            .constant_count = constants.size()};
    return kernsmith_program_compile(kAdd.data(), kAdd.size(), &options, &program);
  };
  const auto run = [&] {
    EXPECT_OK(kernsmith_program_run(program, &call));
    return result();
  };
  input.shape = &two;
  expect_bad_input(compile_with({}), "constant 'w' is missing");

  std::array<std::int64_t, 2> values = {10, 20};
  EXPECT_OK(compile_with({{{"w", {values.data(), KERNSMITH_INT64, 1, &two}}}}));
  values = {30, 40};
  EXPECT_THAT(run(), ElementsAre(11, 22));
  kernsmith_program_info info{sizeof info};
  EXPECT_OK(kernsmith_program_describe(program, &info));
  EXPECT_THAT((std::array{info.input_count, info.constant_count}), ElementsAre(1, 1));
  kernsmith_tensor_info constant{sizeof constant};
  EXPECT_OK(kernsmith_program_constant(program, 0, &constant));
  EXPECT_STREQ(constant.name, "w");
  void* state = nullptr;
  expect_bad_input(kernsmith_program_state(program, "w", &state), "no state 'w'");

  // Only a constant that is said to last is read where it is, which breaking the promise shows.
  Buffer w(GetParam(), sizeof values);
  for (const int is_lasting : {0, 1}) {
    w.write(values.data(), sizeof values);
    EXPECT_OK(compile_with({{{"w", {w.data(), KERNSMITH_INT64, 1, &two}, 1, is_lasting}}}));
    w.write(std::array<std::int64_t, 2>{}.data(), sizeof values);
    EXPECT_THAT(run(), is_lasting ? ElementsAre(1, 2) : ElementsAre(31, 42));
  }
}

TEST_P(CApi, DescribesABundleFromMemory) {
#ifndef __x86_64__
  if (GetParam() == "cpu") GTEST_SKIP() << "the fixture's CPU code is for x86";
#endif
  std::ifstream file(BUNDLE, std::ios::binary);
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  EXPECT_OK(kernsmith_program_load(bytes.data(), bytes.size(), GetParam().c_str(), &program));

  kernsmith_program_info info{sizeof info};
  EXPECT_OK(kernsmith_program_describe(program, &info));
  EXPECT_THAT((std::array{info.dim_count, info.input_count, info.output_count}),
              ElementsAre(3, 3, 1));
  kernsmith_dim_info dim{sizeof dim};
  EXPECT_OK(kernsmith_program_dim(program, 1, &dim));
  EXPECT_STREQ(dim.name, "columns");
  EXPECT_THAT((std::array{dim.min, dim.opt, dim.max}), ElementsAre(2, 32, 64));

  const kernsmith_dim rows{"rows", 5};
  const kernsmith_call sized{.struct_size = sizeof sized, .dims = &rows, .dim_count = 1};
  kernsmith_tensor_info tensor{sizeof tensor};
  EXPECT_OK(kernsmith_program_input(program, 0, &sized, &tensor));
  EXPECT_STREQ(tensor.name, "codes");
  EXPECT_EQ(tensor.dtype, KERNSMITH_INT32);
  EXPECT_THAT(std::vector(tensor.shape, tensor.shape + tensor.rank), ElementsAre(5, 32));
  EXPECT_EQ(tensor.bytes, 5 * 32 * 4);
  EXPECT_OK(kernsmith_program_input(program, 1, nullptr, &tensor));
  EXPECT_TRUE(tensor.is_written && !tensor.is_shape_tensor);
}

}  // namespace
}  // namespace kernsmith
