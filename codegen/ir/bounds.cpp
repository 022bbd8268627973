// Symbolic bounds, and the comparisons, minima and maxima that they decide.

#include <algorithm>

#include "codegen/ir/expr.h"
#include "codegen/ir/polynomial.h"

namespace ks {
namespace {

using polynomial::add;
using polynomial::from_atom;
using polynomial::from_term;
using polynomial::subtract;

constexpr int kMostCaseSplits = 3;

Expr bound(const Expr& e, bool upper);

Expr bound_atom(const AtomPtr& atom, bool upper) {
  if (atom->is_size()) return from_atom(atom);
  if (atom->is_variable()) return upper ? add(atom->left, -1) : 0;
  if (upper && atom->right.is_size()) {
    if (atom->kind == AtomKind::FloorDiv) return floor_div(bound(atom->left, true), atom->right);
    if (atom->kind == AtomKind::Mod) return add(atom->right, -1);
  }
  if (upper && atom->kind == AtomKind::Min) {
    return min(bound(atom->left, true), bound(atom->right, true));
  }
  if (upper && atom->kind == AtomKind::Max) {
    return max(bound(atom->left, true), bound(atom->right, true));
  }
  return upper ? atom->range.max : atom->range.min;
}

Expr bound_term(const Term& term, bool upper) {
  Expr whole = from_term(term);
  if (whole.is_size()) return whole;
  // A product grows with each of its factors only if none of the others is negative.
  const bool monotonic = term.factors.size() == 1 ||
                         std::all_of(term.factors.begin(), term.factors.end(),
                                     [](const AtomPtr& atom) { return atom->range.min >= 0; });
  if (!monotonic) return upper ? whole.range().max : whole.range().min;
  Expr product = term.coefficient;
  for (const AtomPtr& atom : term.factors) {
    product = product * bound_atom(atom, upper == (term.coefficient > 0));
  }
  return product;
}

Expr bound(const Expr& e, bool upper) {
  if (e.is_size()) return e;
  Expr total = e.constant();
  for (const Term& term : e.terms()) total = add(total, bound_term(term, upper));
  return total;
}

bool size_is_nonnegative(const Expr& size, int case_splits) {
  if (size.range().min >= 0) return true;
  if (size.range().max < 0 || case_splits == 0) return false;
  for (const Term& term : size.terms()) {
    const Atom& atom = *term.factors[0];
    if (term.factors.size() > 1 || (atom.kind != AtomKind::Min && atom.kind != AtomKind::Max)) {
      continue;
    }
    const auto holds_for = [&](const Expr& operand) {
      return size_is_nonnegative(add(subtract(size, from_term(term)), operand * term.coefficient),
                                 case_splits - 1);
    };
    const bool takes_greater = (atom.kind == AtomKind::Max) == (term.coefficient > 0);
    return takes_greater ? holds_for(atom.left) || holds_for(atom.right)
                         : holds_for(atom.left) && holds_for(atom.right);
  }
  return false;
}

// What two indices have in common moves outside, so that lanes can be told from the rest.
Expr extremum(AtomKind kind, Expr a, Expr b) {
  Expr common = 0;
  for (const Term& term : a.terms()) {
    const Expr part = from_term(term);
    const auto same = [&](const Term& other) { return from_term(other) == part; };
    if (!part.is_size() && std::any_of(b.terms().begin(), b.terms().end(), same))
      common = add(common, part);
  }
  a = subtract(a, common);
  b = subtract(b, common);
  if (b.hash() < a.hash()) std::swap(a, b);
  const auto pick = [&](std::int64_t x, std::int64_t y) {
    return kind == AtomKind::Min ? std::min(x, y) : std::max(x, y);
  };
  const Range range{pick(a.range().min, b.range().min), pick(a.range().max, b.range().max)};
  return add(common, from_atom(kind, 0, a, b, range));
}

}  // namespace

Expr lower_bound(const Expr& e) { return bound(e, false); }
Expr upper_bound(const Expr& e) { return bound(e, true); }

bool provably_at_most(const Expr& a, const Expr& b) {
  if (a.range().max <= b.range().min) return true;
  if (a.range().min > b.range().max) return false;
  const Expr gap = subtract(b, a);
  if (gap.range().min >= 0) return true;
  return size_is_nonnegative(lower_bound(gap), kMostCaseSplits);
}

Expr min(const Expr& a, const Expr& b) {
  if (provably_at_most(a, b)) return a;
  if (provably_at_most(b, a)) return b;
  return extremum(AtomKind::Min, a, b);
}

Expr max(const Expr& a, const Expr& b) {
  if (provably_at_most(a, b)) return b;
  if (provably_at_most(b, a)) return a;
  return extremum(AtomKind::Max, a, b);
}

}  // namespace ks
