#include "codegen/schedules/products/repetition.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "codegen/ir/cone.h"

namespace ks {
namespace {

constexpr std::int64_t kLargestDrift = std::int64_t{1} << 40;

// An index grows by `step` for each `period` positions along the axis.
struct Drift {
  std::int64_t period = 1;
  std::int64_t step = 0;
};

class Surveyor {
 public:
  Surveyor(int axis, const Problem& problem, std::int64_t longest)
      : axis_(axis),
        sizes_(problem.sizes),
        extent_(problem.kernel.shape[axis].evaluate(sizes_)),
        longest_(longest) {}

  void add(const Value& value) {
    const Drift drift = of(value.index);
    found.period = bounded_lcm(found.period, drift.period);
    if (drift.step == 0 || value.kind == ValueKind::Load) return;
    // A shift that grows along the axis, or the seam of a concatenation.
    if (value.kind == ValueKind::Position && drift.period > 1) note_slab(drift.period);
    const std::int64_t distance = -at_origin(value.index) * drift.period;
    if (value.kind == ValueKind::Test && distance % drift.step == 0)
      note_slab(distance / drift.step);
  }

  Repetition found;

 private:
  std::int64_t at_origin(const Expr& index) const {
    return index.evaluate([&](const Atom& variable) {
      return variable.kind == AtomKind::Dim ? sizes_[variable.id] : 0;
    });
  }

  std::int64_t bounded_lcm(std::int64_t a, std::int64_t b) const {
    return std::lcm(a, b) <= longest_ ? std::lcm(a, b) : std::max(a, b);
  }

  void note_slab(std::int64_t length) {
    if (length > 0 && length < extent_) found.slab = std::gcd(found.slab, length);
  }

  Drift of(const Expr& index) {
    Drift sum;
    for (const Term& term : index.terms()) {
      Drift drift;
      auto factor = static_cast<double>(term.coefficient);
      for (const AtomPtr& atom : term.factors) {
        if (!atom->is_size()) {
          drift = of(*atom);
        } else {
          factor *= static_cast<double>(at_origin(Expr::sum({{1, {atom}}})));
        }
      }
      const std::int64_t period = bounded_lcm(sum.period, drift.period);
      const std::int64_t repeats = period / drift.period;
      const double step = factor * static_cast<double>(drift.step * repeats);
      const bool is_tame = std::abs(step) + std::abs(static_cast<double>(sum.step)) < kLargestDrift;
      sum = {period, is_tame ? sum.step * (period / sum.period) + std::llround(step) : 0};
    }
    return sum;
  }

  Drift of(const Atom& atom) {
    if (atom.is_variable()) return {1, atom.kind == AtomKind::Axis && atom.id == axis_ ? 1 : 0};
    const Drift inner = of(atom.left);
    if (atom.kind == AtomKind::Min || atom.kind == AtomKind::Max)
      return {bounded_lcm(inner.period, of(atom.right).period), inner.step};
    if (inner.step == 0) return inner;
    const std::int64_t divisor = std::clamp<std::int64_t>(at_origin(atom.right), 1, kLargestDrift);
    const std::int64_t common = std::gcd(inner.step, divisor);
    const std::int64_t period = inner.period * (divisor / common);
    const bool divides = atom.kind == AtomKind::FloorDiv;
    if (period <= longest_) return {period, divides ? inner.step / common : 0};
    note_slab(period);
    return {inner.period, divides ? 0 : inner.step};
  }

  int axis_;
  const DimValues& sizes_;
  std::int64_t extent_;
  std::int64_t longest_;
};

}  // namespace

Repetition repetition_along(int axis, const ValueDag& values, const std::vector<ValueId>& roots,
                            const Problem& problem, std::int64_t longest) {
  Surveyor surveyor(axis, problem, longest);
  const std::vector<bool> needed = cone_of(values, roots);
  for (ValueId id = 0; id < values.size(); ++id) {
    if (needed[id]) surveyor.add(values[id]);
  }
  return surveyor.found;
}

}  // namespace ks
