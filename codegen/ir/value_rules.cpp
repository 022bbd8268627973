// ValueDag's rewrites. Adding a value may move the others, so these hold none across an addition.

#include <algorithm>
#include <bit>
#include <cmath>

#include "codegen/ir/value_dag.h"
#include "codegen/ir/value_range.h"

namespace ks {
namespace {

constexpr int kExactnessDepth = 4;

bool has_exact_reciprocal(double divisor) {
  int exponent = 0;
  return std::abs(std::frexp(divisor, &exponent)) == 0.5 && std::abs(exponent) < 100;
}

}  // namespace

std::optional<ValueId> ValueDag::simplify(const Value& value) {
  std::vector<Scalar> constants;
  for (const ValueId operand : value.operands) {
    if (values_[operand].kind == ValueKind::Constant)
      constants.push_back(values_[operand].constant);
  }
  if (constants.size() == value.operands.size() && folds_exactly(value.op, constants)) {
    return constant(evaluate(value.op, value.dtype, constants));
  }
  // A float that can only be zero still has a sign.
  if (!is_floating(value.dtype) && value.integers && value.integers->min == value.integers->max) {
    return integer(value.dtype, value.integers->min);
  }
  if (value.op == Op::Cast) return simplify_cast(value);
  if (const auto same = apply_identity(value)) return same;
  if (const auto cheaper = reduce_strength(value)) return cheaper;
  return narrow_to_int32(value);
}

std::optional<ValueId> ValueDag::simplify_cast(const Value& cast) {
  const ValueId source = cast.operands[0];
  const DType to = cast.dtype;
  const DType from = values_[source].dtype;

  if (values_[source].kind == ValueKind::Map && values_[source].op == Op::Cast) {
    const ValueId original = values_[source].operands[0];
    const DType first = values_[original].dtype;
    const std::optional<Range> range = values_[original].integers;
    if (is_storage(to)) return first == to ? std::optional(original) : std::nullopt;
    if (is_storage(from)) {
      return is_exact_in(original, from, kExactnessDepth) ? std::optional(original) : std::nullopt;
    }
    if (is_floating(first)) return std::nullopt;
    const bool keeps_value = holds(from, range) && (!is_floating(from) || holds(to, range));
    const bool keeps_low_bits = is_integer(from) && is_integer(to) && size_of(to) <= size_of(from);
    if (keeps_value || keeps_low_bits) return convert(Op::Cast, original, to);
  }
  return std::nullopt;
}

// Whether the float32 value `id` survives rounding to `storage`.
bool ValueDag::is_exact_in(ValueId id, DType storage, int depth) const {
  const Value& value = values_[id];
  if (holds(storage, value.integers)) return true;
  if (value.kind == ValueKind::Constant) {
    return value.constant.to(storage).to(value.dtype) == value.constant;
  }
  if (value.kind == ValueKind::Map && value.op == Op::Cast) {
    return values_[value.operands[0]].dtype == storage;
  }
  const bool has_sign = storage != DType::Float8E8M0;
  const bool picks_an_operand = (value.op == Op::Neg && has_sign) || value.op == Op::Abs ||
                                value.op == Op::Minimum || value.op == Op::Maximum ||
                                value.op == Op::Where;
  if (value.kind != ValueKind::Map || !picks_an_operand || depth == 0) return false;
  return std::all_of(value.operands.begin() + (value.op == Op::Where ? 1 : 0), value.operands.end(),
                     [&](ValueId operand) { return is_exact_in(operand, storage, depth - 1); });
}

std::optional<ValueId> ValueDag::apply_identity(const Value& value) {
  if (value.operands.size() < 2) return std::nullopt;
  const ValueId a = value.operands[0];
  const ValueId b = value.operands[1];
  const auto other_than = [&](std::int64_t neutral) -> std::optional<ValueId> {
    if (is_constant(b, neutral)) return a;
    if (is_constant(a, neutral)) return b;
    return std::nullopt;
  };
  switch (value.op) {
    case Op::Where:
      if (is_constant(a, 1) || b == value.operands[2]) return b;
      return is_constant(a, 0) ? std::optional(value.operands[2]) : std::nullopt;
    case Op::Add:  // -0.0 + 0.0 is 0.0.
      return is_floating(value.dtype) ? std::nullopt : other_than(0);
    case Op::Mul:
      return other_than(1);
    case Op::And:
      return a == b ? a : other_than(-1);
    case Op::Or:
      return a == b ? a : other_than(0);
    case Op::Xor:
      return other_than(0);
    case Op::Sub:
    case Op::ShiftLeft:
    case Op::ShiftRight:
      return is_constant(b, 0) ? std::optional(a) : std::nullopt;
    default:
      return std::nullopt;
  }
}

std::optional<ValueId> ValueDag::reduce_strength(const Value& value) {
  if (value.op != Op::Div && value.op != Op::Fmod) return std::nullopt;
  const ValueId dividend = value.operands[0];
  if (values_[value.operands[1]].kind != ValueKind::Constant) return std::nullopt;
  const Scalar divisor = values_[value.operands[1]].constant;

  if (is_floating(value.dtype)) {
    if (value.op != Op::Div || !has_exact_reciprocal(divisor.real())) return std::nullopt;
    return map(Op::Mul, {dividend, constant(Scalar::from_real(value.dtype, 1 / divisor.real()))});
  }
  const std::optional<Range> range = values_[dividend].integers;
  if (!range || range->min < 0 || divisor.integer() <= 0 || !std::has_single_bit(divisor.bits())) {
    return std::nullopt;
  }
  if (value.op == Op::Fmod)
    return map(Op::And, {dividend, integer(value.dtype, divisor.integer() - 1)});
  return map(Op::ShiftRight, {dividend, integer(value.dtype, std::countr_zero(divisor.bits()))});
}

// PyTorch counts and indexes in int64, which halves a register's lanes and which GPUs emulate.
std::optional<ValueId> ValueDag::narrow_to_int32(const Value& value) {
  const bool shifts = value.op == Op::ShiftLeft || value.op == Op::ShiftRight;
  const Value& last = values_[value.operands.back()];
  if (last.dtype != DType::Int64 || value.op == Op::Bitcast ||
      !holds(DType::Int32, value.integers) ||
      (shifts && last.integers.value_or(Range{0, 64}).max >= 32)) {
    return std::nullopt;
  }
  std::vector<ValueId> operands = value.operands;
  const auto fits = [&](ValueId id) { return holds(DType::Int32, values_[id].integers); };
  if (!std::all_of(operands.begin(), operands.end(), fits)) return std::nullopt;
  for (ValueId& operand : operands) {
    if (values_[operand].dtype == DType::Int64) operand = convert(Op::Cast, operand, DType::Int32);
  }
  return convert(Op::Cast, map(value.op, std::move(operands)), value.dtype);
}

}  // namespace ks
