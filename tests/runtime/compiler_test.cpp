#include "runtime/compile/compiler.h"

#include <fmt/core.h>

#include <fstream>

#include "codegen/render/amalgamate.h"
#include "runtime/compile/build.h"
#include "runtime/compile/instruction_set.h"
#include "runtime/store/store.h"
#include "runtime/support/shared_library.h"
#include "runtime/support/threads.h"
#include "runtime/support/watch.h"
#include "sandbox.h"
#include "support/host_symbols.h"

namespace ks::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

constexpr std::string_view kSharedKernel = R"(
extern "C" __global__ void kernsmith_kernel(float* data) {
  __shared__ float tile[300];
  tile[threadIdx.x] = data[threadIdx.x] * data[0] + data[1];
  __syncthreads();
  data[threadIdx.x] = tile[299 - threadIdx.x];
})";

std::string returning(int value) {
  return fmt::format("extern \"C\" int answer() {{ return {}; }}", value);
}

int answer_of(const SharedLibrary& library) { return library.find<int()>("answer")(); }

TEST(CudaCompiler, GivesCubinPtxAndResourcesWithNoDevice) {
  const Binary binary = cuda_compiler(86)->compile(kSharedKernel);
  EXPECT_TRUE(binary.code.starts_with("\177ELF"));
  EXPECT_THAT(binary.ptx, AllOf(HasSubstr(".target sm_86"), testing::Not(HasSubstr("fma."))));
  const Resources resources = resources_of(binary);
  EXPECT_GT(resources.registers, 0);
  EXPECT_EQ(resources.shared_bytes, 1200);
  EXPECT_EQ(resources.spill_bytes, 0);
}

TEST(CudaCompiler, ReportsSpills) {
  const Binary binary = cuda_compiler(80)->compile(R"(
    extern "C" __global__ __launch_bounds__(1024, 2) void kernsmith_kernel(volatile float* data) {
      float held[48];
      _Pragma("unroll") for (int i = 0; i < 48; ++i) held[i] = data[i];
      _Pragma("unroll") for (int i = 0; i < 48; ++i) data[i] = held[47 - i];
    })");
  EXPECT_LE(resources_of(binary).registers, 32);
  EXPECT_GE(resources_of(binary).spill_bytes, 16 * 4);
}

TEST(CudaCompiler, ExplainsFailures) {
  EXPECT_THAT(thrown<std::runtime_error>([] { cuda_compiler(80)->compile("int x = nonsense;"); }),
              HasSubstr("nonsense"));
  EXPECT_THAT(thrown<std::invalid_argument>([] { cuda_compiler(81)->compile(kSharedKernel); }),
              AllOf(HasSubstr("sm_81"), HasSubstr("sm_90")));
  const ScopedVariable nvrtc("KERNSMITH_NVRTC", "/nowhere");
  EXPECT_THAT(thrown<std::runtime_error>([] { cuda_compiler(80)->identity(); }),
              AllOf(HasSubstr("/nowhere"), HasSubstr("pip install nvidia-cuda-nvrtc")));
  EXPECT_THAT(thrown<std::runtime_error>([] { cuda_compiler_for_driver(80, 12040)->identity(); }),
              HasSubstr("nvidia-cuda-nvrtc-cu12"));
}

TEST(CudaCompiler, ServesAnUnknownGpuWithTheNearestOlderArchitecture) {
  EXPECT_THAT(cuda_compiler_for_driver(81, 13000)->compile(kSharedKernel).ptx,
              HasSubstr(".target sm_80"));
}

TEST(CudaCompiler, OccupancyFollowsTheTightestLimit) {
  EXPECT_EQ(occupancy(80, {.registers = 32}, 256), 1.0);
  EXPECT_EQ(occupancy(80, {.registers = 64}, 256), 0.5);
  EXPECT_EQ(occupancy(80, {.registers = 16}, 32), 0.5);
  EXPECT_EQ(occupancy(80, {.registers = 16, .shared_bytes = 48 << 10}, 256), 0.375);
  EXPECT_EQ(occupancy(86, {.registers = 16}, 1024), 1024.0 / 1536);
}

TEST(Compiler, IdentityCoversTheArchitectureAndNoPath) {
  EXPECT_NE(cuda_compiler(80)->identity(), cuda_compiler(90)->identity());
  EXPECT_THAT(cuda_compiler(80)->identity(), testing::Not(HasSubstr("/")));
  const std::string best = host_compiler()->identity();
  const bool has_vectors = host_instruction_set().name != "portable";
  EXPECT_THAT(best, testing::Not(HasSubstr("/")));
  const ScopedVariable isa("KERNSMITH_CPU_ISA", "portable");
  EXPECT_EQ(host_instruction_set().register_bytes, 16);
  EXPECT_EQ(host_compiler()->identity() != best, has_vectors);
}

TEST(HostCompiler, AsksAWrapperForTheVersionBehindIt) {
  const TempFolder folder;
  std::ofstream(folder / "c++") << "#!/bin/sh\necho \"$VERSION\"\n";
  std::filesystem::permissions(folder / "c++", std::filesystem::perms::owner_all);
  const ScopedVariable compiler("KERNSMITH_CXX", folder / "c++");
  const auto identity_at = [](const char* version) {
    const ScopedVariable variable("VERSION", version);
    return host_compiler()->identity();
  };
  EXPECT_EQ(identity_at("12"), identity_at("12"));
  EXPECT_NE(identity_at("12"), identity_at("13"));
}

TEST(HostCompiler, PassesOverAGccThatIsTooOld) {
  const TempFolder folder;
  const auto install = [&](const std::string& name) {
    std::ofstream(folder / name) << "#!/bin/sh\necho " << name << "\n";
    std::filesystem::permissions(folder / name, std::filesystem::perms::owner_all);
  };
  const ScopedVariable compiler("KERNSMITH_CXX", "");
  const ScopedVariable path("PATH", folder / "");
  install("x86_64-linux-gnu-g++-11");
  std::filesystem::create_symlink(folder / "x86_64-linux-gnu-g++-11", folder / "g++");
  EXPECT_THAT(thrown<std::runtime_error>([] { host_compiler()->identity(); }), HasSubstr("g++-12"));
  install("g++-12");
  EXPECT_THAT(host_compiler()->description(), testing::StartsWith("g++-12"));
}

TEST(HostCompiler, ExplainsFailures) {
  EXPECT_THAT(thrown<std::runtime_error>([] { host_compiler()->compile("int x = nonsense;"); }),
              HasSubstr("nonsense"));
  const ScopedVariable compiler("KERNSMITH_CXX", "");
  const ScopedVariable path("PATH", "/nowhere");
  EXPECT_THAT(thrown<std::runtime_error>([] { host_compiler()->compile(""); }),
              HasSubstr("apt install g++"));
  const ScopedVariable isa("KERNSMITH_CPU_ISA", "mmx");
  EXPECT_THAT(thrown<std::invalid_argument>([] { host_compiler(); }), HasSubstr("avx2"));
}

TEST(HostCompiler, LibrariesInMemoryAreNeverConfused) {
  const std::vector<Binary> binaries = {host_compiler()->compile(returning(0)),
                                        host_compiler()->compile(returning(1))};
  std::vector<SharedLibrary> libraries;
  for (int i = 0; i < 200; ++i) {
    libraries.push_back(SharedLibrary::from_memory(binaries[i % 2].code));
    ASSERT_EQ(answer_of(libraries.back()), i % 2);
    if (i % 3 == 0) libraries.erase(libraries.begin());
  }
}

TEST(Build, CompilesEqualSourcesOnceAndThenFindsThem) {
  const TempFolder folder;
  Store store(folder / "kernels.db");
  const std::string one = returning(1);
  const std::string two = returning(2);
  const std::vector<std::string_view> sources = {one, two, one};

  const Build cold = build(*host_compiler(), &store, sources);
  EXPECT_EQ(cold.compiles, 2);
  EXPECT_EQ(cold.cache_hits, 0);
  const Build warm = build(*host_compiler(), &store, sources);
  EXPECT_EQ(warm.compiles, 0);
  EXPECT_EQ(warm.cache_hits, 2);
  EXPECT_EQ(answer_of(SharedLibrary::from_memory(warm.binaries[1]->code)), 2);
  EXPECT_EQ(answer_of(SharedLibrary::from_memory(warm.binaries[2]->code)), 1);
}

TEST(Build, KeysABinaryByTheTextOfItsTemplates) {
  const TempFolder folder;
  Store store(folder / "kernels.db");
  const auto compiles = [&](std::string_view source) {
    return build(*host_compiler(), &store, {&source, 1}).compiles;
  };
  const std::string source = "#include \"cpu/vec.h\"\n" + returning(1);
  EXPECT_EQ(compiles(source), 1);
  EXPECT_EQ(compiles(amalgamate(source)), 0);
  EXPECT_EQ(compiles("// A changed template.\n" + amalgamate(source)), 1);
}

TEST(Build, KeepsWhatCompiledWhenAnotherSourceDoesNot) {
  const TempFolder folder;
  Store store(folder / "kernels.db");
  const std::string good = returning(1);
  const std::vector<std::string_view> sources = {"nonsense", good};
  EXPECT_THROW(build(*host_compiler(), &store, sources), std::runtime_error);
  EXPECT_EQ(store.totals().binaries, 1);
}

TEST(HostCompiler, CodeNeedsNoCxxRuntime) {
  const Binary binary = host_compiler()->compile(R"(
    struct Flush { int* flag; ~Flush() { *flag = 1; } };
    extern "C" int call(int (*unknown)(), int* flag) {
      static const int first = unknown();
      const Flush flush{flag};
      return first + unknown();
    })");
  EXPECT_THAT(symbols_needed_from_host(binary), testing::IsEmpty());
  EXPECT_THAT(symbols_needed_from_host(host_compiler()->compile(
                  R"(extern "C" { int hosts(); int call() { return hosts(); } })")),
              testing::ElementsAre("hosts"));
}

TEST(CudaCompiler, StopsWhenAsked) {
  std::stop_source stop;
  stop.request_stop();
  if (cuda_compiler(80)->description().starts_with("NVRTC 12")) GTEST_SKIP() << "it may be too old";
  EXPECT_THROW(cuda_compiler(80)->compile(kSharedKernel, stop.get_token()), std::runtime_error);
}

TEST(Build, KeepsWhatCompiledWhenItsWatchGivesUp) {
  const TempFolder folder;
  std::ofstream(folder / "c++") << R"sh(#!/bin/sh
    case "$(cat)" in *endless*) touch "$0.begun"; sleep 3600;; esac
    while [ $# -gt 1 ]; do [ "$1" = -o ] && echo code > "$2"; shift; done; true)sh";
  std::filesystem::permissions(folder / "c++", std::filesystem::perms::owner_all);
  const ScopedVariable compiler("KERNSMITH_CXX", folder / "c++");
  Store store(folder / "kernels.db");
  // With more quick ones than cores, one has ended before the last begins.
  std::vector<std::string> texts;
  for (int i = 0; i <= usable_cores(); ++i) texts.push_back(returning(i));
  texts.emplace_back("endless");
  const std::vector<std::string_view> sources(texts.begin(), texts.end());

  const Watch watch([&] {
    if (std::filesystem::exists(folder / "c++.begun")) throw std::bad_exception();
  });
  EXPECT_THROW(build(*host_compiler(), &store, sources), std::bad_exception);
  EXPECT_GT(store.totals().binaries, 0);
}

}  // namespace
}  // namespace ks::test
