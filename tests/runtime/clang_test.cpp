// The other tests compile kernels with g++, for this machine's instruction set alone.

#include <regex>

#include "codegen/descriptor/descriptor.h"
#include "runtime/compile/instruction_set.h"
#include "runtime/support/system.h"
#include "sandbox.h"
#include "support/harness.h"

namespace ks::test {
namespace {

TEST(SlowClang, CompilesEachBenchmarkForEachInstructionSet) {
  const auto has_clang = [](const std::string& folder) { return is_file(folder + "/clang++"); };
  if (std::ranges::none_of(search_path("PATH"), has_clang)) GTEST_SKIP() << "it is not installed";
  const ScopedVariable clang("KERNSMITH_CXX", "clang++");

  int compiled = 0;
  for (const auto& file : std::filesystem::directory_iterator(DESCRIPTORS)) {
    std::string text = File::open(file.path()).read();
    // Only such a product reaches AMX.
    if (file.path().stem() == "gemm")
      text = std::regex_replace(text, std::regex("float32"), "bfloat16");
    const Graph graph = parse_descriptor(text);
    for (const Step& step : fuse(graph).steps) {
      for (const InstructionSet& set : instruction_sets()) {
        const Problem problem{*step.kernel, set.applied_to({}), graph.opt_dims()};
        EXPECT_NO_THROW(
            host_compiler(set)->compile(render(problem, default_config(problem)).source))
            << file.path() << " for " << set.name;
        ++compiled;
      }
    }
  }
  EXPECT_GT(compiled, 0);
}

}  // namespace
}  // namespace ks::test
