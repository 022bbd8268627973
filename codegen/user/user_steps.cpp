#include "codegen/user/user_steps.h"

#include <algorithm>
#include <set>

#include "codegen/ir/kernel.h"

namespace ks {
namespace {

// There is none for a tensor that is always empty.
std::vector<Step> zeroing_steps(const Graph& graph, const Buffer& buffer, const Binding& binding) {
  const Node zeros{.kind = NodeKind::Fill,
                   .dtype = buffer.dtype,
                   .shape = buffer.shape,
                   .value = Scalar::from_bits(buffer.dtype, 0)};
  std::vector<Step> steps =
      fuse({.dims = graph.dims, .outputs = {{"", 0, buffer.strides}}, .nodes = {zeros}}).steps;
  for (Step& step : steps) {
    step.role = Step::Role::Zeroing;
    step.bindings = {binding};
  }
  return steps;
}

Step step_of(const std::shared_ptr<const UserKernel>& user, std::span<const Binding> bindings,
             const Pipeline& pipeline) {
  auto kernel = std::make_shared<Kernel>();
  kernel->user = user;
  for (std::size_t k = 0; k < user->dims.size(); ++k) {
    if (user->dims[k].min < user->dims[k].max) kernel->shape.push_back(user->sizes[k]);
  }
  Step step{.kernel = kernel,
            .signature = user->signature,
            .bindings = {bindings.begin(), bindings.end()},
            .role = Step::Role::User};
  for (std::size_t i = 0; i < bindings.size(); ++i) {
    const Buffer& buffer = pipeline.buffers[bindings[i].buffer];
    kernel->buffers.push_back({.dtype = buffer.dtype,
                               .size = storage_size(buffer.shape, buffer.strides),
                               .read = bindings[i].before != kNoNode,
                               .written = bindings[i].after != kNoNode});
    step.tolerances.push_back(user->tensors[i].tolerance);
  }
  return step;
}

}  // namespace

void put_user_kernel(const Graph& graph, const std::shared_ptr<const UserKernel>& kernel,
                     std::span<const Binding> bindings, std::size_t first, Pipeline& pipeline) {
  std::set<int> origins;
  for (Step& step : std::span(pipeline.steps).subspan(first)) {
    step.role = Step::Role::Fallback;
    origins.insert(step.origins.begin(), step.origins.end());
  }
  std::vector<Step> steps;
  for (std::size_t i = 0; i < bindings.size(); ++i) {
    if (!kernel->tensors[i].is_zeroed) continue;
    for (Step& step : zeroing_steps(graph, pipeline.buffers[bindings[i].buffer], bindings[i]))
      steps.push_back(std::move(step));
  }
  steps.push_back(step_of(kernel, bindings, pipeline));
  steps.back().origins.assign(origins.begin(), origins.end());
  pipeline.steps.insert(pipeline.steps.begin() + first, steps.begin(), steps.end());
}

Pipeline fuse_behind(const std::shared_ptr<const UserKernel>& kernel, const Graph& graph) {
  Pipeline pipeline = kernel->has_fallback() ? fuse(graph) : Pipeline();
  std::vector<Binding> bindings;
  const auto bind = [&](Buffer::Role role, int index, const auto& port, NodeId before,
                        NodeId after) {
    const Node& node = graph[port.node];
    bindings.push_back({static_cast<int>(pipeline.buffers.size()), before, after});
    pipeline.buffers.push_back({role, index, node.dtype, node.shape, port.strides});
  };
  for (int index = 0; index < std::ssize(graph.inputs); ++index) {
    const Input& input = graph.inputs[index];
    if (input.values.empty()) bind(Buffer::Role::Input, index, input, input.node, input.updated);
  }
  for (int index = 0; index < std::ssize(graph.outputs); ++index) {
    const Output& output = graph.outputs[index];
    bind(Buffer::Role::Output, index, output, kNoNode, output.node);
  }
  put_user_kernel(graph, kernel, bindings, 0, pipeline);
  return pipeline;
}

}  // namespace ks
