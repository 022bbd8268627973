#include "codegen/ir/rewriting.h"

#include <algorithm>

namespace ks {

void rewrite(Kernel& kernel, std::map<ValueId, ValueId> replacements, const Index& axes) {
  ValueDag& values = kernel.values;
  const auto is_replaced = [&](ValueId id) { return replacements.contains(id); };
  const auto replacement = [&](ValueId id) { return is_replaced(id) ? replacements[id] : id; };
  for (const ValueId id : kernel.live_values()) {
    const bool moves = !axes.empty() && values[id].index.uses(AtomKind::Axis);
    if (is_replaced(id) || (!moves && std::ranges::none_of(values[id].operands, is_replaced)))
      continue;
    const ValueId remade = values.remake(id, replacement, axes);
    replacements[id] = remade;
  }

  const auto update = [&](auto&... ids) { ((ids = replacement(ids)), ...); };
  for (Write& store : kernel.stores) {
    update(store.value, store.mask);
    store.offset = values.remake(store.offset, replacement, axes);
  }
  for (Check& check : kernel.checks) update(check.failed);
  if (!kernel.product) return;
  update(kernel.product->left.value);
  for (auto& [factor, total] : kernel.product->rights) {
    update(factor.value, total);
    if (!factor.packing) continue;
    Packing& packing = *factor.packing;
    update(packing.words, packing.scale, packing.slope, packing.offset);
    packing.first_panel = values.remake(packing.first_panel, replacement, axes);
  }
}

}  // namespace ks
