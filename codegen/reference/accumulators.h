#pragma once

// Each class combines elements one by one, and bounds what a kernel that combines them in an order
// of its own may give. The ranking must outlive it.

#include <cstdint>
#include <limits>

#include "codegen/reference/ranking.h"

namespace ks::reference {

enum class Order : std::uint8_t {
  Blocked,  // A reduction or a scan: it starts from the identity, and keeps its chains short.
  Atomic,   // A scatter: one chain in any order, which may flush denormals to zero.
};

// The most additions that any term of a blocked sum of `terms` terms may pass through.
std::int64_t blocked_sum_depth(std::int64_t terms);

class FloatSum {
 public:
  FloatSum(const Ranking& ranking, Order order);
  void add(const Element& term);
  Element result() const;

 private:
  const Ranking* ranking_;
  Order order_;
  long double value_;
  long double lows_;
  long double highs_;
  long double rise_ = 0;                           // The most that the positive terms add up to,
  long double fall_ = 0;                           // and the negative ones.
  std::int64_t terms_ = 0;                         // Those that may not be zero.
  int quantum_ = std::numeric_limits<int>::max();  // Every term is a multiple of 2 to this power.
  bool may_be_nan_ = false;
};

class FloatProduct {
 public:
  explicit FloatProduct(const Ranking& ranking) : ranking_(&ranking) {}
  void add(const Element& factor);
  Element result() const;

 private:
  const Ranking* ranking_;
  long double value_ = 1;
  long double least_ = 1;  // Magnitudes: of the whole product,
  long double most_ = 1;
  long double least_partial_ = 1;  // and of the product of any of its factors, zeros aside.
  long double most_partial_ = 1;
  double odd_part_ = 1;  // Infinite unless every factor is exact.
  std::int64_t factors_ = 0;
  bool negative_ = false;
  bool either_sign_ = false;
  bool has_zero_ = false;
  bool has_infinity_ = false;
  bool may_be_nan_ = false;
  bool is_nan_ = false;
};

// Add or Mul. They wrap, so the order makes no difference.
class IntegerFold {
 public:
  IntegerFold(const Ranking& ranking, Op op)
      : ranking_(&ranking), adds_(op == Op::Add), value_(adds_ ? 0 : 1) {}

  void add(const Element& term) {
    value_ = adds_ ? value_ + term.bits : value_ * term.bits;
    if (term.interval.low == term.interval.high) return;
    below_ += __int128_t{ranking_->rank(term.bits)} - term.interval.low;
    above_ += __int128_t{term.interval.high} - ranking_->rank(term.bits);
  }
  Element result() const;

 private:
  const Ranking* ranking_;
  bool adds_;
  std::uint64_t value_;
  __int128_t below_ = 0;
  __int128_t above_ = 0;
};

// Minimum or Maximum. A term that beats all others passes on its identity.
class Extremum {
 public:
  Extremum(const Ranking& ranking, Op op);
  void add(const Element& term);
  Element result() const;

 private:
  // A minimum is the maximum of the ranks' complements.
  Interval oriented(Interval interval) const;

  const Ranking* ranking_;
  Rank mirror_;
  Rank value_;
  Interval best_;    // The term with the greatest low end.
  Interval others_;  // The hull of the rest.
  bool value_is_nan_ = false;
  bool is_nan_ = false;
  bool has_minus_zero_ = false;
  bool has_plus_zero_ = false;
};

}  // namespace ks::reference
