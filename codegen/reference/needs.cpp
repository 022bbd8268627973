#include "codegen/reference/needs.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "codegen/reference/interpreter.h"
#include "codegen/reference/places.h"

namespace ks::reference {
namespace {

std::uint64_t ones_up_to(std::uint64_t most) {
  return most == 0 ? 0 : ~std::uint64_t{0} >> std::countl_zero(most);
}

std::uint64_t ones_of_map(const Graph& graph, const Node& node,
                          const std::vector<Possible>& known) {
  constexpr std::uint64_t kAll = ~std::uint64_t{0};
  const Possible& a = known[node.operands.front()];
  const Possible& b = known[node.operands.back()];
  const bool is_fixed = graph[node.operands.back()].kind == NodeKind::Fill;
  const bool are_small = a.most() < 0x1p31 && b.most() < 0x1p31;
  const bool is_natural = a.most() < 0x1p64;
  switch (node.op) {
    case Op::Where:
      return known[node.operands[1]].ones | b.ones;
    case Op::Cast:
      return is_natural && is_integer(node.dtype) ? a.ones : kAll;
    case Op::Bitcast:
      return a.ones;
    case Op::And:
      return a.ones & b.ones;
    case Op::Or:
    case Op::Xor:
      return a.ones | b.ones;
    case Op::ShiftLeft:
      return is_fixed && b.ones < 64 ? a.ones << b.ones : kAll;
    case Op::ShiftRight:
      if (!is_natural) return kAll;
      return is_fixed && b.ones < 64 ? a.ones >> b.ones : ones_up_to(a.ones);
    case Op::Add:
      if (!are_small) return kAll;
      return (a.ones & b.ones) == 0 ? a.ones | b.ones : ones_up_to(a.ones + b.ones);
    case Op::Mul:
      if (!are_small) return kAll;
      return std::has_single_bit(a.ones) || std::has_single_bit(b.ones)
                 ? a.ones * b.ones
                 : ones_up_to(a.ones * b.ones);
    default:
      return kAll;
  }
}

Possible possible_values(const Graph& graph, const Node& node, const std::vector<Possible>& known) {
  Possible possible = Possible::anything(node.dtype);
  std::uint64_t ones = 0;
  switch (node.kind) {
    case NodeKind::Fill:
      ones = node.value.bits();
      break;
    case NodeKind::Map:
      ones = ones_of_map(graph, node, known);
      break;
    case NodeKind::View:
      ones = known[node.operands[0]].ones;
      break;
    case NodeKind::Concat:
      for (const NodeId piece : node.operands) ones |= known[piece].ones;
      break;
    default:
      return possible;
  }
  if (node.dtype != DType::Bool) possible.ones &= ones;
  return possible;
}

Estimate constant_value(const Graph& graph, const DimValues& dims, NodeId node) {
  return std::move(interpret(graph, dims, {}, {&node, 1}).front());
}

// The least and the greatest of a constant's values.
std::array<Scalar, 2> ends_of(const Graph& graph, const DimValues& dims, NodeId id) {
  if (graph[id].kind == NodeKind::Fill) return {graph[id].value, graph[id].value};
  const HostTensor values = constant_value(graph, dims, id).value;
  const Ranking ranking(values.dtype);
  Interval hull;
  for (std::int64_t i = 0, count = values.size(); i < count; ++i) {
    hull.include(ranking.point(load_bits(values.bytes.data(), ranking.bytes(), i)));
  }
  return {ranking.scalar(hull.low), ranking.scalar(hull.high)};
}

bool works_on_bits(Op op) { return (info(op).categories & kReal) == 0; }

// A view with an axis for each index operand, which reads all that any values of those could. Axes
// that its index does not use have size 1.
Node over_all_indices(const Node& view, const DimValues& dims) {
  const int rank = static_cast<int>(view.shape.size());
  Node all{.kind = NodeKind::View, .shape = Shape(rank, 1), .operands = {view.operands[0]}};
  for (const Expr& limit : view.limits) all.shape.emplace_back(limit.evaluate(dims));
  for (const Expr& position : view.index) {
    all.index.push_back(position.substitute([&](const Atom& atom) -> std::optional<Expr> {
      if (atom.kind == AtomKind::Dim) return dims[atom.id];
      const int axis = atom.kind == AtomKind::Indirect ? rank + atom.id : atom.id;
      if (axis < rank) all.shape[axis] = view.shape[axis].evaluate(dims);
      return Expr::axis(axis, all.shape[axis]);
    }));
  }
  return all;
}

bool seems_to_cover(const Node& view, const Sizes& source) {
  for (std::size_t axis = 0; axis < source.size(); ++axis) {
    if (view.index[axis].range() != Range{0, source[axis] - 1}) return false;
  }
  return element_count(view.shape).constant() >= product(source);
}

}  // namespace

Needs::Needs(const Graph& graph, const DimValues& dims, const std::vector<NodeId>& inputs)
    : graph_(graph), dims_(dims), is_input_(graph.nodes.size()), fields_(graph.nodes.size()) {
  for (const NodeId input : inputs) is_input_[input] = true;
  for (const Node& node : graph.nodes) {
    const bool is_input = is_input_[possible_.size()];
    const auto is_reached = [&](NodeId operand) -> bool { return is_reached_[operand]; };
    const auto is_constant = [&](NodeId operand) -> bool { return is_constant_[operand]; };
    is_reached_.push_back(is_input || std::ranges::any_of(node.operands, is_reached));
    is_constant_.push_back(!is_input && node.kind != NodeKind::Input &&
                           std::ranges::all_of(node.operands, is_constant));
    possible_.push_back(is_input ? Possible::anything(node.dtype)
                                 : possible_values(graph, node, possible_));
  }
}

void Needs::add(NodeId node, const Need& need) {
  add(node, Field{id_of(possible_[node].unmet(need))});
}

void Needs::add_at(NodeId node, std::int64_t element, const Need& need) {
  const Id id = id_of(possible_[node].unmet(need));
  if (id == 0 || !is_reached_[node]) return;
  Id& own = elements_of(node)[element];
  own = both(own, id);
}

void Needs::pass_back() {
  for (auto id = static_cast<NodeId>(fields_.size()); id-- > 0;) {
    if (is_input_[id]) continue;
    const Field field = std::exchange(fields_[id], {});
    if ((field.everywhere == 0 && field.each.empty()) || product(shape_of(id)) == 0) continue;
    const Node& node = graph_[id];
    if (node.kind == NodeKind::Map) {
      for (int k = 0; k < std::ssize(node.operands); ++k) through_map(node, field, k);
    } else if (node.kind == NodeKind::Concat) {
      through_concat(node, field);
    } else if (node.kind == NodeKind::Scatter) {
      through_scatter(node, field);
    } else if (node.kind == NodeKind::View) {
      through_view(node, field);
    } else if (node.kind == NodeKind::Pad) {
      add(node.operands[0], Field{overall(field)});
    } else if (node.kind == NodeKind::Reduce || node.kind == NodeKind::Scan) {
      through_reduction(node, field);
    }
  }
}

void Needs::for_each(NodeId input,
                     const std::function<void(std::int64_t, const Need&)>& visit) const {
  const Field& field = fields_[input];
  if (field.everywhere == 0 && field.each.empty()) return;
  for (std::int64_t i = 0, count = product(shape_of(input)); i < count; ++i) {
    if (field[i] != 0) visit(i, needs_[field[i]]);
  }
}

Needs::Id Needs::id_of(const Need& need) {
  if (!(need.low <= need.high)) return 0;
  if (const auto known = ids_.find(need); known != ids_.end()) return known->second;
  if (needs_.size() > std::numeric_limits<Id>::max()) return 0;
  needs_.push_back(need);
  return ids_[need] = static_cast<Id>(needs_.size() - 1);
}

Needs::Id Needs::both(Id first, Id second) {
  if (first == 0 || second == 0 || first == second) return std::max(first, second);
  const auto [entry, is_new] = joined_.try_emplace({first, second});
  if (is_new) entry->second = id_of(needs_[first].with(needs_[second]));
  return entry->second;
}

Needs::Id Needs::overall(const Field& field) {
  Id all = field.everywhere;
  for (const Id id : field.each) all = both(all, id);
  return all;
}

std::vector<Needs::Id>& Needs::elements_of(NodeId node) {
  Field& field = fields_[node];
  if (field.each.empty()) {
    field.each.assign(product(shape_of(node)), std::exchange(field.everywhere, 0));
  }
  return field.each;
}

void Needs::add(NodeId node, const Field& field) {
  if (!is_reached_[node]) return;
  if (field.each.empty() && fields_[node].each.empty()) {
    fields_[node].everywhere = both(fields_[node].everywhere, field.everywhere);
  } else if (field.everywhere != 0 || std::ranges::any_of(field.each, std::identity())) {
    std::vector<Id>& own = elements_of(node);
    for (std::int64_t i = 0; i < std::ssize(own); ++i) own[i] = both(own[i], field[i]);
  }
}

void Needs::add_changed(NodeId node, Field field, const std::function<Need(const Need&)>& change) {
  std::map<Id, Id> changed;
  const auto update = [&](Id& id) {
    if (id == 0) return;
    const auto [entry, is_new] = changed.try_emplace(id);
    if (is_new) entry->second = id_of(possible_[node].unmet(change(needs_[id])));
    id = entry->second;
  };
  update(field.everywhere);
  std::ranges::for_each(field.each, update);
  add(node, field);
}

void Needs::through_map(const Node& node, const Field& field, int position) {
  const NodeId own = node.operands[position];
  if (!is_reached_[own]) return;
  const NodeId other = node.operands.size() == 2 ? node.operands[1 - position] : own;
  Operand operand{node.op, position, node.dtype, possible_[own], possible_[other]};
  if (!is_constant_[other]) {
    return add_changed(own, field, [&](const Need& need) { return passed_back(operand, need); });
  }
  const auto beside = [&](Scalar constant, const Need& need) {
    operand.constant = constant;
    return passed_back(operand, need);
  };
  if (graph_[other].kind == NodeKind::Fill || !works_on_bits(node.op)) {
    const std::array<Scalar, 2> ends = ends_of(graph_, dims_, other);
    return add_changed(own, field, [&](const Need& need) {
      return beside(ends[0], need).with(beside(ends[1], need));
    });
  }

  // Each element has a shift or a mask of its own.
  const HostTensor constants = constant_value(graph_, dims_, other).value;
  Field result{.each = std::vector<Id>(constants.size())};
  std::map<std::pair<Id, std::uint64_t>, Id> changed;
  for (std::int64_t i = 0; i < std::ssize(result.each); ++i) {
    if (field[i] == 0) continue;
    const Scalar constant = constants.get(i);
    const auto [entry, is_new] = changed.try_emplace({field[i], constant.bits()});
    if (is_new) entry->second = id_of(possible_[own].unmet(beside(constant, needs_[field[i]])));
    result.each[i] = entry->second;
  }
  add(own, result);
}

void Needs::through_view(const Node& node, const Field& field) {
  const NodeId source = node.operands[0];
  if (!is_reached_[source] || product(shape_of(source)) == 0) return;
  const Sizes shape = evaluate(node.shape, dims_);
  const Node all = over_all_indices(node, dims_);
  const bool is_uniform = field.each.empty();
  const bool is_traceable = has_constant_places(node);
  if (is_uniform && (node.limits.empty() || !is_traceable) &&
      seems_to_cover(all, shape_of(source))) {
    return add(source, field);
  }

  std::vector<Id>& own = elements_of(source);
  if (is_traceable && !(is_uniform && node.limits.empty())) {
    return for_each_place(node, shape, [&](std::int64_t position, std::int64_t place) {
      own[place] = both(own[place], field[position]);
    });
  }
  // Any row of a table may be looked up, so each gets the needs of the first that is.
  const Sizes domain = evaluate(all.shape, dims_);
  Sizes strides = row_major_strides(shape);
  strides.resize(domain.size());
  Odometer reader(domain, strides);
  for_each_place(all, domain, [&](std::int64_t, std::int64_t place) {
    own[place] = both(own[place], field[reader.offset()]);
    reader.advance();
  });
}

void Needs::through_concat(const Node& node, const Field& field) {
  const int axis = node.axes[0];
  const Sizes shape = evaluate(node.shape, dims_);
  const std::int64_t row = product(std::span(shape).subspan(axis));
  std::int64_t start = 0;
  for (const NodeId piece : node.operands) {
    const Sizes sizes = shape_of(piece);
    const std::int64_t length = product(std::span(sizes).subspan(axis));
    Field part{field.everywhere};
    for (std::int64_t at = start; at < std::ssize(field.each); at += row) {
      part.each.insert(part.each.end(), field.each.begin() + at, field.each.begin() + at + length);
    }
    add_changed(piece, std::move(part), std::identity());
    start += length;
  }
}

void Needs::through_scatter(const Node& node, const Field& field) {
  const NodeId source = node.operands[1];
  if (node.op != Op::Copy || !has_constant_places(node)) {
    add(node.operands[0], field);
    return add(source, Field{overall(field)});
  }
  Field kept = field;
  if (kept.each.empty()) {
    kept.each.assign(product(shape_of(node.operands[0])), std::exchange(kept.everywhere, 0));
  }
  Field written{.each = std::vector<Id>(product(shape_of(source)))};
  for_each_place(node, shape_of(source), [&](std::int64_t position, std::int64_t place) {
    written.each[position] = field[place];
    kept.each[place] = 0;
  });
  add_changed(node.operands[0], std::move(kept), std::identity());
  add_changed(source, std::move(written), std::identity());
}

void Needs::through_reduction(const Node& node, const Field& field) {
  if (is_floating(node.dtype)) return;
  const NodeId source = node.operands[0];
  const std::int64_t terms =
      element_count(sizes_along(graph_[source].shape, node.axes)).evaluate(dims_);
  add_changed(source, {overall(field)}, [&](const Need& need) {
    if (node.op == Op::Mul) return Need{need.nonzero || need.low > 0 ? 1.0 : 0.0, 1};
    if (node.op != Op::Add) return need;
    return need_of_terms(need, node.dtype, terms, node.kind == NodeKind::Scan);
  });
}

bool Needs::has_constant_places(const Node& node) const {
  return std::ranges::all_of(std::span(node.operands).last(node.limits.size()),
                             [&](NodeId indices) -> bool { return is_constant_[indices]; });
}

// Of a view or a scatter whose index operands are constant.
void Needs::for_each_place(const Node& node, const Sizes& domain,
                           const std::function<void(std::int64_t, std::int64_t)>& visit) const {
  const std::vector<Estimate> indices =
      interpret(graph_, dims_, {}, std::span(node.operands).last(node.limits.size()));
  Task task{graph_, node, dims_, domain};
  for (const Estimate& operand : indices) task.operands.push_back(&operand);
  const Places places(task, domain, shape_of(node.operands[0]));
  const auto strided = places.as_strided();
  if (!strided) return places.for_each(visit);
  Odometer odometer(domain, strided->strides);
  for (std::int64_t i = 0, count = product(domain); i < count; ++i, odometer.advance()) {
    visit(i, strided->start + odometer.offset());
  }
}

}  // namespace ks::reference
