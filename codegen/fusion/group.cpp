#include "codegen/fusion/group.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "codegen/fusion/loop_order.h"
#include "codegen/ir/factors.h"

namespace ks {
namespace {

// Beyond these, a kernel compiles slowly, spills, or overflows CUDA's 4 KB of parameters.
constexpr int kMostValues = 1024;
constexpr std::size_t kMostBuffers = 256;

// The points that a task visits, and the axes that it reduces or scans.
struct Space {
  Shape shape;
  std::vector<int> reduced;
};

Space space_of(const Work& work, const Task& task) {
  const Node& node = work.graph[task.node];
  if (work.is_scatter(task)) return {work.graph[node.operands[1]].shape};
  if (task.defines && (node.kind == NodeKind::Reduce || node.kind == NodeKind::Scan)) {
    return {work.graph[node.operands[0]].shape, node.axes};
  }
  Space space{node.shape};
  for (const Expr& size : task.defines ? summed_sizes(work.graph, node) : Shape{}) {
    space.reduced.push_back(static_cast<int>(space.shape.size()));
    space.shape.push_back(size);
  }
  return space;
}

std::vector<int> axes_except(const Shape& shape, const std::vector<int>& excluded) {
  std::vector<int> axes;
  for (int axis = 0; axis < static_cast<int>(shape.size()); ++axis) {
    if (std::count(excluded.begin(), excluded.end(), axis) == 0) axes.push_back(axis);
  }
  return axes;
}

// Sets `axes` of `index` so that they run through `shape` as `walk` runs through `domain`. Fails if
// the two differ in length.
bool follow(const Shape& domain, const std::vector<int>& walk, const Shape& shape,
            const std::vector<int>& axes, Index& index) {
  const Shape from = sizes_along(domain, walk);
  const Shape to = sizes_along(shape, axes);
  if (element_count(from) != element_count(to)) return false;
  Index position;
  for (const int axis : walk) position.push_back(Expr::axis(axis, domain[axis]));
  const Index reshaped = reshape_index(position, from, to);
  for (std::size_t i = 0; i < axes.size(); ++i) index[axes[i]] = reshaped[i];
  return true;
}

// A scan's results exist only in a kernel's last pass.
bool reduces_a_scan(const ValueDag& values) {
  std::vector<bool> scanned(values.size());
  for (ValueId id = 0; id < values.size(); ++id) {
    const Value& value = values[id];
    const bool follows_scan = std::any_of(value.operands.begin(), value.operands.end(),
                                          [&](ValueId operand) { return scanned[operand]; });
    const bool combines = value.kind == ValueKind::Reduce || value.kind == ValueKind::Scan;
    if (follows_scan && combines) return true;
    scanned[id] = follows_scan || value.kind == ValueKind::Scan;
  }
  return false;
}

Lowering lowering_for(const Work& work, const Task& task) {
  Space space = space_of(work, task);
  return {work, std::move(space.shape), std::move(space.reduced)};
}

}  // namespace

Group::Group(const Work& work, const Task& first)
    : work_(&work), tasks_{first}, lowering_(lowering_for(work, first)) {
  const Shape domain = lowering_.kernel().shape;
  orders_.push_back(axes_except(domain, {}));
  lowering_.add(first, axes_of(domain), false);
}

std::string Group::absorb(const Group& other) {
  const Task& task = other.tasks_[0];
  if (work_->is_scatter(task)) return "a scatter starts once its target is complete";
  if (work_->is_scatter(tasks_[0])) return "it reads what a scatter writes";
  const Kernel& ours = lowering_.kernel();
  const Kernel& theirs = other.lowering_.kernel();
  if (theirs.product) return "a product starts once its factors are complete";
  if (ours.product && !other.lowering_.reduced().empty()) return "it reduces a product's results";
  if (ours.values.size() + theirs.values.size() > kMostValues ||
      ours.buffers.size() + theirs.buffers.size() > kMostBuffers) {
    return "one kernel would be too large";
  }

  // A first reduction brings its own domain, and the pointwise work moves into that.
  const bool takes_over = lowering_.reduced().empty() && !other.lowering_.reduced().empty();
  Lowering attempt = takes_over ? lowering_for(*work_, task) : lowering_;
  for (std::size_t i = 0; takes_over && i < tasks_.size(); ++i) {
    if (auto why = lower_into(attempt, tasks_[i], orders_[i]); !why.empty()) return why;
  }
  std::vector<int> order = reading_order(other);
  if (auto why = lower_into(attempt, task, order); !why.empty()) return why;
  if (reduces_a_scan(attempt.kernel().values)) return "it combines the results of a scan";

  lowering_ = std::move(attempt);
  tasks_.push_back(task);
  orders_.push_back(std::move(order));
  return {};
}

std::string Group::lower_into(Lowering& lowering, const Task& task,
                              const std::vector<int>& order) const {
  const Shape domain = lowering.kernel().shape;
  const std::vector<int> kept = axes_except(domain, lowering.reduced());
  const Space space = space_of(*work_, task);
  Index index(space.shape.size());
  bool once_per_reduction = false;

  if (!space.reduced.empty()) {
    if (!follow(domain, kept, space.shape, axes_except(space.shape, space.reduced), index) ||
        !follow(domain, lowering.reduced(), space.shape, space.reduced, index) ||
        flatten(index, space.shape) != flatten(axes_of(domain), domain)) {
      return "it reduces over other dimensions";
    }
  } else if (lowering.kernel().product ||
             !follow(domain, axes_except(domain, {}), space.shape, order, index)) {
    once_per_reduction = true;
    if (lowering.reduced().empty() || !follow(domain, kept, space.shape, order, index)) {
      return "it has another number of elements";
    }
  }
  lowering.add(task, index, once_per_reduction);
  if (lowering.conflict() == kNoNode) return {};
  return fmt::format("it needs {} at other positions than those just computed",
                     describe(work_->graph, lowering.conflict()));
}

// The order of the other task's axes in which it reads our results front to back, so that a permute
// between the two does not keep them apart. A true transpose does: it is faster through a tile.
std::vector<int> Group::reading_order(const Group& other) const {
  const Kernel& theirs = other.lowering_.kernel();
  std::vector<int> logical = axes_except(theirs.shape, {});
  for (const Access& access : theirs.accesses()) {
    const int home = other.lowering_.homes()[access.buffer];
    const auto writer = std::find_if(tasks_.begin(), tasks_.end(),
                                     [&](const Task& task) { return task.home == home; });
    if (writer == tasks_.end()) continue;
    const auto strides = probe_strides(theirs, access.offset, work_->graph.opt_dims());
    std::vector<int> order = outermost_first(logical, strides);
    const auto innermost = [&](const std::vector<int>& axes) {
      const auto last = std::find_if(axes.rbegin(), axes.rend(),
                                     [&](int axis) { return theirs.shape[axis] != 1; });
      return last == axes.rend() ? -1 : *last;
    };
    if (innermost(order) == innermost(logical) ||
        element_count(theirs.shape) != element_count(lowering_.kernel().shape)) {
      return order;
    }
  }
  return logical;
}

}  // namespace ks
