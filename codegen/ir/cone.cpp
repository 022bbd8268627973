#include "codegen/ir/cone.h"

namespace ks {

std::vector<bool> cone_of(const ValueDag& values, const std::vector<ValueId>& roots, ValueId leaf) {
  std::vector<bool> needed(values.size());
  for (const ValueId root : roots) needed[root] = true;
  for (ValueId id = values.size(); id-- > 0;) {
    if (!needed[id] || id == leaf) continue;
    for (const ValueId operand : values[id].operands) needed[operand] = true;
  }
  return needed;
}

std::vector<bool> cone_of(const Kernel& kernel, const Factor& factor) {
  std::vector<ValueId> roots{factor.value};
  for (const int check : factor.checks) roots.push_back(kernel.checks[check].failed);
  return cone_of(kernel.values, roots);
}

std::vector<bool> axes_used(const Kernel& kernel, const Factor& factor) {
  return axes_used(kernel.values, cone_of(kernel, factor), kernel.shape.size());
}

std::vector<bool> axes_used(const ValueDag& values, const std::vector<bool>& needed,
                            std::size_t axes) {
  std::vector<bool> used(axes);
  for (ValueId id = 0; id < values.size(); ++id) {
    if (!needed[id]) continue;
    values[id].index.for_each_variable([&](const Atom& variable) {
      if (variable.kind == AtomKind::Axis) used[variable.id] = true;
    });
  }
  return used;
}

}  // namespace ks
