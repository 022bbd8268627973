#include "codegen/ir/value_range.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace ks {
namespace {

using Bounds = std::optional<Range>;

constexpr std::int64_t all_ones(int bits) {
  return bits >= 63 ? std::numeric_limits<std::int64_t>::max() : (std::int64_t{1} << bits) - 1;
}

Range exact_integers(DType dtype) {
  if (dtype == DType::Float8E8M0) return {1, 2};
  const std::int64_t most = all_ones(info(dtype).precision);
  if (is_floating(dtype)) return {-most - 1, most + 1};
  return {is_a(dtype, kSigned) ? -most - 1 : 0, most};
}

Bounds hull(std::initializer_list<__int128_t> values) {
  const auto [low, high] = std::minmax(values);
  using Limits = std::numeric_limits<std::int64_t>;
  if (low < Limits::min() || high > Limits::max()) return std::nullopt;
  return Range{static_cast<std::int64_t>(low), static_cast<std::int64_t>(high)};
}

Bounds of_constant(Scalar value) {
  if (!is_floating(value.dtype())) return Range{value.integer(), value.integer()};
  const double real = value.real();
  if (!(std::abs(real) < 0x1p53) || real != std::trunc(real)) return std::nullopt;
  return Range{static_cast<std::int64_t>(real), static_cast<std::int64_t>(real)};
}

Bounds truth(bool always, bool never) { return Range{always ? 1 : 0, never ? 0 : 1}; }

Bounds of_bit_op(Op op, DType dtype, Range a, Range b) {
  if (op == Op::And && (a.min >= 0 || b.min >= 0)) {
    return Range{0, a.min < 0 ? b.max : b.min < 0 ? a.max : std::min(a.max, b.max)};
  }
  // An arithmetic shift, as it extends the sign of a field.
  if (op == Op::ShiftRight && a.min < 0 && b.min >= 0 && b.min < 8 * std::int64_t{size_of(dtype)})
    return Range{a.min >> b.min, std::max<std::int64_t>(a.max >> b.min, 0)};
  if (a.min < 0 || b.min < 0) return std::nullopt;
  if (op == Op::Or || op == Op::Xor) {
    const auto most = static_cast<std::uint64_t>(std::max(a.max, b.max));
    return Range{0, all_ones(static_cast<int>(std::bit_width(most)))};
  }
  if (b.max >= 8 * std::int64_t{size_of(dtype)}) return std::nullopt;
  if (op == Op::ShiftRight) return Range{a.min >> b.max, a.max >> b.min};
  return hull({__int128_t{a.min} << b.min, __int128_t{a.max} << b.max});
}

Bounds of_binary(Op op, DType dtype, Range a, Range b) {
  const __int128_t low = a.min;
  const __int128_t high = a.max;
  const bool natural_division = is_integer(dtype) && a.min >= 0 && b.min > 0;
  switch (op) {
    case Op::Add:
      return hull({low + b.min, high + b.max});
    case Op::Sub:
      return hull({low - b.max, high - b.min});
    case Op::Mul:
      return hull({low * b.min, low * b.max, high * b.min, high * b.max});
    case Op::Div:
      return natural_division ? Bounds(Range{a.min / b.max, a.max / b.min}) : std::nullopt;
    case Op::Fmod:
      return natural_division ? Bounds(Range{0, std::min(a.max, b.max - 1)}) : std::nullopt;
    case Op::Minimum:
      return Range{std::min(a.min, b.min), std::min(a.max, b.max)};
    case Op::Maximum:
      return Range{std::max(a.min, b.min), std::max(a.max, b.max)};
    case Op::Lt:
      return truth(a.max < b.min, a.min >= b.max);
    case Op::Le:
      return truth(a.max <= b.min, a.min > b.max);
    case Op::Eq:
      return truth(false, a.max < b.min || b.max < a.min);
    case Op::Ne:
      return truth(a.max < b.min || b.max < a.min, false);
    case Op::And:
    case Op::Or:
    case Op::Xor:
    case Op::ShiftLeft:
    case Op::ShiftRight:
      return of_bit_op(op, dtype, a, b);
    default:
      return std::nullopt;
  }
}

// The bounds of the mathematical result, which the dtype may be too small for.
Bounds unwrapped(const ValueDag& dag, const Value& value) {
  if (value.kind == ValueKind::Constant) return of_constant(value.constant);
  if (value.kind == ValueKind::Position) return value.index.range();
  if (value.kind == ValueKind::Argument) return value.integers;
  if (value.kind != ValueKind::Map) return std::nullopt;

  const Bounds& last = dag[value.operands.back()].integers;
  if (value.op == Op::Cast) return last;
  if (!last || value.operands.size() < 2) return std::nullopt;
  const Bounds& before = dag[value.operands[value.operands.size() - 2]].integers;
  if (!before) return std::nullopt;
  if (value.op == Op::Where) return hull({before->min, before->max, last->min, last->max});
  return of_binary(value.op, value.dtype, *before, *last);
}

}  // namespace

bool holds(DType dtype, const std::optional<Range>& range) {
  const Range limits = exact_integers(dtype);
  return range && range->min >= limits.min && range->max <= limits.max;
}

std::optional<Range> integer_range(const ValueDag& dag, const Value& value) {
  if (const Bounds bounds = unwrapped(dag, value); holds(value.dtype, bounds)) return bounds;
  if (is_floating(value.dtype) || value.dtype == DType::UInt64) return std::nullopt;
  return exact_integers(value.dtype);
}

}  // namespace ks
