// The other tests compile kernels with g++, for this machine's instruction set alone.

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
    const Graph graph = parse_descriptor(File::open(file.path()).read());
    for (const Step& step : fuse(graph).steps) {
      for (const InstructionSet& set : instruction_sets()) {
        const Target target{.register_bytes = set.register_bytes,
                            .multiplies_bfloat16 = set.multiplies_bfloat16};
        const Problem problem{*step.kernel, target, graph.opt_dims()};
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
