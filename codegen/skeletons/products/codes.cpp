#include "codegen/skeletons/products/codes.h"

#include <algorithm>

#include "codegen/ir/cone.h"
#include "codegen/ir/value_range.h"

namespace ks {
namespace {

constexpr std::int64_t kLongestGroup = 1024;

// The longest aligned runs of depth, up to kLongestGroup, over which an index is constant.
std::int64_t group_of(const ProductShape& shape, const Expr& index) {
  std::int64_t group = kLongestGroup;
  for (; group > 1; group /= 2) {
    Index axes = axes_of(shape.kernel->shape);
    axes.back() = Expr::variable(AtomKind::Loop, 0, ceil_div(shape.depth, group)) * group +
                  Expr::variable(AtomKind::Lane, 0, group);
    if (!at_index(index, axes).uses(AtomKind::Lane)) break;
  }
  return group;
}

std::vector<std::int64_t> groups_of(const ProductShape& shape, ValueId root) {
  const ValueDag& values = shape.kernel->values;
  const std::vector<bool> needed = cone_of(values, {root});
  std::vector<std::int64_t> groups(values.size());
  for (ValueId id = 0; id <= root; ++id) {
    if (!needed[id]) continue;
    groups[id] = group_of(shape, values[id].index);
    for (const ValueId operand : values[id].operands)
      groups[id] = std::min(groups[id], groups[operand]);
  }
  return groups;
}

bool is_exact_cast(const ValueDag& values, const Value& value) {
  if (value.kind != ValueKind::Map || value.op != Op::Cast) return false;
  const Value& source = values[value.operands[0]];
  return is_floating(source.dtype) ? is_storage(source.dtype) : holds(value.dtype, source.integers);
}

// Whether it is a sum, a difference or a product, as of real numbers.
bool is_arithmetic(const ValueDag& values, const Value& value) {
  if (value.kind != ValueKind::Map) return false;
  const bool adds = value.op == Op::Add || value.op == Op::Sub;
  if (is_floating(value.dtype)) return adds || value.op == Op::Mul || value.op == Op::Div;
  if (!adds) return false;
  const std::optional<Range> a = values[value.operands[0]].integers;
  const std::optional<Range> b = values[value.operands[1]].integers;
  if (!holds(DType::Int16, a) || !holds(DType::Int16, b) || !a || !b) return false;
  return holds(value.dtype, value.op == Op::Add ? Range{a->min + b->min, a->max + b->max}
                                                : Range{a->min - b->max, a->max - b->min});
}

std::optional<DType> byte_type(const Value& value) {
  if (holds(DType::UInt8, value.integers)) return DType::UInt8;
  return holds(DType::Int8, value.integers) ? std::optional(DType::Int8) : std::nullopt;
}

}  // namespace

ScaledCodes::ScaledCodes(const ProductShape& shape, const FactorLines& lines,
                         std::int64_t least_group)
    : values(shape.kernel->values), codes(lines.factor.value), group(kLongestGroup) {
  const ValueDag& given = shape.kernel->values;
  const std::vector<std::int64_t> groups = groups_of(shape, codes);
  const DType real = shape.accumulator;
  struct {
    ValueId codes, scale, offset;
    std::int64_t group;
  } next{codes, values.integer(real, 1), kNoValue, group};

  while (true) {
    const Value& value = given[next.codes];
    // An offset cancels against the codes' sum, which is safe only while they are small.
    if (next.offset == kNoValue || byte_type(value)) {
      codes = next.codes;
      offset = next.offset;
      group = next.group;
      scale = offset == kNoValue && values.is_constant(next.scale, 1) ? kNoValue : next.scale;
    }
    if (is_exact_cast(given, value)) {
      next.codes = value.operands[0];
      continue;
    }
    if (!lines.factor.decoded || !is_arithmetic(given, value)) break;
    const bool first_varies = groups[value.operands[0]] <= groups[value.operands[1]];
    const ValueId shared = value.operands[first_varies ? 1 : 0];
    next.codes = value.operands[first_varies ? 0 : 1];
    if (groups[shared] < least_group || groups[next.codes] >= groups[shared] ||
        (value.op == Op::Div && !first_varies))
      break;

    next.group = std::min(next.group, groups[shared]);
    const ValueId operand = values.convert(Op::Cast, shared, real);
    if (value.op == Op::Mul || value.op == Op::Div) {
      next.scale = values.map(value.op, {next.scale, operand});
      continue;
    }
    const bool subtracts = value.op == Op::Sub;
    const ValueId term = values.map(
        Op::Mul,
        {next.scale, subtracts && first_varies ? values.map(Op::Neg, {operand}) : operand});
    next.offset = next.offset == kNoValue ? term : values.map(Op::Add, {next.offset, term});
    if (subtracts && !first_varies) next.scale = values.map(Op::Neg, {next.scale});
  }
  if (const auto narrow = byte_type(given[codes]); narrow && !is_storage(given[codes].dtype)) {
    codes = values.convert(Op::Cast, codes, *narrow);
  }
}

}  // namespace ks
