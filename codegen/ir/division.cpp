// The index simplifier: the rules that remove divisions and remainders.

#include <algorithm>
#include <stdexcept>

#include "codegen/ir/expr.h"
#include "codegen/ir/polynomial.h"

namespace ks {
namespace {

using namespace polynomial;

constexpr std::int64_t kMostLanesTried = 128;

// Terms of one variable may cancel, as in 2*i - 63*(i // 32), and x.range() bounds each alone.
// A packet's lanes are few enough to try them all.
Range tight_range(const Expr& x) {
  if (x.divisions() == 0 || !x.uses(AtomKind::Lane)) return x.range();
  const Atom* lane = nullptr;
  bool alone = true;
  x.for_each_variable([&](const Atom& variable) {
    if (lane == nullptr) lane = &variable;
    alone &= compare(variable, *lane) == 0;
  });
  if (!alone || lane->range.max >= kMostLanesTried) return x.range();
  const auto at = [&](std::int64_t i) { return x.evaluate([i](const Atom&) { return i; }); };
  Range range{at(0), at(0)};
  for (std::int64_t i = 1; i <= lane->range.max; ++i) {
    const std::int64_t value = at(i);
    range = {std::min(range.min, value), std::max(range.max, value)};
  }
  return range;
}

// x // b, where bounds show that it has a single value.
std::optional<std::int64_t> fixed_quotient(const Expr& x, const Expr& b) {
  if (b.is_constant()) {
    const Range range = tight_range(x);
    const std::int64_t low = floor_quotient(range.min, b.constant());
    if (low == floor_quotient(range.max, b.constant())) return low;
    return std::nullopt;
  }
  if (x == 0 || x == -1) return x.constant();
  for (const std::int64_t k : {0, -1}) {
    if (provably_at_most(b * k, x) && provably_at_most(add(x, 1), b * (k + 1))) return k;
  }
  return std::nullopt;
}

// x == unit * high + low, with 0 <= low < unit, and b == unit * units.
struct Digits {
  Expr unit, units, high, low;
};

std::optional<Digits> split_digits(const Expr& x, const Expr& b) {
  for (const Term& term : x.terms()) {
    const Expr unit = common_factor(term, b);
    if (unit == 1 || unit == b || !unit.is_size() || unit.range().min < 0) continue;
    const auto [high, low] = divide(x, unit);
    if (const auto carry = fixed_quotient(low, unit)) {
      return Digits{unit, divide(b, unit).quotient, add(high, *carry),
                    subtract(low, unit * *carry)};
    }
  }
  return std::nullopt;
}

// The atom of `x`, if `x` is one atom of this kind plus a constant.
const Atom* lone_atom(const Expr& x, AtomKind kind) {
  const auto terms = x.terms();
  if (terms.size() != 1 || terms[0].coefficient != 1 || terms[0].factors.size() != 1)
    return nullptr;
  return terms[0].factors[0]->kind == kind ? terms[0].factors[0].get() : nullptr;
}

// A term of the form scale * (x % m).
struct Remainder {
  Expr scale;
  AtomPtr atom;
};

std::vector<Remainder> remainders_in(const Expr& e) {
  std::vector<Remainder> found;
  for (const Term& term : e.terms()) {
    for (std::size_t i = 0; i < term.factors.size(); ++i) {
      if (term.factors[i]->kind != AtomKind::Mod) continue;
      Term scale = term;
      scale.factors.erase(scale.factors.begin() + static_cast<std::ptrdiff_t>(i));
      found.push_back({from_term(scale), term.factors[i]});
    }
  }
  return found;
}

// Puts digits back together:  x % m + m * (x // m)  is x,  and
// x % m + m * (x // m % n)  is  x % (m * n).
Expr recombine(const Expr& e) {
  const std::vector<Remainder> remainders = remainders_in(e);
  for (const Remainder& low : remainders) {
    const Expr& x = low.atom->left;
    const Expr& m = low.atom->right;
    // A size has a value even where a divisor is zero, and these identities fail there.
    if (low.atom->is_size() && m.range().min <= 0) continue;
    const auto replace = [&](const Expr& high, const Expr& whole) {
      return add(e, low.scale * subtract(whole, add(from_atom(low.atom), m * high)));
    };
    const Expr quotient = floor_div(x, m);
    if (const Expr joined = replace(quotient, x); joined.divisions() < e.divisions()) {
      return recombine(joined);
    }
    for (const Remainder& high : remainders) {
      const Expr& n = high.atom->right;
      if (high.atom == low.atom || mod(quotient, n) != from_atom(high.atom)) continue;
      const Expr joined = replace(from_atom(high.atom), mod(x, m * n));
      if (joined.divisions() < e.divisions()) return recombine(joined);
    }
  }
  return e;
}

Range quotient_range(Range x, Range b) {
  const std::int64_t least = std::max<std::int64_t>(b.min, 1);
  const std::int64_t most = std::max<std::int64_t>(b.max, 1);
  return {floor_quotient(x.min, x.min < 0 ? least : most),
          floor_quotient(x.max, x.max < 0 ? most : least)};
}

Expr divide_remainder(const Expr& x, const Expr& b) {
  if (const auto fixed = fixed_quotient(x, b)) return *fixed;
  if (const auto digits = split_digits(x, b)) return floor_div(digits->high, digits->units);
  if (const Atom* inner = lone_atom(x, AtomKind::FloorDiv)) {
    return floor_div(add(inner->left, inner->right * x.constant()), inner->right * b);
  }
  if (const Atom* inner = lone_atom(x, AtomKind::Mod); inner != nullptr && x.constant() == 0) {
    const auto [units, rest] = divide(inner->right, b);
    if (rest == 0) return mod(floor_div(inner->left, b), units);
  }
  return from_atom(AtomKind::FloorDiv, 0, x, b, quotient_range(x.range(), b.range()));
}

bool is_negative_constant(const Expr& divisor) {
  if (divisor == 0) throw std::invalid_argument("a size is divided by zero");
  return divisor.is_constant() && divisor.constant() < 0;
}

}  // namespace

Expr operator+(const Expr& a, const Expr& b) {
  const Expr sum = add(a, b);
  return a.divisions() > 0 && b.divisions() > 0 ? recombine(sum) : sum;
}

Expr operator-(const Expr& a, const Expr& b) { return a + b * -1; }
Expr operator-(const Expr& a) { return a * -1; }

Expr floor_div(const Expr& a, const Expr& b) {
  if (is_negative_constant(b)) return floor_div(-a, -b);
  const auto [quotient, x] = divide(a, b);
  return quotient + divide_remainder(x, b);
}

Expr mod(const Expr& a, const Expr& b) {
  if (is_negative_constant(b)) return -mod(-a, -b);
  const Expr x = divide(a, b).remainder;
  if (const auto fixed = fixed_quotient(x, b)) return subtract(x, b * *fixed);
  for (const Remainder& inner : remainders_in(x)) {
    if (divide(inner.scale * inner.atom->right, b).remainder != 0) continue;
    return mod(add(x, inner.scale * subtract(inner.atom->left, from_atom(inner.atom))), b);
  }
  if (const auto digits = split_digits(x, b)) {
    return digits->unit * mod(digits->high, digits->units) + digits->low;
  }
  const std::int64_t most = std::max<std::int64_t>(b.range().max - 1, 0);
  const Range range = x.range();
  return from_atom(AtomKind::Mod, 0, x, b, {0, range.min >= 0 ? std::min(range.max, most) : most});
}

Expr ceil_div(const Expr& a, const Expr& b) { return floor_div(a + b - 1, b); }

}  // namespace ks
