// The other tests compile kernels with g++, for this machine's instruction set alone.

#include <map>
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

  std::map<std::string, std::string> descriptors;
  for (const auto& file : std::filesystem::directory_iterator(DESCRIPTORS))
    descriptors[file.path().stem()] = File::open(file.path()).read();
  descriptors["gemm for AMX"] =
      std::regex_replace(descriptors.at("gemm"), std::regex("float32"), "bfloat16");

  for (const auto& [name, text] : descriptors) {
    const Graph graph = parse_descriptor(text);
    for (const Step& step : fuse(graph).steps) {
      for (const InstructionSet& set : instruction_sets()) {
        const Problem problem{*step.kernel, set.applied_to({}), graph.opt_dims()};
        EXPECT_NO_THROW(
            host_compiler(set)->compile(render(problem, default_config(problem)).source))
            << name << " on " << set.name;
      }
    }
  }
}

}  // namespace
}  // namespace ks::test
