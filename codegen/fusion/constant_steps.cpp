#include "codegen/fusion/constant_steps.h"

#include <algorithm>

#include "codegen/ir/kernel.h"

namespace ks {
namespace {

using Role = Buffer::Role;

std::int64_t bytes_in(const Buffer& buffer) {
  return storage_size(buffer.shape, buffer.strides).constant() * size_of(buffer.dtype);
}

// What it writes stays in memory for good, and so must be small, or be meant to.
bool can_fold(const Graph& graph, const Pipeline& pipeline, const Step& step,
              const std::vector<int>& writers) {
  constexpr std::int64_t kFewBytes = 1 << 16;
  std::int64_t read = 0;
  std::int64_t written = 0;
  for (const Binding& binding : step.bindings) {
    const Buffer& buffer = pipeline.buffers[binding.buffer];
    if (buffer.role == Role::Input && graph.inputs[buffer.index].constant) {
      read += bytes_in(buffer);
    } else if (buffer.role == Role::Workspace && binding.before == kNoNode &&
               writers[binding.buffer] == 1) {
      written += graph[binding.after].is_kept ? 0 : bytes_in(buffer);
    } else if (buffer.role != Role::Constant) {
      return false;
    }
  }
  return read > 0 && written <= std::max(read, kFewBytes) && dim_variables(*step.kernel).empty();
}

}  // namespace

void fold_constant_steps(const Graph& graph, Pipeline& pipeline) {
  if (std::ranges::none_of(graph.inputs, &Input::constant)) return;
  std::vector<int> writers(pipeline.buffers.size());
  for (const Step& step : pipeline.steps) {
    for (const Binding& binding : step.bindings)
      writers[binding.buffer] += binding.after != kNoNode ? 1 : 0;
  }

  std::vector<Step> left;
  for (Step& step : pipeline.steps) {
    const bool folds = can_fold(graph, pipeline, step, writers);
    for (Binding& binding : step.bindings) {
      Buffer& buffer = pipeline.buffers[binding.buffer];
      if (folds && buffer.role == Role::Workspace) {
        buffer.role = Role::Packed;
        buffer.index = static_cast<int>(pipeline.packed.size());
        pipeline.packed.push_back(bytes_in(buffer));
      }
      if (buffer.role == Role::Packed) binding = {binding.buffer};
    }
    (folds ? pipeline.repacking : left).push_back(std::move(step));
  }
  pipeline.steps = std::move(left);
}

}  // namespace ks
