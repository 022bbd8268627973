#include "codegen/fusion/group.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "codegen/fusion/loop_order.h"
#include "codegen/ir/cone.h"
#include "codegen/ir/factors.h"

namespace ks {
namespace {

// Beyond these, a kernel compiles slowly or spills.
constexpr int kMostValues = 1024;
constexpr std::size_t kMostRights = 4;
// Where neighbouring columns lie together in memory, a shorter fold would read each twice.
constexpr std::int64_t kShortestFoldAcross = 16;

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
  if (task.defines && node.kind == NodeKind::Sort) return {work.graph[node.operands[0]].shape};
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

// Sets `axes` of `index` so that they run through `shape` as `position` runs through `from`. Fails
// if the two differ in length.
bool follow(const Index& position, const Shape& from, const Shape& shape,
            const std::vector<int>& axes, Index& index) {
  const Shape to = sizes_along(shape, axes);
  if (element_count(from) != element_count(to)) return false;
  const Index reshaped = reshape_index(position, from, to);
  for (std::size_t i = 0; i < axes.size(); ++i) index[axes[i]] = reshaped[i];
  return true;
}

// The same, as `walk` runs through `domain`.
bool follow(const Shape& domain, const std::vector<int>& walk, const Shape& shape,
            const std::vector<int>& axes, Index& index) {
  return follow(sizes_along(axes_of(domain), walk), sizes_along(domain, walk), shape, axes, index);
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

// Whether a product's right factor is stored across K.
bool lies_across(const Kernel& kernel, const Graph& graph) {
  const std::vector<bool> needed = cone_of(kernel, kernel.product.value().rights[0].factor);
  return std::ranges::any_of(kernel.accesses(), [&](const Access& access) {
    if (access.load == kNoValue || !needed[access.load]) return false;
    const std::vector<double> strides = probe_strides(kernel, access.offset, graph.opt_dims());
    return strides.end()[-2] > 0 && strides.end()[-2] < strides.back();
  });
}

Lowering lowering_for(const Work& work, const Task& task) {
  Space space = space_of(work, task);
  return {work, std::move(space.shape), std::move(space.reduced)};
}

}  // namespace

Group::Group(const Work& work, Lowering empty, std::int64_t fold)
    : work_(&work), lowering_(std::move(empty)), fold_(fold) {}

Group::Group(const Work& work, const Task& first) : Group(work, lowering_for(work, first), 0) {
  const Shape domain = lowering_.kernel().shape;
  add_at(first, axes_of(domain), false, axes_except(domain, {}));
}

std::string Group::absorb(const Group& other) {
  if (auto why = objection_to(other); !why.empty()) return why;
  const Task& task = other.tasks_[0];
  if (other.contracts()) return absorb_product(task);

  // A first reduction brings its own domain, and the pointwise work moves into that.
  const bool takes_over = lowering_.reduced().empty() && !other.lowering_.reduced().empty();
  Group attempt = takes_over ? Group(*work_, lowering_for(*work_, task), 0) : *this;
  for (std::size_t i = 0; takes_over && i < tasks_.size(); ++i) {
    if (auto why = attempt.add(tasks_[i], orders_[i]); !why.empty()) return why;
  }
  const std::vector<int> order = reading_order(other);
  if (auto why = attempt.add(task, order); !why.empty())
    return absorb_folded(other, order) ? "" : why;
  if (reduces_a_scan(attempt.lowering_.kernel().values)) return "it combines the results of a scan";
  attempt.boundary = std::move(boundary);
  *this = std::move(attempt);
  return {};
}

std::string Group::objection_to(const Group& other) const {
  const Task& task = other.tasks_[0];
  const auto writes = [&](int allocation) {
    return std::ranges::count(tasks_, allocation, &Task::allocation) != 0;
  };
  if (lowering_.kernel().sorting || other.lowering_.kernel().sorting)
    return "a sort is a kernel of its own";
  if (work_->is_scatter(task) && (left() == kNoNode || work_->graph[task.node].op != Op::Copy ||
                                  writes(work_->target_of(task)))) {
    return "a scatter starts once its target is complete";
  }
  const auto feeds_task = [&](const Task& ours) {
    return std::ranges::count(task.sources, ours.node) != 0;
  };
  const auto scatters_for_task = [&](const Task& ours) {
    return work_->is_scatter(ours) && (!contracts() || feeds_task(ours));
  };
  if (std::ranges::any_of(tasks_, scatters_for_task)) return "it reads what a scatter writes";
  if (other.contracts() &&
      (left() == kNoNode || left() != other.left() || std::ranges::any_of(tasks_, feeds_task))) {
    return "a product starts once its factors are complete";
  }
  if (contracts() && !other.contracts() && !other.lowering_.reduced().empty())
    return "it reduces a product's results";
  const Kernel& ours = lowering_.kernel();
  const Kernel& theirs = other.lowering_.kernel();
  const bool fits = ours.values.size() + theirs.values.size() <= kMostValues &&
                    ours.buffers.size() + theirs.buffers.size() <= kMostBuffers;
  return fits ? "" : "one kernel would be too large";
}

std::string Group::absorb_product(const Task& task) {
  const Graph& graph = work_->graph;
  const Contraction& product = lowering_.kernel().product.value();
  if (fold_ != 0 || graph[task.node].shape != graph[tasks_[0].node].shape ||
      narrowest_factor_type(graph, graph[task.node]) != product.narrowest ||
      product.rights.size() == kMostRights) {
    return "its right factor is unlike the other";
  }
  const Shape domain = lowering_.kernel().shape;
  return add_at(task, axes_of(domain), false, axes_except(domain, {}));
}

bool Group::absorb_folded(const Group& other, const std::vector<int>& order) {
  const std::optional<Contraction>& product = lowering_.kernel().product;
  if (!product || product->rights.size() > 1) return false;
  Shape domain = lowering_.kernel().shape;
  Expr& columns = domain.end()[-2];
  const std::int64_t distance = distance_read_by(other);
  if (distance == 0 || !columns.is_constant() || columns.constant() % (2 * distance) != 0 ||
      (distance % kShortestFoldAcross != 0 && lies_across(lowering_.kernel(), work_->graph))) {
    return false;
  }
  columns = columns.constant() / 2;

  Group folded(*work_, Lowering(*work_, std::move(domain), lowering_.reduced()), distance);
  for (const int which : {0, 1}) folded.add_at(tasks_[0], folded.half(which), false, orders_[0]);
  for (std::size_t i = 1; i < tasks_.size(); ++i) {
    if (!folded.add(tasks_[i], orders_[i]).empty()) return false;
  }
  if (!folded.add(other.tasks_[0], order).empty()) return false;
  folded.boundary = std::move(boundary);
  *this = std::move(folded);
  return true;
}

// Where in the unfolded domain each point of the folded one has its first or its second column.
Index Group::half(int which) const {
  Index index = axes_of(lowering_.kernel().shape);
  Expr& column = index.end()[-2];
  column = floor_div(column, fold_) * (2 * fold_) + mod(column, fold_) + which * fold_;
  return index;
}

// How far from our first result the other task's first point reads another. A guess, which
// lowering then proves.
std::int64_t Group::distance_read_by(const Group& other) const {
  std::int64_t least = 0;
  for (const Access& access : other.lowering_.kernel().accesses()) {
    if (std::ranges::count(tasks_, other.lowering_.allocations()[access.buffer],
                           &Task::allocation) == 0)
      continue;
    const std::int64_t distance = std::abs(access.offset.evaluate([](const Atom& variable) {
      return variable.kind == AtomKind::Dim ? std::max<std::int64_t>(variable.range.min, 1) : 0;
    }));
    if (least == 0 || (distance != 0 && distance < least)) least = distance;
  }
  return least;
}

std::string Group::add(const Task& task, const std::vector<int>& order) {
  const Shape domain = lowering_.kernel().shape;
  const std::vector<int> reduced = lowering_.reduced();
  const std::vector<int> kept = axes_except(domain, reduced);
  const Space space = space_of(*work_, task);
  Index index(space.shape.size());

  if (!space.reduced.empty()) {
    if (!follow(domain, kept, space.shape, axes_except(space.shape, space.reduced), index) ||
        !follow(domain, reduced, space.shape, space.reduced, index) ||
        flatten(index, space.shape) != flatten(axes_of(domain), domain)) {
      return "it reduces over other dimensions";
    }
    return add_at(task, index, false, order);
  }
  if (!contracts() && follow(domain, axes_except(domain, {}), space.shape, order, index))
    return add_at(task, index, false, order);
  if (!reduced.empty() && follow(domain, kept, space.shape, order, index))
    return add_at(task, index, true, order);
  if (fold_ == 0) return "it has another number of elements";
  // The columns as digits, since the simplifier could not take half() apart again.
  Shape from(domain.begin(), domain.end() - 2);
  const Expr column = axes_of(domain).end()[-2];
  from.insert(from.end(), {floor_div(domain.end()[-2], fold_), 2, fold_});
  for (const int which : {0, 1}) {
    Index position = axes_of(Shape(domain.begin(), domain.end() - 2));
    position.insert(position.end(), {floor_div(column, fold_), which, mod(column, fold_)});
    if (!follow(position, from, space.shape, order, index))
      return "it has another number of elements";
    if (auto why = add_at(task, index, true, order); !why.empty()) return why;
  }
  return {};
}

std::string Group::add_at(const Task& task, const Index& index, bool once_per_reduction,
                          const std::vector<int>& order) {
  lowering_.add(task, index, once_per_reduction);
  tasks_.push_back(task);
  orders_.push_back(order);
  if (lowering_.conflict() == kNoNode) return {};
  return fmt::format("it needs {} at other positions than those just computed",
                     describe(work_->graph, lowering_.conflict()));
}

// The order of the other task's axes in which it reads our results front to back, so that a permute
// between the two does not keep them apart. A true transpose does: it is faster through a tile.
std::vector<int> Group::reading_order(const Group& other) const {
  const Kernel& theirs = other.lowering_.kernel();
  std::vector<int> logical = axes_except(theirs.shape, {});
  if (const Task& task = other.tasks_[0];
      !work_->graph[task.node].order.empty() && other.lowering_.reduced().empty()) {
    logical = outermost_first(
        logical, probe_strides(theirs, theirs.stores[0].offset, work_->graph.opt_dims()));
  }
  for (const Access& access : theirs.accesses()) {
    const int allocation = other.lowering_.allocations()[access.buffer];
    const auto writer = std::find_if(tasks_.begin(), tasks_.end(), [&](const Task& task) {
      return task.allocation == allocation;
    });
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
