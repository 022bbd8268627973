#include "codegen/render/guards.h"

#include <algorithm>

namespace ks {
namespace {

// The sizes by which `index` multiplies each product of positions, and the part with no position.
std::vector<Expr> strides_in(const Expr& index) {
  std::vector<Expr> positions{1};
  std::vector<Expr> strides{index.constant()};
  for (const Term& term : index.terms()) {
    Term position;
    Term stride{term.coefficient, {}};
    for (const AtomPtr& atom : term.factors)
      (atom->is_size() ? stride : position).factors.push_back(atom);
    const Expr key = Expr::sum({position});
    const std::size_t place =
        std::find(positions.begin(), positions.end(), key) - positions.begin();
    if (place == positions.size()) {
      positions.push_back(key);
      strides.emplace_back();
    }
    strides[place] = strides[place] + Expr::sum({stride});
  }
  return strides;
}

bool has_a_local_dim(const Expr& size) {
  bool found = false;
  size.for_each_variable([&](const Atom& dim) { found |= dim.id >= kFirstLocalDim; });
  return found;
}

}  // namespace

bool Guards::at_most(const Expr& size, std::int64_t limit) {
  // Sizes grow with a kernel's local dims.
  const Expr largest = !has_a_local_dim(size) ? size : size.substitute([](const Atom& dim) {
    return dim.id >= kFirstLocalDim ? std::optional<Expr>(dim.range.max) : std::nullopt;
  });
  return take_on(max(largest - limit, 0));
}

std::int64_t Guards::multiple_of(const Expr& index, std::int64_t wanted) {
  const std::vector<Expr> strides = strides_in(index);
  for (; wanted > 1; wanted /= 2) {
    const auto divides = [&](const Expr& stride) { return can_require(mod(stride, wanted)); };
    if (std::all_of(strides.begin(), strides.end(), divides)) break;
  }
  for (const Expr& stride : strides) require(mod(stride, wanted));
  return wanted;
}

bool Guards::take_on(const Expr& zero) {
  if (!can_require(zero)) return false;
  require(zero);
  return true;
}

bool Guards::can_require(const Expr& zero) const {
  return zero == 0 || (allowed_ && !has_a_local_dim(zero) && zero.evaluate(sizes_) == 0);
}

void Guards::require(const Expr& zero) {
  if (zero != 0 && std::count(conditions_.begin(), conditions_.end(), zero) == 0)
    conditions_.push_back(zero);
}

}  // namespace ks
