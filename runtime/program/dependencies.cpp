#include "runtime/program/dependencies.h"

#include <map>
#include <utility>

#include "codegen/ir/kernel.h"

namespace ks {

std::vector<bool> steps_that_wait(const Pipeline& pipeline) {
  // Buffers that share a slot of the workspace have the same role and index.
  using Uses = std::map<std::pair<Buffer::Role, int>, bool>;  // Whether each is written.
  Uses since_last_wait;
  bool last_can_fault = false;
  std::vector<bool> waits;
  for (const Step& step : pipeline.steps) {
    Uses uses;
    for (std::size_t i = 0; i < step.bindings.size(); ++i) {
      const Buffer& buffer = pipeline.buffers[step.bindings[i].buffer];
      uses[{buffer.role, buffer.index}] |= step.kernel->buffers[i].written;
    }
    bool must_wait = last_can_fault || !step.faults.empty();
    for (const auto& [memory, is_written] : uses) {
      const auto earlier = since_last_wait.find(memory);
      must_wait |= earlier != since_last_wait.end() && (is_written || earlier->second);
    }
    if (must_wait) since_last_wait.clear();
    since_last_wait.merge(uses);
    last_can_fault = !step.faults.empty();
    waits.push_back(must_wait);
  }
  return waits;
}

}  // namespace ks
