#include "codegen/ir/value_dag.h"

#include <algorithm>

#include "codegen/ir/hash.h"
#include "codegen/ir/value_range.h"

namespace ks {
namespace {

std::uint64_t hash_of(const Value& value) {
  std::uint64_t hash = mix(static_cast<int>(value.kind), static_cast<int>(value.op));
  hash = mix(mix(hash, static_cast<int>(value.dtype)), value.constant.bits());
  for (const ValueId operand : value.operands) hash = mix(hash, operand);
  return mix(mix(hash, value.buffer), value.index.hash());
}

bool same_value(const Value& a, const Value& b) {
  return a.kind == b.kind && a.dtype == b.dtype && a.op == b.op && a.operands == b.operands &&
         a.constant == b.constant && a.buffer == b.buffer && a.mask == b.mask && a.index == b.index;
}

}  // namespace

std::vector<ValueId> indirect_values(const Expr& index) {
  std::vector<ValueId> ids;
  if (!index.uses(AtomKind::Indirect)) return ids;
  index.for_each_variable([&](const Atom& variable) {
    if (variable.kind == AtomKind::Indirect &&
        std::count(ids.begin(), ids.end(), variable.id) == 0) {
      ids.push_back(variable.id);
    }
  });
  return ids;
}

std::optional<Expr> as_index(const ValueDag& values, ValueId id) {
  const Value& value = values[id];
  if (!is_integer(value.dtype) || !value.integers) return std::nullopt;
  if (value.kind == ValueKind::Constant) return value.constant.integer();
  if (value.kind == ValueKind::Position) return value.index;
  const bool keeps_value = value.kind == ValueKind::Map && value.op == Op::Cast &&
                           holds(value.dtype, values[value.operands[0]].integers);
  return keeps_value ? as_index(values, value.operands[0]) : std::nullopt;
}

bool ValueDag::is_constant(ValueId id, std::int64_t value) const {
  return id != kNoValue && values_[id].kind == ValueKind::Constant &&
         values_[id].constant == Scalar::from_integer(values_[id].dtype, value);
}

ValueId ValueDag::constant(Scalar value) {
  return add({.dtype = value.dtype(), .constant = value});
}

ValueId ValueDag::integer(DType dtype, std::int64_t value) {
  return constant(Scalar::from_integer(dtype, value));
}

ValueId ValueDag::index(const Expr& value) {
  if (value.is_constant()) return integer(DType::Int64, value.constant());
  const ValueId narrowest =
      add({.kind = ValueKind::Position,
           .dtype = holds(DType::Int32, value.range()) ? DType::Int32 : DType::Int64,
           .operands = indirect_values(value),
           .index = value});
  return convert(Op::Cast, narrowest, DType::Int64);
}

ValueId ValueDag::test(const Expr& nonnegative) {
  if (provably_at_most(0, nonnegative)) return integer(DType::Bool, 1);
  if (provably_at_most(nonnegative, -1)) return integer(DType::Bool, 0);
  return add(
      {.kind = ValueKind::Test, .operands = indirect_values(nonnegative), .index = nonnegative});
}

ValueId ValueDag::load(int buffer, DType dtype, const Expr& offset, ValueId mask) {
  if (is_constant(mask, 0)) return integer(dtype, 0);
  std::vector<ValueId> operands = indirect_values(offset);
  if (mask != kNoValue) operands.push_back(mask);
  return add({.kind = ValueKind::Load,
              .dtype = dtype,
              .operands = std::move(operands),
              .index = offset,
              .buffer = buffer,
              .mask = mask});
}

ValueId ValueDag::map(Op op, std::vector<ValueId> operands) {
  // With the constant second, passing NaN on costs the CPU nothing.
  if ((op == Op::Minimum || op == Op::Maximum) &&
      values_[operands[0]].kind == ValueKind::Constant) {
    std::swap(operands[0], operands[1]);
  }
  const DType dtype =
      info(op).typing == Typing::Compare ? DType::Bool : values_[operands.back()].dtype;
  return add({.kind = ValueKind::Map, .dtype = dtype, .op = op, .operands = std::move(operands)});
}

ValueId ValueDag::convert(Op cast_or_bitcast, ValueId source, DType dtype) {
  if (values_[source].dtype == dtype) return source;
  if (values_[source].dtype == DType::Float64 && is_storage(dtype)) source = round_to_odd(source);
  return add({.kind = ValueKind::Map, .dtype = dtype, .op = cast_or_bitcast, .operands = {source}});
}

// The templates narrow only float32. One that is odd wherever it is inexact rounds as the float64
// would.
ValueId ValueDag::round_to_odd(ValueId float64) {
  const ValueId nearest = convert(Op::Cast, float64, DType::Float32);
  const ValueId have = map(Op::Abs, {convert(Op::Cast, nearest, DType::Float64)});
  const ValueId want = map(Op::Abs, {float64});
  const ValueId overshot = convert(Op::Cast, map(Op::Lt, {want, have}), DType::Int32);
  const ValueId inexact = convert(Op::Cast, map(Op::Ne, {want, have}), DType::Int32);
  const ValueId truncated = map(Op::Sub, {convert(Op::Bitcast, nearest, DType::Int32), overshot});
  return convert(Op::Bitcast, map(Op::Or, {truncated, inexact}), DType::Float32);
}

ValueId ValueDag::combine(ValueKind reduce_or_scan, Op op, ValueId source) {
  return add(
      {.kind = reduce_or_scan, .dtype = values_[source].dtype, .op = op, .operands = {source}});
}

ValueId ValueDag::argument(DType dtype, std::optional<Range> integers) {
  return add({.kind = ValueKind::Argument, .dtype = dtype, .buffer = size(), .integers = integers});
}

Expr ValueDag::remake(const Expr& index, const std::function<ValueId(ValueId)>& replacement,
                      std::span<const Expr> axes) const {
  return index.substitute([&](const Atom& variable) -> std::optional<Expr> {
    if (variable.kind == AtomKind::Axis && !axes.empty()) return axes[variable.id];
    if (variable.kind != AtomKind::Indirect) return std::nullopt;
    const ValueId read = replacement(variable.id);
    return as_index(*this, read).value_or(Expr::indirect(read, variable.left));
  });
}

ValueId ValueDag::remake(ValueId id, const std::function<ValueId(ValueId)>& replacement,
                         std::span<const Expr> axes) {
  Value value = values_[id];
  if (value.operands.empty() && (axes.empty() || !value.index.uses(AtomKind::Axis))) return id;
  const Expr position = remake(value.index, replacement, axes);
  if (value.kind == ValueKind::Position) return convert(Op::Cast, index(position), value.dtype);
  if (value.kind == ValueKind::Test) return test(position);
  if (value.kind == ValueKind::Load) {
    const ValueId mask =
        value.mask == kNoValue ? kNoValue : both(replacement(value.mask), kNoValue);
    return load(value.buffer, value.dtype, position, mask);
  }
  for (ValueId& operand : value.operands) operand = replacement(operand);
  return add(std::move(value));
}

ValueId ValueDag::both(ValueId a, ValueId b) {
  const ValueId result = a == kNoValue ? b : b == kNoValue ? a : map(Op::And, {a, b});
  return is_constant(result, 1) ? kNoValue : result;
}

void ValueDag::replace_with_load(ValueId id, int buffer, const Expr& offset) {
  Value& value = values_[id];
  value = {.kind = ValueKind::Load,
           .dtype = value.dtype,
           .index = offset,
           .buffer = buffer,
           .integers = value.integers};
}

void ValueDag::renumber_buffers(const std::vector<int>& new_ids) {
  for (Value& value : values_) {
    if (value.kind == ValueKind::Load && value.buffer >= 0) value.buffer = new_ids[value.buffer];
  }
  by_hash_.clear();
}

ValueId ValueDag::add(Value value) {
  const std::uint64_t hash = hash_of(value);
  for (auto [entry, end] = by_hash_.equal_range(hash); entry != end; ++entry) {
    if (same_value(values_[entry->second], value)) return entry->second;
  }
  value.integers = integer_range(*this, value);
  if (value.kind == ValueKind::Map) {
    if (const auto simpler = simplify(value)) return *simpler;
  }
  values_.push_back(std::move(value));
  return by_hash_.emplace(hash, size() - 1)->second;
}

}  // namespace ks
