// Holds generated kernels against eager PyTorch.

#include "cases.h"
#include "support/harness.h"

namespace ks::test {
namespace {

void run_cases(const std::string& family, const std::string& device, bool quick) {
  for (const Case& entry : load_cases(family)) {
    if (entry.quick != quick || !entry.refusal.empty()) continue;
    try {
      const Harness harness(entry.descriptor, device);
      const Graph& graph = harness.program().graph();
      for (const Sample& sample : entry.samples) {
        Trial trial{.inputs = sample.inputs};
        for (const Dim& dim : graph.dims)
          trial.dims.emplace(dim.name, sample.dims[trial.dims.size()]);
        expect_eager_results(entry, sample, graph, harness.run(trial));
      }
    } catch (const std::exception& error) {
      ADD_FAILURE() << entry.name << ": " << error.what();
    }
  }
}

using FamilyAndDevice = std::tuple<std::string, std::string>;

auto every_family_and_device() {
  return testing::Combine(testing::ValuesIn(kFamilies), testing::ValuesIn(test_devices()));
}

std::string name_of_test(const testing::TestParamInfo<FamilyAndDevice>& entry) {
  return test_name(std::get<0>(entry.param) + "_" + std::get<1>(entry.param));
}

using OpsOnDevices = testing::TestWithParam<FamilyAndDevice>;
INSTANTIATE_TEST_SUITE_P(, OpsOnDevices, every_family_and_device(), name_of_test);

TEST_P(OpsOnDevices, GiveEagersResults) {
  run_cases(std::get<0>(GetParam()), std::get<1>(GetParam()), true);
}

using SlowOpsOnDevices = testing::TestWithParam<FamilyAndDevice>;
INSTANTIATE_TEST_SUITE_P(, SlowOpsOnDevices, every_family_and_device(), name_of_test);

TEST_P(SlowOpsOnDevices, GiveEagersResults) {
  run_cases(std::get<0>(GetParam()), std::get<1>(GetParam()), false);
}

}  // namespace
}  // namespace ks::test
