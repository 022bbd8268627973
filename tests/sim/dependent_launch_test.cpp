// A launch that overlaps earlier ones must wait before it touches what they use.
#include <gmock/gmock.h>

#include "client/client.h"

namespace ks::sim {
namespace {

// Three kernels in a line, of which the second and third overlap the one before.
struct Chain {
  const char* name;
  const char* bodies[3];  // They see the ints `a` and `b`, which are two allocations.
  const char* cause;      // Null if it is sound.
};

constexpr Chain kChains[] = {
    {"Waits", {"*a = 1", "WAIT; *b = *a", "WAIT; *a = *b"}, nullptr},
    {"ReadsWhatNobodyWrites", {"*a = *b", "int v = *b; WAIT; *a += v", "WAIT"}, nullptr},
    {"ReadsEarly", {"*a = 1", "int v = *a; WAIT; *b = v", ""}, "this reads"},
    {"OverwritesEarly", {"*a = *b", "*b = 1; WAIT", ""}, "may still read"},
    {"TheFirstHasFinished", {"*a = 1", "WAIT; GO", "*b = *a"}, nullptr},
    {"TheFirstMayStillRun", {"*a = 1", "GO; WAIT", "*b = *a"}, "this reads"},
    {"WaitingCoversBoth", {"*a = 1", "GO; WAIT", "WAIT; *b = *a"}, nullptr},
    {"TheSecondNeverWaits", {"*a = 1", "", "WAIT; *b = *a"}, "in an earlier launch"},
};

class DependentLaunches : public testing::TestWithParam<Chain> {
 protected:
  void SetUp() override {
    for (const char* body : GetParam().bodies) {
      kernels_.push_back(client_.compile(std::string(R"(
          #define WAIT asm volatile("griddepcontrol.wait;" ::: "memory")
          #define GO asm volatile("griddepcontrol.launch_dependents;" ::: "memory")
          KERNEL(int* a, int* b) {)") + body +
                                         "; }"));
    }
  }

  int run_in_a_stream(bool overlaps) {
    const CuLaunchAttribute programmatic_serialization{6, {overlaps}};
    const CuLaunchConfig config{.attributes = &programmatic_serialization, .attribute_count = 1};
    for (CuHandle kernel : kernels_) check(cuLaunchKernelEx(&config, kernel, arguments_, nullptr));
    return cuCtxSynchronize();
  }

  int run_in_a_graph(bool overlaps) {
    CuHandle graph = nullptr;
    CuHandle nodes[3];
    check(cuGraphCreate(&graph, 0));
    for (int i = 0; i < 3; ++i) {
      const CuKernelNode node{.function = kernels_[i], .arguments = arguments_};
      check(cuGraphAddKernelNode_v2(&nodes[i], graph, nullptr, 0, &node));
    }
    const CuEdge edge{.from_port = overlaps, .type = overlaps};
    const CuEdge edges[] = {edge, edge};
    check(cuGraphAddDependencies_v2(graph, nodes, nodes + 1, edges, 2));
    CuHandle executable = nullptr;
    check(cuGraphInstantiateWithFlags(&executable, graph, 0));
    check(cuGraphLaunch(executable, nullptr));
    return cuCtxSynchronize();
  }

  static void expect_verdict(int status) {
    const char* cause = GetParam().cause;
    ASSERT_EQ(status, cause != nullptr ? LaunchFailed : Success) << kernsmithSimLastError();
    if (cause == nullptr) return;
    EXPECT_THAT(kernsmithSimLastError(),
                testing::AllOf(testing::HasSubstr("missing griddepcontrol.wait"),
                               testing::HasSubstr(cause)));
  }

 private:
  Client client_{90};
  std::vector<CuHandle> kernels_;
  CuPointer a_ = client_.allocate(4);
  CuPointer b_ = client_.allocate(4);
  void* arguments_[2] = {&a_, &b_};
};

TEST_P(DependentLaunches, InAStream) {
  ASSERT_EQ(run_in_a_stream(false), Success);
  expect_verdict(run_in_a_stream(true));
}

TEST_P(DependentLaunches, InAGraph) {
  ASSERT_EQ(run_in_a_graph(false), Success);
  expect_verdict(run_in_a_graph(true));
}

void PrintTo(const Chain& chain, std::ostream* out) { *out << chain.name; }  // NOLINT(*-naming)

INSTANTIATE_TEST_SUITE_P(, DependentLaunches, testing::ValuesIn(kChains),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace ks::sim
