#pragma once

// Plain polynomial arithmetic, for the files that implement Expr. Nothing here simplifies atoms.

#include <cstdint>

#include "codegen/ir/expr.h"

namespace ks::polynomial {

// A total order that ignores addresses: negative, zero or positive.
int compare(const Atom& a, const Atom& b);

Expr from_atom(AtomKind kind, int id, Expr left, Expr right, Range range);
Expr from_atom(const AtomPtr& atom);
Expr from_term(const Term& term);

Expr add(const Expr& a, const Expr& b);
Expr subtract(const Expr& a, const Expr& b);

// dividend == divisor * quotient + remainder, with all that divides evenly in the quotient.
struct Division {
  Expr quotient;
  Expr remainder;
};
Division divide(const Expr& dividend, const Expr& divisor);

// The greatest single term that divides both.
Expr common_factor(const Term& term, const Expr& e);

// Rounds down. `divisor` is positive.
constexpr std::int64_t floor_quotient(std::int64_t dividend, std::int64_t divisor) {
  return dividend / divisor - (dividend % divisor < 0 ? 1 : 0);
}
constexpr std::int64_t floor_remainder(std::int64_t dividend, std::int64_t divisor) {
  return dividend % divisor + (dividend % divisor < 0 ? divisor : 0);
}

std::int64_t checked_add(std::int64_t a, std::int64_t b);
std::int64_t checked_multiply(std::int64_t a, std::int64_t b);

}  // namespace ks::polynomial
