// Holds what descriptors mean, as the reference interpreter computes it, against eager PyTorch.

#include <algorithm>
#include <set>

#include "cases.h"
#include "codegen/descriptor/descriptor.h"
#include "codegen/descriptor/op_table.h"
#include "codegen/reference/interpreter.h"

namespace ks::test {
namespace {

std::vector<HostTensor> interpret(const Graph& graph, const Sample& sample) {
  for (const Requirement& requirement : graph.requirements) {
    if (requirement.must_be_zero.evaluate(sample.dims) != 0) {
      throw std::invalid_argument(requirement.message);
    }
  }
  std::vector<NodeId> wanted;
  for (const Output& output : graph.outputs) wanted.push_back(output.node);
  for (const Input& input : graph.inputs) {
    if (input.updated != kNoNode) wanted.push_back(input.updated);
  }
  std::vector<HostTensor> inputs = sample.inputs;
  inputs.resize(graph.inputs.size());
  std::vector<HostTensor> results;
  for (reference::Estimate& estimate : reference::interpret(
           graph, sample.dims, reference::bind_inputs(graph, std::move(inputs)), wanted)) {
    results.push_back(std::move(estimate.value));
  }
  return results;
}

using OpsOnTheReference = testing::TestWithParam<std::string>;
INSTANTIATE_TEST_SUITE_P(, OpsOnTheReference, testing::ValuesIn(kFamilies),
                         [](const auto& entry) { return entry.param; });

TEST_P(OpsOnTheReference, GiveAndRefuseWhatEagerDoes) {
  for (const Case& entry : load_cases(GetParam())) {
    for (const Sample& sample : entry.samples) {
      const std::string place = entry.name + " at dims " + testing::PrintToString(sample.dims);
      try {
        const Graph graph = parse_descriptor(entry.descriptor);
        const std::vector<HostTensor> results = interpret(graph, sample);
        if (entry.refusal.empty()) {
          expect_eager_results(entry, sample, graph, results);
        } else {
          ADD_FAILURE() << place << " ran, but eager says: " << entry.refusal;
        }
      } catch (const std::invalid_argument& error) {
        if (entry.refusal.empty()) ADD_FAILURE() << place << " was refused: " << error.what();
      } catch (const std::exception& error) {
        ADD_FAILURE() << place << " failed: " << error.what();
      }
    }
  }
}

TEST(OpCases, TheQuickSampleHasEveryComposition) {
  const descriptor::OpTable& table = descriptor::OpTable::get();
  std::set<const descriptor::OpDefinition*> covered;
  covered.insert(table.find("call"));  // Eager has no such op. tests/python has its test.
  for (const OpInfo& primitive : kOps) covered.insert(table.find(primitive.name));
  for (const std::string& family : kFamilies) {
    for (const Case& entry : load_cases(family)) {
      if (!entry.quick) continue;
      const Graph graph = parse_descriptor(entry.descriptor);
      for (const Origin& origin : graph.origins) {
        const auto is_result = [&](const Output& output) { return output.name == origin.out; };
        if (std::none_of(graph.outputs.begin(), graph.outputs.end(), is_result)) continue;
        covered.insert(table.find(origin.op));
      }
    }
  }
  for (const descriptor::OpDefinition& definition : table.definitions()) {
    EXPECT_TRUE(covered.contains(&definition)) << definition.signature;
  }
}

}  // namespace
}  // namespace ks::test
