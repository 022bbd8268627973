#include "codegen/reference/image.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>

namespace ks::reference {
namespace {

// An op that is not monotonic is applied to every value of intervals up to this long.
constexpr std::uint64_t kMostEnumerated = 16;
// Every combination of the operands' samples, NaN included.
constexpr std::size_t kMostSamples = 512;
// The host's float64 functions are the yardstick, and have an error of their own.
constexpr int kHostUlps = 2;

bool is_short(const Interval& interval) {
  return !interval.has_numbers() ||
         static_cast<std::uint64_t>(interval.high) - interval.low < kMostEnumerated;
}

bool holds_zero(const Interval& interval) {
  return interval.contains(kMinusZero) || interval.contains(kPlusZero);
}

// The rank of a float's absolute value. Its complement is the rank of the negation.
Rank magnitude(Rank rank) { return rank < 0 ? ~rank : rank; }

Interval either_sign(const Interval& interval) {
  const Rank most = std::max(magnitude(interval.low), magnitude(interval.high));
  return {.low = ~most, .high = most};
}

}  // namespace

Image::Image(Op op, DType operand_dtype, DType result_dtype)
    : op_(op), arity_(info(op).arity), in_(operand_dtype), out_(result_dtype) {
  for (const double landmark : {-1.0, -0.0, 0.0, 1.0}) {
    landmarks_.push_back(in_.rank(Scalar::from_real(operand_dtype, landmark).bits()));
  }
  for (std::vector<std::byte>& array : arrays_) array.resize(kMostSamples * sizeof(double));
}

bool Image::keeps_exact() const {
  if (!in_.floating()) return true;
  return info(op_).ulps == 0 && op_ != Op::Minimum && op_ != Op::Maximum && op_ != Op::Copysign &&
         op_ != Op::Bitcast;
}

Interval Image::of(const Operands& operands, std::uint64_t value) {
  const auto used = std::span(operands).first(arity_);
  const bool exact = std::all_of(used.begin(), used.end(), [](auto& x) { return x.is_point(); });
  Interval result = out_.point(value);
  if (!exact) {
    const bool exhaustive = !is_monotonic() && std::all_of(used.begin(), used.end(), is_short);
    result = sample(operands, exhaustive);
    if (!exhaustive) result = with_extremes(operands, result);
  }
  if (!in_.floating()) return result;
  if (info(op_).ulps == 0) return with_free_signs(operands, result);
  return exact && is_prescribed(operands, result) ? result : with_tolerance(result);
}

void Image::choose_samples(const Operands& operands, int k, bool exhaustive) {
  const Interval& interval = operands[k];
  std::vector<std::uint64_t>& samples = samples_[k];
  samples.clear();
  if (interval.nan) samples.push_back(in_.nan_bits());
  if (!interval.has_numbers()) return;
  samples.push_back(in_.bits(interval.low));
  if (interval.low == interval.high) return;
  samples.push_back(in_.bits(interval.high));

  const auto add_if_inside = [&](Rank rank) {
    if (interval.low < rank && rank < interval.high) samples.push_back(in_.bits(rank));
  };
  if (exhaustive) {
    for (Rank rank = interval.low; rank < interval.high; ++rank) add_if_inside(rank);
    return;
  }
  for (const Rank landmark : landmarks_) add_if_inside(landmark);
  // Intervals that overlap hold an end of one another.
  if (op_ == Op::Eq || op_ == Op::Ne) add_if_inside(operands[1 - k].low);
}

Interval Image::sample(const Operands& operands, bool exhaustive) {
  // x * x, x - max(x) and x == max(x) have one unknown, and not two.
  const bool tied = arity_ == 2 && op_ != Op::Pow && operands[0].identity != 0 &&
                    operands[0].identity == operands[1].identity;
  const int unknowns = tied ? 1 : arity_;
  std::int64_t count = 1;
  for (int k = 0; k < unknowns; ++k) {
    choose_samples(operands, k, exhaustive);
    count *= static_cast<std::int64_t>(samples_[k].size());
  }

  Elementwise work{op_, in_.dtype(), out_.dtype(), {}, arrays_[3].data(), count};
  work.operands.fill(arrays_[0].data());
  std::int64_t repeats = 1;
  for (int k = 0; k < unknowns; ++k) {
    work.operands[k] = arrays_[k].data();
    for (std::int64_t i = 0; i < count;) {
      for (const std::uint64_t bits : samples_[k]) {
        for (const std::int64_t end = i + repeats; i < end; ++i) {
          store_bits(arrays_[k].data(), in_.bytes(), i, bits);
        }
      }
    }
    repeats *= static_cast<std::int64_t>(samples_[k].size());
  }
  apply(work);

  Interval hull;
  for (std::int64_t i = 0; i < count; ++i) {
    hull.include(out_.point(load_bits(arrays_[3].data(), out_.bytes(), i)));
  }
  return hull;
}

// Between the landmarks, in each operand.
bool Image::is_monotonic() const {
  if (info(op_).typing == Typing::Compare) return true;
  switch (op_) {
    case Op::Minimum:
    case Op::Maximum:
    case Op::Not:
      return true;
    case Op::Cast:
      return !is_integer(out_.dtype()) || (in_.floating() && out_.bytes() >= 4);
    case Op::Bitcast:
    case Op::Fmod:
    case Op::Sin:
    case Op::Cos:
    case Op::Tan:
      return false;
    default:
      return in_.floating();
  }
}

// Whether the op wraps around equally often at all the corners, and so nowhere between them.
bool Image::stays_on_one_branch(const Operands& operands) const {
  std::optional<double> common;
  for (int corner = 0; corner < 1 << arity_; ++corner) {
    std::array<Scalar, 2> ends;
    std::array<Scalar, 2> reals;
    for (int k = 0; k < arity_; ++k) {
      ends[k] = in_.scalar((corner >> k & 1) != 0 ? operands[k].high : operands[k].low);
      reals[k] = Scalar::from_real(DType::Float64, ends[k].real());
    }
    const double wrapped = evaluate(op_, out_.dtype(), std::span(ends).first(arity_)).real();
    double turns = 0;
    if (op_ == Op::Fmod) {
      turns = std::round((reals[0].real() - wrapped) / reals[1].real());
    } else {
      const Op unbounded = op_ == Op::Cast ? Op::Copy : op_;
      turns =
          std::trunc(evaluate(unbounded, DType::Float64, std::span(reals).first(arity_)).real());
      turns -= wrapped;
    }
    if (!(std::abs(turns) < 0x1p40) || common.value_or(turns) != turns) return false;
    common = turns;
  }
  return true;
}

// Adds what the op may reach between the samples.
Interval Image::with_extremes(const Operands& operands, Interval sampled) const {
  const Interval& a = operands[0];
  const Interval& b = operands[1];
  if (op_ == Op::Pow && in_.floating()) {  // A negative base has powers at integers only.
    return a.low < kPlusZero && b.low < b.high ? out_.everything() : sampled;
  }
  // Its greatest numbers lie just short of an overflow, which gives NaN.
  if (out_.dtype() == DType::Float8E8M0 && sampled.nan) return out_.everything();
  if (is_monotonic() || !a.has_numbers() || (arity_ == 2 && !b.has_numbers())) return sampled;

  const double width = a.low == a.high ? 0 : in_.real(a.high) - in_.real(a.low);
  switch (op_) {
    case Op::Sin:
    case Op::Cos:
      if (sampled.has_numbers()) {
        const double bulge = width * width / 8;  // The second derivative is at most 1.
        sampled.include(out_.point(out_.round(std::max(out_.real(sampled.low) - bulge, -1.0))));
        sampled.include(out_.point(out_.round(std::min(out_.real(sampled.high) + bulge, 1.0))));
      }
      return sampled;
    case Op::Tan:
      if (width < 1 && std::tan(in_.real(a.low)) <= std::tan(in_.real(a.high))) return sampled;
      break;
    case Op::Fmod:
      if (!b.contains(landmarks_[1]) && !b.contains(landmarks_[2]) &&
          stays_on_one_branch(operands)) {
        return sampled;
      }
      if (!in_.floating()) break;
      sampled.include(either_sign(b));
      return sampled;
    case Op::Add:
    case Op::Sub:
    case Op::Mul:
    case Op::Neg:
    case Op::Abs:
    case Op::Cast:
      if (stays_on_one_branch(operands)) return sampled;
      break;
    case Op::Div:  // Only the lowest signed number, over -1, wraps.
      if (a.low > in_.lowest() || !is_a(in_.dtype(), kSigned)) return sampled;
      break;
    case Op::ShiftRight:
      if (b.is_point()) return sampled;
      break;
    default:
      break;
  }
  return out_.everything();
}

// Nothing fixes the bits of a NaN, or which of two zeros is the lesser.
Interval Image::with_free_signs(const Operands& operands, Interval result) const {
  const Interval& a = operands[0];
  const Interval& b = operands[1];
  if (op_ == Op::Bitcast && a.nan) return out_.everything();
  if (op_ == Op::Copysign && b.nan && a.has_numbers()) result.include(either_sign(a));
  if ((op_ == Op::Minimum || op_ == Op::Maximum) && holds_zero(result) &&
      ((a.contains(kMinusZero) && b.contains(kPlusZero)) ||
       (a.contains(kPlusZero) && b.contains(kMinusZero)))) {
    result.include(kEitherZero);
  }
  return result;
}

// The results that must be exact: C's special cases, such as exp(0), and powers of two.
bool Image::is_prescribed(const Operands& operands, const Interval& result) const {
  if (!result.has_numbers()) return true;
  const auto is_special = [&](const Interval& x) {
    if (x.nan) return false;
    const Rank size = magnitude(x.low);
    return size == kPlusZero || size == in_.highest() ||
           (size == landmarks_[3] && op_ != Op::Atan2);
  };
  if (is_special(result) && std::any_of(operands.begin(), operands.begin() + arity_, is_special)) {
    return true;
  }
  if (op_ != Op::Exp2 && (op_ != Op::Pow || in_.real(operands[0].low) != 2)) return false;
  const double exponent = in_.real(operands[arity_ - 1].low);
  return exponent == std::trunc(exponent);
}

// An error of a few steps never changes the sign.
Interval Image::with_tolerance(Interval result) const {
  if (!result.has_numbers()) return result;
  const int steps = info(op_).ulps + (out_.dtype() == DType::Float64 ? kHostUlps : 0);
  result.low = std::max(result.low - steps, result.low >= kPlusZero ? kPlusZero : out_.lowest());
  result.high =
      std::min(result.high + steps, result.high <= kMinusZero ? kMinusZero : out_.highest());
  return result;
}

}  // namespace ks::reference
