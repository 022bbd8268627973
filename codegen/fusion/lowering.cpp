#include "codegen/fusion/lowering.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "codegen/ir/cone.h"
#include "codegen/ir/factors.h"
#include "codegen/ir/hash.h"

namespace ks {
namespace {

void zero_unit_axes(const Shape& shape, Index& index) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis].range().max <= 1) index[axis] = 0;
  }
}

}  // namespace

std::string describe(const Graph& graph, NodeId id) {
  if (graph[id].origin < 0) return "an input";
  const Origin& origin = graph.origins[graph[id].origin];
  return fmt::format("{} ({} '{}')", origin.path, origin.op, origin.out);
}

Lowering::Lowering(const Work& work, Shape domain, std::vector<int> reduced)
    : work_(&work), reduced_(std::move(reduced)) {
  kernel_.shape = std::move(domain);
}

void Lowering::add(const Task& task, const Index& index, bool once_per_reduction) {
  const Node& node = work_->graph[task.node];
  once_per_reduction_ = once_per_reduction;
  lowered_.clear();  // Each task makes its own checks: another's may be in a loop that never runs.
  Write store{.once_per_reduction = once_per_reduction};
  Index place = index;
  if (task.defines && node.origin >= 0) origins_.insert(node.origin);

  if (task.copies >= 0) {
    store.value = load(task.copies, index, kNoValue);
  } else if (!task.defines) {
    store.value = lower(task.node, index, kNoValue);
  } else if (node.kind == NodeKind::Scatter) {
    Place target = locate(node, index, kNoValue);
    place = std::move(target.index);
    store.value = lower(node.operands[1], index, kNoValue);
    store.mask = target.mask;
    store.op = node.op;
  } else if (node.kind == NodeKind::Reduce || node.kind == NodeKind::Scan) {
    store.once_per_reduction = node.kind == NodeKind::Reduce;
    store.value =
        kernel_.values.combine(store.once_per_reduction ? ValueKind::Reduce : ValueKind::Scan,
                               node.op, lower(node.operands[0], index, kNoValue));
  } else if (node.kind == NodeKind::Sort) {
    kernel_.sorting = {node.op == Op::Maximum, node.shape.back()};
    store.value = lower(node.operands[0], index, kNoValue);
    place.back() = min(place.back(), node.shape.back() - 1);
  } else if (node.kind == NodeKind::Matmul || node.kind == NodeKind::Attention) {
    place.resize(node.shape.size());
    store.once_per_reduction = true;
    store.value = node.kind == NodeKind::Matmul ? contract(node, index) : attend(node, index);
  } else {
    store.value = compute(node, index, kNoValue);
  }

  zero_unit_axes(node.shape, place);
  store.buffer = buffer_for(task.allocation);
  store.offset = offset_of(place, work_->allocations[task.allocation].buffer.strides);
  if (task.defines)
    defined_.emplace(task.node, Evaluation{std::move(place), kNoValue, store.value});
  kernel_.stores.push_back(std::move(store));
}

ValueId Lowering::lower(NodeId id, Index index, ValueId mask) {
  const Node& node = work_->graph[id];
  if (kernel_.values.is_constant(mask, 0)) return kernel_.values.integer(node.dtype, 0);
  zero_unit_axes(node.shape, index);

  std::uint64_t hash = mix(id, mask);
  for (const Expr& position : index) hash = mix(hash, position.hash());
  for (auto [entry, end] = lowered_.equal_range(hash); entry != end; ++entry) {
    const auto& [known, evaluation] = entry->second;
    if (known == id && evaluation.mask == mask && evaluation.index == index)
      return evaluation.value;
  }
  const ValueId value = work_->in_memory(id) ? fetch(id, index, mask) : compute(node, index, mask);
  lowered_.emplace(hash, std::pair(id, Evaluation{std::move(index), mask, value}));
  return value;
}

ValueId Lowering::fetch(NodeId id, const Index& index, ValueId mask) {
  const Node& node = work_->graph[id];
  const auto [first, last] = defined_.equal_range(id);
  if (first == last) return load(work_->allocation_of[id], index, mask);
  for (auto here = first; here != last; ++here) {
    if (flatten(index, node.shape) == flatten(here->second.index, node.shape))
      return here->second.value;
  }
  conflict_ = id;
  return first->second.value;
}

ValueId Lowering::load(int allocation, const Index& index, ValueId mask) {
  const Node& node = work_->graph[work_->allocations[allocation].node];
  const Expr offset = offset_of(index, work_->allocations[allocation].buffer.strides);
  if (node.data && work_->allocations[allocation].buffer.role == Buffer::Role::Constant &&
      offset.is_constant() && offset.constant() >= 0 && offset.constant() < node.data->size()) {
    return kernel_.values.constant(node.data->get(offset.constant()));
  }
  return kernel_.values.load(buffer_for(allocation), node.dtype, offset, mask);
}

ValueId Lowering::compute(const Node& node, const Index& index, ValueId mask) {
  // Looking at an op's result through one of that op's own views is not computing it.
  const bool own_view = node.kind == NodeKind::View && node.limits.empty() &&
                        work_->graph[node.operands[0]].origin == node.origin;
  if (node.origin >= 0 && node.kind != NodeKind::Fill && !own_view) origins_.insert(node.origin);
  switch (node.kind) {
    case NodeKind::Empty:
      return kernel_.values.integer(node.dtype, 0);
    case NodeKind::Fill:
      return kernel_.values.constant(node.value);
    case NodeKind::Iota:
      return kernel_.values.index(at_index(node.index[0], index));
    case NodeKind::Map:
      return compute_map(node, index, mask);
    case NodeKind::View: {
      Place source = locate(node, index, mask);
      return lower(node.operands[0], std::move(source.index), source.mask);
    }
    case NodeKind::Pad:
      return compute_pad(node, index, mask);
    case NodeKind::Concat:
      return compute_concat(node, index, mask);
    case NodeKind::Reduce:
      return work_->placements[&node - work_->graph.nodes.data()] == Placement::Prologue
                 ? reduce_in_prologue(node, index, mask)
                 : unroll_reduction(node, index, mask);
    default:
      throw std::logic_error("this kind of node cannot be inlined");
  }
}

ValueId Lowering::compute_map(const Node& node, const Index& index, ValueId mask) {
  ValueDag& values = kernel_.values;
  std::vector<ValueId> operands;
  for (const NodeId operand : node.operands) operands.push_back(lower(operand, index, mask));
  if (node.op == Op::Copy) return operands[0];
  if (info(node.op).typing == Typing::Convert)
    return values.convert(node.op, operands[0], node.dtype);
  if ((node.op == Op::Div || node.op == Op::Fmod) && is_integer(node.dtype)) {
    const ValueId by_zero = values.map(Op::Eq, {operands[1], values.integer(node.dtype, 0)});
    check(values.both(mask, by_zero), node, "integer division by zero");
  }
  return values.map(node.op, std::move(operands));
}

ValueId Lowering::compute_pad(const Node& node, const Index& index, ValueId mask) {
  ValueDag& values = kernel_.values;
  const Shape& sizes = work_->graph[node.operands[0]].shape;
  Index source = locate(node, index, mask).index;
  ValueId inside = kNoValue;
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    // The node's own index is the one whose bounds are known: `index` may stray under a mask.
    if (!provably_at_most(0, node.index[axis]))
      inside = values.both(inside, values.test(source[axis]));
    if (!provably_at_most(node.index[axis] + 1, sizes[axis]))
      inside = values.both(inside, values.test(sizes[axis] - 1 - source[axis]));
  }
  const ValueId element = lower(node.operands[0], std::move(source), values.both(mask, inside));
  return inside == kNoValue ? element
                            : values.map(Op::Where, {inside, element, values.constant(node.value)});
}

ValueId Lowering::compute_concat(const Node& node, const Index& index, ValueId mask) {
  ValueDag& values = kernel_.values;
  const int axis = node.axes[0];
  Expr end = node.shape[axis];
  ValueId result = kNoValue;
  ValueId in_later_piece = values.integer(DType::Bool, 0);
  for (std::size_t i = node.operands.size(); i-- > 0;) {
    const Expr start = end - work_->graph[node.operands[i]].shape[axis];
    const ValueId reached = i == 0 ? kNoValue : values.test(index[axis] - start);
    const ValueId inside = values.both(reached, values.map(Op::Not, {in_later_piece}));
    Index within = index;
    within[axis] = index[axis] - start;
    const ValueId piece = lower(node.operands[i], std::move(within), values.both(mask, inside));
    result = result == kNoValue ? piece : values.map(Op::Where, {in_later_piece, result, piece});
    in_later_piece = reached;
    end = start;
  }
  return result;
}

ValueId Lowering::unroll_reduction(const Node& node, const Index& index, ValueId mask) {
  const Shape extents = sizes_along(work_->graph[node.operands[0]].shape, node.axes);
  // A float sum starts from +0.0, as PyTorch's does.
  ValueId total = node.op == Op::Add ? kernel_.values.integer(node.dtype, 0) : kNoValue;
  for (std::int64_t step = 0; step < element_count(extents).constant(); ++step) {
    const Index position = unflatten(step, extents);
    Index element = index;
    for (std::size_t i = 0; i < position.size(); ++i) element[node.axes[i]] = position[i];
    const ValueId term = lower(node.operands[0], std::move(element), mask);
    total = total == kNoValue ? term : kernel_.values.map(node.op, {total, term});
  }
  return total;
}

ValueId Lowering::reduce_in_prologue(const Node& node, Index index, ValueId mask) {
  index[node.axes[0]] = axes_of(kernel_.shape).back();
  return kernel_.values.combine(ValueKind::Reduce, node.op,
                                lower(node.operands[0], std::move(index), mask));
}

ValueId Lowering::contract(const Node& node, const Index& index) {
  ValueDag& values = kernel_.values;
  const Expr& size_k = index.back();
  Factor left = lower_factor(node, 0, index, index.end()[-3], size_k);
  const ValueId multiplicand = values.convert(Op::Cast, left.value, node.dtype);
  if (is_chosen_matrix(work_->graph, node.operands[1])) choices_.emplace();
  Factor right = lower_factor(node, 1, index, index.end()[-2], size_k);
  const ValueId term =
      values.map(Op::Mul, {multiplicand, values.convert(Op::Cast, right.value, node.dtype)});
  const ValueId total = values.combine(ValueKind::Reduce, Op::Add, term);
  if (!kernel_.product)
    kernel_.product = {.left = std::move(left),
                       .narrowest = narrowest_factor_type(work_->graph, node),
                       .is_convolution = node.is_window};
  settle_experts(right);
  kernel_.product->rights.push_back({std::move(right), total});
  return total;
}

bool Lowering::chooses_a_matrix(ValueId position) const {
  const std::vector<bool> used =
      axes_used(kernel_.values, cone_of(kernel_.values, {position}), kernel_.shape.size());
  return !used.end()[-1] && !used.end()[-2];
}

void Lowering::settle_experts(Factor& right) {
  const auto choices = std::exchange(choices_, std::nullopt).value_or(std::map<ValueId, Expr>());
  Contraction& product = kernel_.product.value();
  // The check of a choice belongs to the row that makes it.
  std::erase_if(right.checks, [&](int number) {
    Check& check = kernel_.checks[number];
    return check.once_per_reduction = !choices.empty() && chooses_a_matrix(check.failed);
  });

  std::optional<Contraction::Experts> experts;
  if (choices.size() == 1) {
    const auto& [index, count] = *choices.begin();
    const std::vector<bool> used = axes_used(
        kernel_.values, cone_of(kernel_.values, {right.value}, index), kernel_.shape.size());
    if (std::count(used.begin(), used.end() - 2, true) == 0) experts = {index, count};
  }
  const bool agrees = product.rights.empty() ||
                      (experts && product.experts && experts->index == product.experts->index);
  product.experts = agrees ? experts : std::nullopt;
}

ValueId Lowering::attend(const Node& node, const Index& index) {
  Attention attention{.causal = node.value.bits() != 0};
  const auto next = [&](const Expr& i, const Expr& j) {
    const auto k = static_cast<int>(attention.operands.size());
    attention.operands.push_back(lower_factor(node, k, index, i, j));
    return kernel_.values.convert(Op::Cast, attention.operands.back().value, node.dtype);
  };
  const Expr& query = index.end()[-4];
  const Expr& key = index.end()[-2];
  next(query, index.back());
  next(key, index.back());
  const ValueId term = next(key, index.end()[-3]);
  next(query, key);
  while (attention.operands.size() < node.operands.size()) next(0, 0);
  // Only its own schedules can run attention, so this sum just stands for what they compute.
  attention.total = kernel_.values.combine(ValueKind::Reduce, Op::Add, term);
  return kernel_.attention.emplace(std::move(attention)).total;
}

Factor Lowering::lower_factor(const Node& node, int k, Index index, const Expr& row,
                              const Expr& column) {
  const NodeId id = node.operands[k];
  auto next_check = static_cast<int>(kernel_.checks.size());
  index.resize(node.shape.size() - 2);
  index.insert(index.end(), {row, column});
  Factor factor{lower(id, std::move(index), kNoValue), is_dequantized(work_->graph, id)};
  while (next_check < std::ssize(kernel_.checks)) factor.checks.push_back(next_check++);
  return factor;
}

Lowering::Place Lowering::locate(const Node& node, const Index& index, ValueId mask) {
  ValueDag& values = kernel_.values;
  const std::size_t first = node.operands.size() - node.limits.size();
  Index indirect;
  ValueId valid = mask;
  for (std::size_t k = 0; k < node.limits.size(); ++k) {
    const ValueId position = lower(node.operands[first + k], index, mask);
    const ValueId wide = values.convert(Op::Cast, position, DType::Int64);
    const ValueId in_range =
        values.map(Op::And, {values.map(Op::Le, {values.integer(DType::Int64, 0), wide}),
                             values.map(Op::Lt, {wide, values.index(node.limits[k])})});
    std::vector<std::string> names;
    for (const Dim& dim : work_->graph.dims) names.push_back(dim.name);
    check(values.both(mask, values.map(Op::Not, {in_range})), node,
          "an index is out of range for a dimension of size " + node.limits[k].to_string(names));
    const bool fixed = values[wide].kind == ValueKind::Constant && !values.is_constant(in_range, 0);
    if (choices_ && !fixed && node.limits[k].range().min > 1 && chooses_a_matrix(position)) {
      // Clamped and not masked, so that the matrix is read as any other.
      const ValueId last = values.index(node.limits[k] - 1);
      const ValueId choice = values.map(
          Op::Minimum, {values.map(Op::Maximum, {wide, values.integer(DType::Int64, 0)}), last});
      choices_->emplace(choice, node.limits[k]);
      indirect.push_back(Expr::indirect(choice, node.limits[k]));
      continue;
    }
    valid = values.both(valid, in_range);
    indirect.push_back(fixed ? values[wide].constant.integer()
                             : Expr::indirect(position, node.limits[k]));
  }

  Place place{{}, valid};
  for (const Expr& position : node.index) {
    place.index.push_back(position.substitute([&](const Atom& variable) -> std::optional<Expr> {
      if (variable.kind == AtomKind::Axis) return index[variable.id];
      if (variable.kind == AtomKind::Indirect) return indirect[variable.id];
      return std::nullopt;
    }));
  }
  return place;
}

void Lowering::check(ValueId failed, const Node& node, std::string_view cause) {
  if (failed == kNoValue) failed = kernel_.values.integer(DType::Bool, 1);
  const auto same = [&](const Check& other) {
    return other.failed == failed && other.once_per_reduction == once_per_reduction_;
  };
  if (kernel_.values.is_constant(failed, 0) ||
      std::any_of(kernel_.checks.begin(), kernel_.checks.end(), same)) {
    return;
  }
  const auto id = static_cast<NodeId>(&node - work_->graph.nodes.data());
  kernel_.checks.push_back({failed, once_per_reduction_});
  faults_.push_back(fmt::format("{}: {}", describe(work_->graph, id), cause));
}

int Lowering::buffer_for(int allocation) {
  const auto known = std::find(allocations_.begin(), allocations_.end(), allocation);
  if (known != allocations_.end()) return static_cast<int>(known - allocations_.begin());
  const Buffer& buffer = work_->allocations[allocation].buffer;
  const bool is_table = buffer.role == Buffer::Role::Constant;
  kernel_.buffers.push_back({.dtype = buffer.dtype,
                             .size = storage_size(buffer.shape, buffer.strides),
                             .data = is_table ? work_->graph[buffer.index].data : nullptr});
  allocations_.push_back(allocation);
  return static_cast<int>(allocations_.size()) - 1;
}

}  // namespace ks
