#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace ks {

// The value of each of a graph's dims, by id.
using DimValues = std::vector<std::int64_t>;

// Dims from this id on are locals of a kernel, which the host does not know.
inline constexpr int kFirstLocalDim = 4096;

struct Range {
  std::int64_t min = 0;
  std::int64_t max = 0;
  friend bool operator==(const Range&, const Range&) = default;
};

enum class AtomKind : std::uint8_t {
  Dim,       // A size that varies between calls.
  Axis,      // A position along an axis of a tensor or a kernel.
  Indirect,  // A position read from a tensor.
  Loop,      // A counter of a schedule's loop.
  Lane,      // A position within a packet.
  FloorDiv,
  Mod,
  Min,
  Max,
};

struct Atom;
struct Term;

// An integer expression for a size or an index: a polynomial over atoms, kept in a canonical form
// and simplified as it is built. Immutable, cheap to copy, and safe to share between threads.
// A coefficient that overflows 64 bits throws std::invalid_argument.
class Expr {
 public:
  Expr() = default;
  Expr(std::int64_t value) : constant_(value) {}  // NOLINT(google-explicit-constructor)

  static Expr dim(int id, Range bounds);
  // A variable in [0, extent), where `extent` depends on dims alone.
  static Expr variable(AtomKind kind, int id, const Expr& extent);
  static Expr axis(int id, const Expr& extent) { return variable(AtomKind::Axis, id, extent); }
  static Expr indirect(int id, const Expr& extent) {
    return variable(AtomKind::Indirect, id, extent);
  }
  // Collects like terms, and does nothing more.
  static Expr sum(std::vector<Term> terms, std::int64_t constant = 0);

  // The expression is the sum of terms() and constant().
  std::span<const Term> terms() const;
  std::int64_t constant() const { return constant_; }
  bool is_constant() const { return !sum_; }
  // The atom, if the expression is that and nothing else.
  const Atom* as_atom() const;

  Range range() const;
  std::uint64_t hash() const;
  bool uses(AtomKind kind) const;
  bool is_size() const;   // Whether it depends on dims alone.
  int divisions() const;  // How many FloorDiv and Mod atoms it holds, at any depth.

  // Replaces every variable for which `replace` gives a value, all at once.
  using Substitution = std::function<std::optional<Expr>(const Atom&)>;
  Expr substitute(const Substitution& replace) const;
  void for_each_variable(const std::function<void(const Atom&)>& visit) const;

  std::int64_t evaluate(const std::function<std::int64_t(const Atom&)>& value_of) const;
  std::int64_t evaluate(std::span<const std::int64_t> dims) const;  // Of a size.

  // In the descriptor's notation. `dim_names` is indexed by id; without it dims are d0, d1, ...
  std::string to_string(std::span<const std::string> dim_names = {}) const;

  friend bool operator==(const Expr& a, const Expr& b);

 private:
  struct Sum;
  std::shared_ptr<const Sum> sum_;
  std::int64_t constant_ = 0;
};

// A variable, or an operation that a polynomial cannot express.
struct Atom {
  AtomKind kind;
  int id = 0;  // Of a variable.
  Expr left;   // An operand, or the extent of a variable that is not a dim.
  Expr right;
  Range range;
  std::uint64_t hash = 0;

  bool is_variable() const { return kind < AtomKind::FloorDiv; }
  bool is_size() const {
    return is_variable() ? kind == AtomKind::Dim : left.is_size() && right.is_size();
  }
};

using AtomPtr = std::shared_ptr<const Atom>;

// A coefficient times a product of atoms.
struct Term {
  std::int64_t coefficient = 1;
  std::vector<AtomPtr> factors;
};

Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator-(const Expr& a);
Expr operator*(const Expr& a, const Expr& b);

// Python's // and %. A divisor that is not a constant is taken to be positive: where it is not, the
// value is unspecified. A constant divisor of zero throws std::invalid_argument.
Expr floor_div(const Expr& a, const Expr& b);
Expr mod(const Expr& a, const Expr& b);
Expr ceil_div(const Expr& a, const Expr& b);
Expr min(const Expr& a, const Expr& b);
Expr max(const Expr& a, const Expr& b);

// Sizes that bound `e` over all values of its other variables.
Expr lower_bound(const Expr& e);
Expr upper_bound(const Expr& e);
// True only if a <= b for all values of the variables.
bool provably_at_most(const Expr& a, const Expr& b);

}  // namespace ks
