#include "codegen/ir/kernel.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace ks {

bool Contraction::is_packed() const {
  return std::ranges::all_of(rights, [](const Right& r) { return r.factor.packing.has_value(); });
}

std::vector<const Kernel*> Kernel::members() const {
  std::vector<const Kernel*> all{this};
  for (const Kernel& sibling : siblings) all.push_back(&sibling);
  return all;
}

std::vector<const Factor*> Kernel::factors() const {
  std::vector<const Factor*> all;
  if (product) {
    all.push_back(&product->left);
    for (const Contraction::Right& right : product->rights) all.push_back(&right.factor);
  } else if (attention) {
    for (const Factor& operand : attention->operands) all.push_back(&operand);
  }
  return all;
}

void Kernel::renumber_buffers(const std::vector<int>& new_ids) {
  values.renumber_buffers(new_ids);
  for (Write& store : stores) store.buffer = new_ids[store.buffer];
}

std::vector<ValueId> Kernel::live_values() const {
  std::vector<bool> needed(values.size());
  for (const Write& store : stores) {
    for (const ValueId operand : operands_of(store)) needed[operand] = true;
  }
  for (const Check& check : checks) needed[check.failed] = true;

  std::vector<ValueId> live;
  for (ValueId id = values.size(); id-- > 0;) {
    if (!needed[id]) continue;
    live.push_back(id);
    for (const ValueId operand : values[id].operands) needed[operand] = true;
    if (values[id].kind != ValueKind::Reduce) continue;
    if (attention && id == attention->total) {
      for (const Factor& operand : attention->operands) needed[operand.value] = true;
    }
    for (std::size_t i = 0; product && i < product->rights.size(); ++i) {
      const auto& [right, total] = product->rights[i];
      if (id == total) needed[product->left.value] = needed[right.value] = true;
    }
  }
  std::reverse(live.begin(), live.end());
  return live;
}

std::vector<Access> Kernel::accesses() const {
  std::vector<Access> all;
  for (const Write& store : stores) all.push_back({store.buffer, store.offset});
  for (const ValueId id : live_values()) {
    if (values[id].kind == ValueKind::Load)
      all.push_back({values[id].buffer, values[id].index, id});
  }
  return all;
}

bool Kernel::has(ValueKind wanted) const {
  const std::vector<ValueId> live = live_values();
  return std::any_of(live.begin(), live.end(),
                     [&](ValueId id) { return values[id].kind == wanted; });
}

double Kernel::footprint(const Access& access, const DimValues& sizes) const {
  std::vector<bool> moves(shape.size(), access.offset.uses(AtomKind::Indirect));
  access.offset.for_each_variable([&](const Atom& variable) {
    if (variable.kind == AtomKind::Axis) moves[variable.id] = true;
  });
  double points = 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (moves[axis]) points *= static_cast<double>(shape[axis].evaluate(sizes));
  }
  const KernelBuffer& buffer = buffers[access.buffer];
  const auto elements = static_cast<double>(buffer.size.evaluate(sizes));
  return std::max(std::min(points, elements), 0.0) * size_of(buffer.dtype);
}

std::vector<ValueId> operands_of(const Write& store) {
  std::vector<ValueId> operands = indirect_values(store.offset);
  operands.push_back(store.value);
  if (store.mask != kNoValue) operands.push_back(store.mask);
  return operands;
}

std::vector<Expr> dim_variables(const Kernel& kernel) {
  std::map<int, Range> dims;
  const auto collect = [&](const Expr& e) {
    e.for_each_variable([&](const Atom& variable) {
      if (variable.kind == AtomKind::Dim) dims.emplace(variable.id, variable.range);
    });
  };
  const auto collect_with_extents = [&](const Expr& e) {
    collect(e);
    e.for_each_variable([&](const Atom& variable) { collect(variable.left); });
  };
  for (const KernelBuffer& buffer : kernel.buffers) collect(buffer.size);
  for (const Kernel* member : kernel.members()) {
    for (const Expr& size : member->shape) collect(size);
    for (const Write& store : member->stores) collect_with_extents(store.offset);
    for (const ValueId id : member->live_values()) collect_with_extents(member->values[id].index);
  }
  std::vector<Expr> variables;
  for (const auto& [id, bounds] : dims) variables.push_back(Expr::dim(id, bounds));
  return variables;
}

std::vector<std::string> dim_names(const Kernel& kernel) {
  std::vector<std::string> names;
  int count = 0;
  for (const Expr& dim : dim_variables(kernel)) {
    names.resize(dim.as_atom()->id);
    names.push_back(fmt::format("n{}", count++));
  }
  return names;
}

}  // namespace ks
