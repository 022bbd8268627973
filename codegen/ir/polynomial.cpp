#include "codegen/ir/polynomial.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <stdexcept>

#include "codegen/ir/hash.h"
#include "codegen/ir/work_limit.h"

namespace ks {

struct Expr::Sum {
  std::vector<Term> terms;  // Highest degree first.
  Range range;
  std::uint64_t hash = 0;
  unsigned kinds = 0;
  int divisions = 0;
};

namespace {

using polynomial::checked_add;
using polynomial::checked_multiply;

constexpr unsigned bit(AtomKind kind) { return 1U << static_cast<unsigned>(kind); }
constexpr unsigned kPositions =
    bit(AtomKind::Axis) | bit(AtomKind::Indirect) | bit(AtomKind::Loop) | bit(AtomKind::Lane);
constexpr int kManyDivisions = 1 << 20;

template <class T>
int three_way(const T& a, const T& b) {
  return static_cast<int>(b < a) - static_cast<int>(a < b);
}

bool atom_before(const AtomPtr& a, const AtomPtr& b) { return polynomial::compare(*a, *b) < 0; }

// Graded lexicographic, which long division needs in order to end.
int compare_factors(const Term& a, const Term& b) {
  if (const int order = three_way(b.factors.size(), a.factors.size())) return order;
  for (std::size_t i = 0; i < a.factors.size(); ++i) {
    if (const int order = polynomial::compare(*a.factors[i], *b.factors[i])) return order;
  }
  return 0;
}

int compare_exprs(const Expr& a, const Expr& b) {
  if (const int order = three_way(a.constant(), b.constant())) return order;
  const auto left = a.terms();
  const auto right = b.terms();
  if (left.data() == right.data()) return 0;
  if (const int order = three_way(left.size(), right.size())) return order;
  for (std::size_t i = 0; i < left.size(); ++i) {
    if (const int order = three_way(left[i].coefficient, right[i].coefficient)) return order;
    if (const int order = compare_factors(left[i], right[i])) return order;
  }
  return 0;
}

// Values are int64 at run time, so a clamped bound is still a bound.
std::int64_t saturate(__int128_t value) {
  using Limits = std::numeric_limits<std::int64_t>;
  return static_cast<std::int64_t>(std::clamp<__int128_t>(value, Limits::min(), Limits::max()));
}

Range operator+(Range a, Range b) {
  return {saturate(__int128_t{a.min} + b.min), saturate(__int128_t{a.max} + b.max)};
}

Range operator*(Range a, Range b) {
  const auto [low, high] = std::minmax({__int128_t{a.min} * b.min, __int128_t{a.min} * b.max,
                                        __int128_t{a.max} * b.min, __int128_t{a.max} * b.max});
  return {saturate(low), saturate(high)};
}

// Sorts `terms`, merges like ones and drops zeros. Returns the sum of those without factors.
std::int64_t collect(std::vector<Term>& terms) {
  for (Term& term : terms) {
    WorkLimit::spend(1 + term.factors.size());
    std::sort(term.factors.begin(), term.factors.end(), atom_before);
  }
  std::sort(terms.begin(), terms.end(),
            [](const Term& a, const Term& b) { return compare_factors(a, b) < 0; });
  std::vector<Term> merged;
  std::int64_t constant = 0;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      constant = checked_add(constant, term.coefficient);
    } else if (!merged.empty() && compare_factors(merged.back(), term) == 0) {
      merged.back().coefficient = checked_add(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  terms = std::move(merged);
  return constant;
}

std::vector<Term> all_terms(const Expr& e) {
  std::vector<Term> terms(e.terms().begin(), e.terms().end());
  if (e.constant() != 0) terms.push_back({e.constant(), {}});
  return terms;
}

std::optional<Term> exact_quotient(const Term& dividend, const Term& divisor) {
  if (dividend.coefficient % divisor.coefficient != 0 ||
      !std::includes(dividend.factors.begin(), dividend.factors.end(), divisor.factors.begin(),
                     divisor.factors.end(), atom_before)) {
    return std::nullopt;
  }
  Term quotient{dividend.coefficient / divisor.coefficient, {}};
  std::set_difference(dividend.factors.begin(), dividend.factors.end(), divisor.factors.begin(),
                      divisor.factors.end(), std::back_inserter(quotient.factors), atom_before);
  return quotient;
}

}  // namespace

Expr Expr::sum(std::vector<Term> terms, std::int64_t constant) {
  Expr result = checked_add(constant, collect(terms));
  if (terms.empty()) return result;

  auto sum = std::make_shared<Sum>();
  for (const Term& term : terms) {
    // Division and gcd need a coefficient's magnitude.
    if (term.coefficient == INT64_MIN) throw std::invalid_argument("a size overflows 64 bits");
    Range range{term.coefficient, term.coefficient};
    sum->hash = mix(sum->hash, term.coefficient);
    for (const AtomPtr& atom : term.factors) {
      range = range * atom->range;
      sum->hash = mix(sum->hash, atom->hash);
      sum->kinds |= bit(atom->kind);
      if (atom->is_variable()) continue;
      for (const Expr* operand : {&atom->left, &atom->right}) {
        if (operand->sum_) sum->kinds |= operand->sum_->kinds;
        sum->divisions += operand->divisions();
      }
      if (atom->kind == AtomKind::FloorDiv || atom->kind == AtomKind::Mod) ++sum->divisions;
      sum->divisions = std::min(sum->divisions, kManyDivisions);
    }
    sum->range = sum->range + range;
  }
  sum->terms = std::move(terms);
  result.sum_ = std::move(sum);
  return result;
}

std::span<const Term> Expr::terms() const {
  return sum_ ? std::span<const Term>(sum_->terms) : std::span<const Term>();
}

Range Expr::range() const { return (sum_ ? sum_->range : Range{}) + Range{constant_, constant_}; }
std::uint64_t Expr::hash() const { return mix(sum_ ? sum_->hash : 0, constant_); }
bool Expr::uses(AtomKind kind) const { return sum_ && (sum_->kinds & bit(kind)) != 0; }
bool Expr::is_size() const { return !sum_ || (sum_->kinds & kPositions) == 0; }
int Expr::divisions() const { return sum_ ? sum_->divisions : 0; }

bool operator==(const Expr& a, const Expr& b) {
  return a.hash() == b.hash() && compare_exprs(a, b) == 0;
}

Expr operator*(const Expr& a, const Expr& b) {
  if (a.is_constant() && b.is_constant()) return checked_multiply(a.constant(), b.constant());
  if (a == 1) return b;
  if (b == 1) return a;
  std::vector<Term> products;
  const std::vector<Term> right = all_terms(b);
  for (const Term& x : all_terms(a)) {
    for (const Term& y : right) {
      WorkLimit::spend(1 + x.factors.size() + y.factors.size());
      Term& product = products.emplace_back(x);
      product.coefficient = checked_multiply(x.coefficient, y.coefficient);
      product.factors.insert(product.factors.end(), y.factors.begin(), y.factors.end());
    }
  }
  return Expr::sum(std::move(products));
}

namespace polynomial {

int compare(const Atom& a, const Atom& b) {
  if (&a == &b) return 0;
  if (const int order = three_way(a.kind, b.kind)) return order;
  if (const int order = three_way(a.id, b.id)) return order;
  if (const int order = three_way(a.hash, b.hash)) return order;
  if (const int order = compare_exprs(a.left, b.left)) return order;
  return compare_exprs(a.right, b.right);
}

Expr from_atom(AtomKind kind, int id, Expr left, Expr right, Range range) {
  const auto hash = mix(mix(mix(static_cast<unsigned>(kind), id), left.hash()), right.hash());
  return from_atom(
      std::make_shared<Atom>(Atom{kind, id, std::move(left), std::move(right), range, hash}));
}

Expr from_atom(const AtomPtr& atom) { return from_term({1, {atom}}); }
Expr from_term(const Term& term) { return Expr::sum({term}); }

Expr add(const Expr& a, const Expr& b) {
  if (a == 0) return b;
  if (b == 0) return a;
  std::vector<Term> terms(a.terms().begin(), a.terms().end());
  terms.insert(terms.end(), b.terms().begin(), b.terms().end());
  return Expr::sum(std::move(terms), checked_add(a.constant(), b.constant()));
}

Expr subtract(const Expr& a, const Expr& b) { return add(a, b * -1); }

Division divide(const Expr& dividend, const Expr& divisor) {
  if (divisor.is_constant()) {
    const std::int64_t by = divisor.constant();
    std::vector<Term> quotient;
    std::vector<Term> remainder;
    for (const Term& term : dividend.terms()) {
      if (term.coefficient % by == 0) {
        quotient.push_back({term.coefficient / by, term.factors});
      } else {
        remainder.push_back(term);
      }
    }
    return {Expr::sum(std::move(quotient), floor_quotient(dividend.constant(), by)),
            Expr::sum(std::move(remainder), floor_remainder(dividend.constant(), by))};
  }
  Division result{0, dividend};
  for (std::size_t i = 0; i < result.remainder.terms().size();) {
    if (const auto part = exact_quotient(result.remainder.terms()[i], divisor.terms()[0])) {
      result.quotient = add(result.quotient, from_term(*part));
      result.remainder = subtract(result.remainder, from_term(*part) * divisor);
    } else {
      ++i;
    }
  }
  return result;
}

Expr common_factor(const Term& term, const Expr& e) {
  Term common = term;
  for (const Term& other : all_terms(e)) {
    const std::int64_t size = std::abs(common.coefficient);
    Term narrowed{std::gcd(size, other.coefficient % size), {}};  // A constant may be INT64_MIN.
    std::set_intersection(common.factors.begin(), common.factors.end(), other.factors.begin(),
                          other.factors.end(), std::back_inserter(narrowed.factors), atom_before);
    common = std::move(narrowed);
  }
  return from_term(common);
}

std::int64_t checked_add(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) throw std::invalid_argument("a size overflows 64 bits");
  return sum;
}

std::int64_t checked_multiply(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) {
    throw std::invalid_argument("a size overflows 64 bits");
  }
  return product;
}

}  // namespace polynomial
}  // namespace ks
