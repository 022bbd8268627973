#include "bench/harness/workload.h"

#include <stdexcept>

#include "codegen/reference/inputs.h"
#include "codegen/reference/interpreter.h"

namespace ks::bench {
namespace {

// Not the tuner's, so that winners are checked on data that they have not met.
constexpr reference::InputOptions kInputs = {.seed = 1};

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
  const auto expected = reference::interpret(
      graph_, dims_,
      reference::bind_inputs(graph_, reference::generate_inputs(graph_, dims_, kInputs)), wanted);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (const auto mismatch = reference::mismatch(outputs_[i].read(), expected[i])) {
      throw std::runtime_error("output '" + graph_.outputs[i].name + "' is wrong: " + *mismatch);
    }
  }
}

}  // namespace ks::bench
