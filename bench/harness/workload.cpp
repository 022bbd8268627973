#include "bench/harness/workload.h"

#include <set>
#include <stdexcept>

#include "codegen/reference/inputs.h"
#include "codegen/reference/interpreter.h"
#include "tuner/worker/slabs.h"

namespace ks::bench {
namespace {

// Not the tuner's, so that winners are checked on data that they have not met.
constexpr reference::InputOptions kInputs = {.seed = 1};

constexpr std::int64_t kSlabElements = 1 << 17;

reference::NodeValues inputs_of(const Graph& graph, const DimValues& dims) {
  return reference::bind_inputs(graph, reference::generate_inputs(graph, dims, kInputs));
}

}  // namespace

Workload::Workload(const Graph& graph, Device& device)
    : graph_(graph), device_(device), dims_(graph.opt_dims()) {
  const auto tensor = [&](NodeId node, const Strides& strides) {
    return DeviceTensor(device, graph[node].dtype, evaluate(graph[node].shape, dims_),
                        evaluate(strides, dims_));
  };
  const std::vector<HostTensor> values = reference::generate_inputs(graph, dims_, kInputs);
  for (std::size_t i = 0; i < values.size(); ++i) {
    inputs_.push_back(tensor(graph.inputs[i].node, graph.inputs[i].strides));
    inputs_.back().write(values[i]);
  }
  for (const Output& output : graph.outputs)
    outputs_.push_back(tensor(output.node, output.strides));
  spoil_outputs();
  for (const DeviceTensor& input : inputs_) input_views_.push_back(input.view());
  for (const DeviceTensor& output : outputs_) output_views_.push_back(output.view());
}

std::int64_t Workload::traffic() const {
  std::size_t bytes = 0;
  for (const DeviceTensor& input : inputs_) bytes += input.bytes();
  for (const DeviceTensor& output : outputs_) bytes += output.bytes();
  return static_cast<std::int64_t>(bytes);
}

void Workload::spoil_outputs() const {
  for (const DeviceTensor& output : outputs_) device_.fill(output.data(), 0xff, output.bytes());
}

void Workload::check() const {
  std::vector<NodeId> wanted;
  for (const Output& output : graph_.outputs) wanted.push_back(output.node);
  const auto expected = reference::interpret(graph_, dims_, inputs_of(graph_, dims_), wanted);
  for (std::size_t i = 0; i < expected.size(); ++i) compare(i, outputs_[i].read(), expected[i]);
}

void Workload::spot_check() const {
  SlabReference reference(graph_, dims_, inputs_of(graph_, dims_));
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    const NodeId node = graph_.outputs[i].node;
    const HostTensor values = outputs_[i].read();
    const Slabs slabs = reference.divide(node, kSlabElements);
    if (slabs.count == 1) {
      compare(i, values, reference.whole({&node, 1}).front());
      continue;
    }
    const std::int64_t last = slabs.count - 1;
    for (const std::int64_t k : std::set<std::int64_t>{0, last / 3, 2 * last / 3, last})
      compare(i, slab_of(values, slabs, k), reference.slab(node, slabs, k));
  }
}

void Workload::compare(std::size_t output, const HostTensor& values,
                       const reference::Estimate& expected) const {
  if (const auto mismatch = reference::mismatch(values, expected))
    throw std::runtime_error("output '" + graph_.outputs[output].name + "' is wrong: " + *mismatch);
}

}  // namespace ks::bench
