#include "codegen/ir/cone.h"

namespace ks {

std::vector<bool> cone_of(const ValueDag& values, const std::vector<ValueId>& roots) {
  std::vector<bool> needed(values.size());
  for (const ValueId root : roots) needed[root] = true;
  for (ValueId id = values.size(); id-- > 0;) {
    if (!needed[id]) continue;
    for (const ValueId operand : values[id].operands) needed[operand] = true;
  }
  return needed;
}

std::vector<bool> cone_of(const Kernel& kernel, const Factor& factor) {
  std::vector<ValueId> roots{factor.value};
  for (const int check : factor.checks) roots.push_back(kernel.checks[check].failed);
  return cone_of(kernel.values, roots);
}

}  // namespace ks
