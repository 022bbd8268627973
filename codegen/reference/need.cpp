#include "codegen/reference/need.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace ks::reference {
namespace {

constexpr double kEndless = std::numeric_limits<double>::infinity();

std::uint64_t top_bit(DType dtype) { return std::uint64_t{1} << (8 * size_of(dtype) - 1); }

Need fixed(std::uint64_t mask, std::uint64_t bits) { return {.mask = mask, .bits = bits & mask}; }

// Arithmetic understands only bounds. The free bits above the lowest fixed one become zeros.
Need as_bounds(const Need& need, DType dtype) {
  const Need bounds{need.nonzero ? std::max(need.low, 1.0) : need.low, need.high};
  if (need.mask == 0) return bounds;
  const std::uint64_t free_bits = (need.mask & -need.mask) - 1;
  const double first = Scalar::from_bits(dtype, need.bits).real();
  const double last = Scalar::from_bits(dtype, need.bits | free_bits).real();
  return bounds.with({std::min(first, last), std::max(first, last)});
}

// Shifts and masks understand only bits.
Need as_bits(const Need& need, DType dtype) {
  const Need bits = fixed(need.mask, need.bits);
  const double low = std::max(std::ceil(need.low), need.nonzero ? 1.0 : 0.0);
  const double high = std::min(std::floor(need.high), 0x1p62);
  if (!is_integer(dtype) || !(need.has_bounds() || need.nonzero) || low > high) return bits;
  const Need block =
      block_within(static_cast<std::uint64_t>(low), static_cast<std::uint64_t>(high));
  return bits.with(fixed(block.mask & Possible::anything(dtype).ones, block.bits));
}

Need through_cast(const Operand& operand, const Need& need) {
  const DType from = operand.own.dtype;
  if (is_floating(from) || is_floating(operand.result)) {
    return is_floating(operand.result) && need.mask != 0 ? Need() : as_bounds(need, operand.result);
  }
  // A cast to a byte or two picks a field, and says nothing of the word's other bits.
  const bool picks_a_field = size_of(operand.result) < std::min(size_of(from), 4);
  return picks_a_field ? as_bits(need, operand.result) : need;
}

Need through_shift(Op op, DType dtype, std::uint64_t amount, const Need& need) {
  if (amount >= 8U * size_of(dtype)) return {};
  const Need wanted = as_bits(need, dtype);
  if (op == Op::ShiftLeft) return fixed(wanted.mask >> amount, wanted.bits >> amount);
  const Need moved = fixed(wanted.mask << amount, wanted.bits << amount);
  const std::uint64_t sign = is_a(dtype, kSigned) ? wanted.mask & top_bit(dtype) : 0;
  return moved.with(fixed(sign, wanted.bits));
}

Need through_bits(Op op, const Operand& operand, const Need& need) {
  const Need wanted = as_bits(need, operand.result);
  const std::uint64_t constant = operand.constant ? operand.constant->bits() : 0;
  const std::uint64_t own = wanted.mask & operand.own.ones;
  switch (op) {
    case Op::And:
      return fixed(own & (operand.constant ? constant : operand.other.ones), wanted.bits);
    case Op::Or:
      return fixed(own & ~constant, wanted.bits);
    case Op::Xor:
      if (operand.constant) return fixed(own, wanted.bits ^ constant);
      return fixed(own, operand.position == 0 ? wanted.bits : wanted.bits & ~operand.other.ones);
    default:
      return fixed(wanted.mask, ~wanted.bits);
  }
}

// Fields are also cut out and joined by arithmetic.
std::optional<Need> through_arithmetic_on_fields(const Operand& operand, const Need& need) {
  const DType dtype = operand.result;
  if (!is_integer(dtype)) return std::nullopt;
  if (operand.op == Op::Add && !operand.constant && (operand.own.ones & operand.other.ones) == 0) {
    return through_bits(Op::Or, operand, need);
  }
  const std::uint64_t constant = operand.constant ? operand.constant->bits() : 0;
  if (!std::has_single_bit(constant)) return std::nullopt;
  const int amount = std::countr_zero(constant);
  if (operand.op == Op::Mul && need.mask != 0) {
    return through_shift(Op::ShiftLeft, dtype, amount, need);
  }
  if (operand.position != 0) return std::nullopt;
  const Need positive = fixed(is_a(dtype, kSigned) ? top_bit(dtype) : 0, 0);
  if (operand.op == Op::Div && need.mask != 0) {
    return positive.with(through_shift(Op::ShiftRight, dtype, amount, need));
  }
  if (operand.op != Op::Fmod) return std::nullopt;
  const Need wanted = as_bits(need, dtype);
  return positive.with(fixed(wanted.mask & (constant - 1), wanted.bits));
}

Need beside_constant(const Operand& operand, double low, double high) {
  const double c = operand.constant->real();
  const auto between = [](double a, double b) { return Need{std::min(a, b), std::max(a, b)}; };
  if (!std::isfinite(c)) return {};
  if (operand.op == Op::Add) return {low - c, high - c};
  if (operand.op == Op::Sub) {
    return operand.position == 0 ? Need{low + c, high + c} : Need{c - high, c - low};
  }
  if (c == 0) return {};
  if (operand.op == Op::Mul) {
    const bool must_not_vanish = is_integer(operand.result) && low > 0;
    return between(low / c, (must_not_vanish ? std::max(high, std::abs(c)) : high) / c);
  }
  if (operand.position != 0) return {};
  if (operand.op == Op::Fmod) return {low, std::abs(c) - 1 <= high ? kEndless : high};
  const double dropped = is_integer(operand.result) && c > 0 ? c - 1 : 0;
  return between(low * c, high * c + dropped);
}

// The two operands share the room, and one that is small anyway leaves the rest to the other.
Need beside_data(const Operand& operand, double low, double high) {
  const double half = std::floor((high - low) / 2);
  const double other = operand.other.most();
  if (operand.op == Op::Fmod) return {std::max(low, 0.0), kEndless};
  if (!std::isfinite(half)) return {low, high};
  switch (operand.op) {
    case Op::Add:
      if (other <= half && other <= operand.own.most()) return {low, high - other};
      return operand.own.most() <= half ? Need() : Need{low / 2, high / 2};
    case Op::Sub:
      return operand.position == 0 ? Need{low + std::min(other, half), high} : Need{0, half};
    case Op::Mul: {
      const double root = std::sqrt(std::max(high, 0.0));
      return {std::clamp(low, 0.0, 1.0), other < root ? high / std::max(other, 1.0) : root};
    }
    default:
      return operand.position == 0 ? Need{std::max(low, 0.0), high} : Need{1, kEndless};
  }
}

}  // namespace

Need Need::with(const Need& other) const {
  Need both = *this;
  if (std::max(low, other.low) <= std::min(high, other.high)) {
    both.low = std::max(low, other.low);
    both.high = std::min(high, other.high);
  }
  both.bits |= other.bits & ~mask;
  both.mask |= other.mask;
  both.nonzero = nonzero || other.nonzero;
  return both;
}

Possible Possible::anything(DType dtype) {
  return {dtype, dtype == DType::Bool ? 1 : 2 * top_bit(dtype) - 1};
}

double Possible::most() const {
  const bool may_be_negative = is_a(dtype, kSigned) && (ones & top_bit(dtype)) != 0;
  return is_floating(dtype) || may_be_negative ? kEndless : static_cast<double>(ones);
}

Need Possible::unmet(Need need) const {
  const std::uint64_t width = anything(dtype).ones;
  if ((need.bits & width & ~ones) != 0) return {};
  need.mask &= ones;
  need.bits &= ones;
  if (!std::isfinite(most())) return need;
  if (need.high < 0 || need.low > most()) return {};
  need.high = std::min(need.high, most());
  if (need.low > 0 || need.high < most() || need.nonzero) return need;
  return {.mask = need.mask, .bits = need.bits};
}

Need block_within(std::uint64_t low, std::uint64_t high) {
  for (std::uint64_t size = std::bit_floor(high - low + 1);; size /= 2) {
    const std::uint64_t first = (low + size - 1) & -size;
    if (first + size - 1 <= high) return fixed(-size, first);
  }
}

Need passed_back(const Operand& operand, const Need& need) {
  const Op op = operand.op;
  const Need bounds = as_bounds(need, operand.result);
  switch (op) {
    case Op::Where:
      return operand.position == 0 ? Need() : need;
    case Op::Minimum:
    case Op::Maximum:
    case Op::Abs:
      return need;
    case Op::Floor:
    case Op::Ceil:
    case Op::Trunc:
    case Op::Round:
      return {std::ceil(bounds.low), std::floor(bounds.high)};
    case Op::Neg:
      return {-bounds.high, -bounds.low};
    case Op::Cast:
      return through_cast(operand, need);
    case Op::Bitcast:
      return as_bits(need, operand.result);
    case Op::And:
    case Op::Or:
    case Op::Xor:
    case Op::Not:
      return through_bits(op, operand, need);
    case Op::ShiftLeft:
    case Op::ShiftRight:
      if (operand.position != 0) return {};
      if (!operand.constant) return op == Op::ShiftRight && need.mask == 0 ? need : Need();
      return through_shift(op, operand.result, operand.constant->bits(), need);
    case Op::Add:
    case Op::Sub:
    case Op::Mul:
    case Op::Div:
    case Op::Fmod:
      if (const auto fields = through_arithmetic_on_fields(operand, need)) return *fields;
      if (operand.constant) return beside_constant(operand, bounds.low, bounds.high);
      return is_floating(operand.result) ? Need() : beside_data(operand, bounds.low, bounds.high);
    default:
      return {};
  }
}

Need need_of_terms(const Need& need, DType dtype, std::int64_t terms, bool running) {
  const Need bounds = as_bounds(need, dtype);
  const auto count = static_cast<double>(std::max<std::int64_t>(terms, 1));
  const double low = running && bounds.low > 0 ? bounds.low : bounds.low / count;
  return {low, std::max(low, bounds.high / count)};
}

}  // namespace ks::reference
