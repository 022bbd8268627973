#include "codegen/fusion/siblings.h"

#include <algorithm>
#include <set>

#include "codegen/ir/kernel.h"

namespace ks {
namespace {

constexpr std::size_t kMostStepsBetween = 8;
constexpr std::size_t kMostSiblings = 5;  // Each adds to the time that the kernel takes to compile.

// Whether one writes what the other touches.
bool conflict(const Step& a, const Step& b) {
  return std::ranges::any_of(a.bindings, [&](const Binding& ours) {
    return std::ranges::any_of(b.bindings, [&](const Binding& theirs) {
      return ours.buffer == theirs.buffer && (ours.after != kNoNode || theirs.after != kNoNode);
    });
  });
}

bool can_join(const Step& first, const Step& second) {
  const auto is_packed = [](const Step& step) { return step.kernel->product.value().is_packed(); };
  return first.kernel->siblings.size() < kMostSiblings && is_packed(first) == is_packed(second) &&
         first.bindings.size() + second.bindings.size() <= kMostBuffers && !conflict(first, second);
}

void join(Step& step, const Step& other) {
  Kernel kernel = *step.kernel;
  std::vector<int> new_ids;
  for (std::size_t i = 0; i < other.bindings.size(); ++i) {
    const auto same = std::ranges::find(step.bindings, other.bindings[i].buffer, &Binding::buffer);
    new_ids.push_back(static_cast<int>(same - step.bindings.begin()));
    if (same != step.bindings.end()) continue;
    step.bindings.push_back(other.bindings[i]);
    kernel.buffers.push_back(other.kernel->buffers[i]);
  }
  kernel.siblings.emplace_back(*other.kernel).renumber_buffers(new_ids);
  for (Kernel& sibling : kernel.siblings) sibling.buffers = kernel.buffers;
  step.kernel = std::make_shared<const Kernel>(std::move(kernel));

  step.faults.insert(step.faults.end(), other.faults.begin(), other.faults.end());
  std::set<int> origins(step.origins.begin(), step.origins.end());
  origins.insert(other.origins.begin(), other.origins.end());
  step.origins.assign(origins.begin(), origins.end());
}

}  // namespace

std::vector<Step> join_siblings(std::vector<Step> steps, const std::vector<NodeId>& lefts) {
  std::vector<Step> joined;
  std::vector<NodeId> their_lefts;
  const auto sibling_of = [&](const Step& step, NodeId left) -> Step* {
    const std::size_t reach = left == kNoNode ? 0 : std::min(joined.size(), kMostStepsBetween);
    for (std::size_t i = joined.size(); i-- > joined.size() - reach;) {
      if (their_lefts[i] == left && can_join(joined[i], step)) return &joined[i];
      if (conflict(joined[i], step)) break;
    }
    return nullptr;
  };
  for (std::size_t i = 0; i < steps.size(); ++i) {
    if (Step* const sibling = sibling_of(steps[i], lefts[i])) {
      join(*sibling, steps[i]);
    } else {
      joined.push_back(std::move(steps[i]));
      their_lefts.push_back(lefts[i]);
    }
  }
  return joined;
}

}  // namespace ks
