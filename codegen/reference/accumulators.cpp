#include "codegen/reference/accumulators.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

namespace ks::reference {
namespace {

constexpr long double kInfinity = std::numeric_limits<long double>::infinity();
// Lower than any float's lowest bit, for a term that is not exact.
constexpr int kNoQuantum = -1100;

struct Format {
  int precision;
  long double roundoff;
  long double greatest;
  long double least_normal;
  long double least;
};

template <class T, class Limits = std::numeric_limits<T>>
constexpr Format kFormat = {Limits::digits, Limits::epsilon() / 2, Limits::max(), Limits::min(),
                            Limits::denorm_min()};

const Format& format_of(const Ranking& ranking) {
  return ranking.dtype() == DType::Float32 ? kFormat<float> : kFormat<double>;
}

// The exponent of the lowest bit that is set.
int quantum_of(double value) {
  const auto bits = std::bit_cast<std::uint64_t>(value);
  const int exponent = std::max(static_cast<int>(bits >> 52 & 0x7ff), 1) - 1075;
  return exponent + std::countr_zero(bits | std::uint64_t{1} << 52);
}

// The relative error of `roundings` steps of a kernel, and of the reference's own `steps`.
long double relative_error(const Format& format, std::int64_t roundings, std::int64_t steps) {
  if (roundings <= 0) return 0;
  const long double first_order = static_cast<long double>(roundings) * format.roundoff +
                                  static_cast<long double>(steps) * kFormat<long double>.roundoff;
  return first_order < 0.5 ? first_order / (1 - first_order) : std::expm1(first_order);
}

Element between(const Ranking& ranking, long double value, long double low, long double high,
                bool nan) {
  Element element{ranking.round(value)};
  element.interval = ranking.point(element.bits);
  element.interval.include({.low = ranking.rank(ranking.round(low)),
                            .high = ranking.rank(ranking.round(high)),
                            .nan = nan});
  return element;
}

Element only_nan(const Ranking& ranking) { return {ranking.nan_bits(), {.nan = true}}; }

}  // namespace

// Room for chains of a thousand terms under a tree, or for two levels of blocks. At 16M terms it
// comes to 0.03% of the sum of magnitudes, where 16 plain lanes are off by 1%.
std::int64_t blocked_sum_depth(std::int64_t terms) {
  constexpr std::int64_t kLongestChain = 1024;
  if (terms <= kLongestChain) return terms - 1;
  return std::min(terms - 1, kLongestChain + static_cast<std::int64_t>(std::sqrt(terms)));
}

FloatSum::FloatSum(const Ranking& ranking, Order order)
    : ranking_(&ranking),
      order_(order),
      value_(order == Order::Atomic ? -0.0 : 0.0),
      lows_(value_),
      highs_(value_) {}

void FloatSum::add(const Element& term) {
  const Interval& interval = term.interval;
  const double value = ranking_->real(ranking_->rank(term.bits));
  const bool exact = interval.is_point();
  const double low = exact ? value : ranking_->real(interval.low);
  const double high = exact ? value : ranking_->real(interval.high);
  value_ += value;
  lows_ += low;
  highs_ += high;
  may_be_nan_ = may_be_nan_ || interval.nan;
  if (low == 0 && high == 0) return;
  rise_ += std::max(high, 0.0);
  fall_ -= std::min(low, 0.0);
  quantum_ = std::min(quantum_, exact ? quantum_of(value) : kNoQuantum);
  ++terms_;
}

Element FloatSum::result() const {
  // The lows are NaN if a term is, or if one is +inf and another may be -inf; the highs, mirrored.
  if (std::isnan(lows_) && std::isnan(highs_)) return only_nan(*ranking_);
  if (terms_ == 0) return between(*ranking_, value_, lows_, highs_, may_be_nan_);

  const Format& format = format_of(*ranking_);
  const long double quantum = std::ldexp(1.0, quantum_);
  const bool never_rounds =
      rise_ + fall_ < quantum * static_cast<long double>(std::uint64_t{1} << format.precision);
  const std::int64_t depth = order_ == Order::Atomic ? terms_ - 1 : blocked_sum_depth(terms_);
  const long double error = never_rounds ? 0 : relative_error(format, depth, terms_);
  const bool flushes = order_ == Order::Atomic && quantum < format.least_normal;
  const long double flushed =
      flushes ? 2 * static_cast<long double>(terms_) * format.least_normal : 0;

  const bool may_reach_plus = rise_ * (1 + error) > format.greatest;
  const bool may_reach_minus = fall_ * (1 + error) > format.greatest;
  const bool nan = may_be_nan_ || (may_reach_plus && may_reach_minus);
  if (std::isnan(lows_) || lows_ == kInfinity) {
    return between(*ranking_, value_, kInfinity, kInfinity, nan);
  }
  if (std::isnan(highs_) || highs_ == -kInfinity) {
    return between(*ranking_, value_, -kInfinity, -kInfinity, nan);
  }
  if (error == 0 && !flushes && !may_reach_plus && !may_reach_minus) {
    return between(*ranking_, value_, lows_, highs_, nan);
  }
  // The magnitudes of the lows add up to their sum and twice their negative part.
  const long double low = lows_ - error * (lows_ + 2 * fall_) - flushed;
  const long double high = highs_ + error * (2 * rise_ - highs_) + flushed;
  return between(*ranking_, value_, may_reach_minus ? -kInfinity : low,
                 may_reach_plus ? kInfinity : high, nan);
}

void FloatProduct::add(const Element& factor) {
  const Interval& interval = factor.interval;
  const double value = ranking_->real(ranking_->rank(factor.bits));
  value_ *= value;
  may_be_nan_ = may_be_nan_ || interval.nan;
  is_nan_ = is_nan_ || !interval.has_numbers();
  if (is_nan_) return;

  const bool straddles = interval.low <= kMinusZero && interval.high >= kPlusZero;
  const double low = std::abs(ranking_->real(interval.low));
  const double high = std::abs(ranking_->real(interval.high));
  const double least = straddles ? 0 : std::min(low, high);
  const double most = std::max(low, high);
  either_sign_ = either_sign_ || straddles;
  negative_ = negative_ != (interval.high <= kMinusZero);
  has_zero_ = has_zero_ || most == 0;
  has_infinity_ = has_infinity_ || std::isinf(least);
  if (most == 0) return;

  least_ *= least;
  most_ *= most;
  least_partial_ *= std::min(least, 1.0);
  most_partial_ *= std::max(most, 1.0);
  odd_part_ *= least == most ? std::ldexp(most, -quantum_of(most)) : HUGE_VAL;
  ++factors_;
}

Element FloatProduct::result() const {
  if (is_nan_ || (has_zero_ && has_infinity_)) return only_nan(*ranking_);
  const Format& format = format_of(*ranking_);
  const bool never_rounds = odd_part_ < std::ldexp(1.0, format.precision);
  const long double error = never_rounds ? 0 : relative_error(format, factors_ - 1, factors_);
  const bool may_overflow = most_partial_ * (1 + error) > format.greatest;
  const bool may_underflow = factors_ > 1 && least_partial_ * (1 - error) < format.least_normal;
  const long double lost =
      may_underflow ? static_cast<long double>(factors_) * format.least * most_partial_ : 0;

  // fmax drops the NaN that a product beyond even long double's range leaves.
  const long double least = has_zero_ ? 0 : std::fmax(least_ * (1 - error) - lost, 0);
  long double most = may_overflow ? kInfinity : most_ * (1 + error) + lost;
  if (has_zero_) most = 0;
  const bool nan = may_be_nan_ || (may_overflow && (may_underflow || has_zero_));
  if (either_sign_) return between(*ranking_, value_, -most, most, nan);
  if (negative_) return between(*ranking_, value_, -most, -least, nan);
  return between(*ranking_, value_, least, most, nan);
}

Element IntegerFold::result() const {
  const std::uint64_t bits = value_ & ~std::uint64_t{0} >> (64 - 8 * ranking_->bytes());
  if (below_ == 0 && above_ == 0) return {bits, ranking_->point(bits)};
  const __int128_t low = ranking_->rank(bits) - below_;
  const __int128_t high = ranking_->rank(bits) + above_;
  if (!adds_ || low < ranking_->lowest() || high > ranking_->highest()) {
    return {bits, ranking_->everything()};
  }
  return {bits, {.low = static_cast<Rank>(low), .high = static_cast<Rank>(high)}};
}

Extremum::Extremum(const Ranking& ranking, Op op)
    : ranking_(&ranking),
      mirror_(op == Op::Minimum ? -1 : 0),
      value_(op == Op::Minimum ? ~ranking.highest() : ranking.lowest()),
      best_{.low = value_, .high = value_} {}

Interval Extremum::oriented(Interval interval) const {
  if (mirror_ != 0) interval.high = ~std::exchange(interval.low, ~interval.high);
  return interval;
}

void Extremum::add(const Element& term) {
  if (ranking_->point(term.bits).nan) {
    value_is_nan_ = true;
  } else {
    value_ = std::max(value_, ranking_->rank(term.bits) ^ mirror_);
  }
  is_nan_ = is_nan_ || !term.interval.has_numbers();
  has_minus_zero_ = has_minus_zero_ || term.interval.contains(kMinusZero);
  has_plus_zero_ = has_plus_zero_ || term.interval.contains(kPlusZero);

  Interval interval = oriented(term.interval);
  if (interval.identity != 0 && interval.identity == best_.identity) return;
  if (interval.low > best_.low) std::swap(interval, best_);
  others_.include(interval);
}

Element Extremum::result() const {
  if (is_nan_) return only_nan(*ranking_);
  Interval interval = best_;
  if (others_.high > best_.low || others_.nan) {
    interval.include({.high = others_.high, .nan = others_.nan});
  }
  if (ranking_->floating() && has_minus_zero_ && has_plus_zero_ && interval.low == kPlusZero) {
    interval.include(kEitherZero);
  }
  return {value_is_nan_ ? ranking_->nan_bits() : ranking_->bits(value_ ^ mirror_),
          oriented(interval)};
}

}  // namespace ks::reference
