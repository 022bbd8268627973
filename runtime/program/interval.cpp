#include "runtime/program/interval.h"

#include <algorithm>
#include <cstdint>

#include "codegen/ir/polynomial.h"

namespace ks {
namespace {

std::int64_t saturate(__int128 value) {
  return static_cast<std::int64_t>(std::clamp<__int128>(value, -INT64_MAX, INT64_MAX));
}

// For an operation that is monotonic in each operand.
template <typename Operation>
Range over_corners(Range a, Range b, const Operation& operation) {
  const auto [least, greatest] = std::minmax({operation(a.min, b.min), operation(a.min, b.max),
                                              operation(a.max, b.min), operation(a.max, b.max)});
  return {least, greatest};
}

Range range_of(const Atom& atom, std::span<const Range> dims) {
  if (atom.is_variable()) return dims[atom.id];
  const Range a = range_of(atom.left, dims);
  Range b = range_of(atom.right, dims);
  if (atom.kind == AtomKind::Min) return {std::min(a.min, b.min), std::min(a.max, b.max)};
  if (atom.kind == AtomKind::Max) return {std::max(a.min, b.min), std::max(a.max, b.max)};

  b = {std::max<std::int64_t>(b.min, 1), std::max<std::int64_t>(b.max, 1)};
  const Range quotient = over_corners(a, b, polynomial::floor_quotient);
  if (atom.kind == AtomKind::FloorDiv) return quotient;
  if (b.min != b.max || quotient.min != quotient.max) return {0, b.max - 1};
  return {polynomial::floor_remainder(a.min, b.min), polynomial::floor_remainder(a.max, b.min)};
}

}  // namespace

Range range_of(const Expr& size, std::span<const Range> dims) {
  const auto add = [](__int128 a, __int128 b) { return saturate(a + b); };
  const auto multiply = [](__int128 a, __int128 b) { return saturate(a * b); };
  Range sum{size.constant(), size.constant()};
  for (const Term& term : size.terms()) {
    Range product{term.coefficient, term.coefficient};
    for (const AtomPtr& factor : term.factors) {
      product = over_corners(product, range_of(*factor, dims), multiply);
    }
    sum = over_corners(sum, product, add);
  }
  return sum;
}

}  // namespace ks
