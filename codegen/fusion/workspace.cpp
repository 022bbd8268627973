#include "codegen/fusion/workspace.h"

#include <array>
#include <map>
#include <set>

namespace ks {

void plan_workspace(Pipeline& pipeline, const DimValues& sizes) {
  std::vector<std::size_t> last_step(pipeline.buffers.size());
  for (std::size_t step = 0; step < pipeline.steps.size(); ++step) {
    for (const Binding& binding : pipeline.steps[step].bindings) last_step[binding.buffer] = step;
  }

  // By their bytes at `sizes`. Fallbacks have slots of their own, which most calls can do without.
  std::array<std::multimap<std::int64_t, int>, 2> pools;
  std::vector<bool> is_for_fallback;  // By slot.
  const auto take_slot = [&](const Expr& bytes, bool for_fallback) {
    auto& free_slots = pools[for_fallback];
    if (free_slots.empty()) {
      pipeline.slots.push_back(bytes);
      is_for_fallback.push_back(for_fallback);
      return static_cast<int>(pipeline.slots.size()) - 1;
    }
    // The smallest that is large enough; else the largest, which grows least.
    auto best = free_slots.lower_bound(bytes.evaluate(sizes));
    if (best == free_slots.end()) --best;
    const int slot = free_slots.extract(best).mapped();
    pipeline.slots[slot] = max(pipeline.slots[slot], bytes);
    return slot;
  };

  std::vector<bool> placed(pipeline.buffers.size());
  for (std::size_t step = 0; step < pipeline.steps.size(); ++step) {
    std::set<int> ending;  // A user's kernel may bind one buffer twice.
    for (const Binding& binding : pipeline.steps[step].bindings) {
      Buffer& buffer = pipeline.buffers[binding.buffer];
      if (buffer.role != Buffer::Role::Workspace) continue;
      if (!placed[binding.buffer]) {
        buffer.index =
            take_slot(max(storage_size(buffer.shape, buffer.strides), 0) * size_of(buffer.dtype),
                      pipeline.steps[step].role == Step::Role::Fallback);
        placed[binding.buffer] = true;
      }
      if (last_step[binding.buffer] == step) ending.insert(buffer.index);
    }
    for (const int slot : ending)
      pools[is_for_fallback[slot]].emplace(pipeline.slots[slot].evaluate(sizes), slot);
  }
}

}  // namespace ks
