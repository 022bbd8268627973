#include "codegen/schedules/products/pair_format.h"

#include <algorithm>
#include <bit>

#include "codegen/schedules/products/normal_form.h"
#include "codegen/schedules/products/packer.h"
#include "codegen/schedules/products/quantized.h"

namespace ks {
namespace {

constexpr int kMostBitsOfATable = 4;

// The matrix as scale * (slope * level + offset).
struct Affine {
  Packing terms;
  ValueId codes;
  std::int64_t group;
};

std::optional<Affine> affine_form(ValueDag& values, const ProductShape& shape) {
  if (const std::optional<Packing>& packing = shape.columns.factor.packing)
    return Affine{*packing, packed_codes(values, shape, *packing), packing->group};
  const std::optional<QuantizedFactor> factor = analyse_factor(values, shape, shape.columns);
  std::optional<Packing> terms = factor ? affine_terms(values, *factor) : std::nullopt;
  if (!terms) return std::nullopt;
  return Affine{*terms, narrowed(values, factor->codes), factor->group};
}

// The value in the half type, if that loses nothing.
std::optional<ValueId> exactly(ValueDag& values, ValueId id, DType half) {
  if (id == kNoValue) return id;
  const ValueId narrow = values.convert(Op::Cast, id, half);
  if (values.convert(Op::Cast, narrow, values[id].dtype) != id) return std::nullopt;
  return narrow;
}

// Value::integers, but that it takes a negative zero for zero.
std::optional<Range> whole_range(const ValueDag& values, ValueId id) {
  const Value& value = values[id];
  if (value.kind != ValueKind::Map || value.op != Op::Neg) return value.integers;
  const std::optional<Range> negated = values[value.operands[0]].integers;
  return negated ? std::optional(Range{-negated->max, -negated->min}) : std::nullopt;
}

ValueId product_of(ValueDag& values, ValueId a, ValueId b) {
  return a == kNoValue ? b : b == kNoValue ? a : values.map(Op::Mul, {a, b});
}

// Whether a half holds each level, and the sum of each such zero point and a power of two.
bool can_subtract(const PairFormat& format, const Range& zero_points) {
  const std::int64_t bias = format.range.min < 0 ? 1 << (format.bits - 1) : 0;
  const std::int64_t magic = 1 << format.mantissa_bits;
  const std::int64_t least = format.bits > format.mantissa_bits ? 0 : -magic;
  return zero_points.min + bias >= least && zero_points.max + bias <= least + 2 * magic;
}

}  // namespace

std::optional<PairFormat> PairFormat::of(ValueDag& values, const ProductShape& shape, DType half) {
  const std::optional<Affine> affine = affine_form(values, shape);
  if (!affine || !shape.columns.factor.checks.empty()) return std::nullopt;
  const Packing& terms = affine->terms;
  const std::optional<Range> range = values[terms.code].integers;
  if (!range || is_storage(values[terms.code].dtype)) return std::nullopt;
  const auto largest = static_cast<std::uint64_t>(std::max(range->max, -range->min - 1));
  PairFormat format{.codes = affine->codes,
                    .range = *range,
                    .bits = std::max<int>(std::bit_width(largest) + (range->min < 0), 1),
                    .code = terms.code,
                    .level = terms.level,
                    .zero_point = terms.zero_point,
                    .group = affine->group,
                    .mantissa_bits = info(half).precision - 1};
  // A rounded level would cancel against an offset.
  if (format.has_table() && (format.bits > kMostBitsOfATable || terms.offset != kNoValue))
    return std::nullopt;
  const std::int64_t zero = terms.zero_point.value_or(0);
  if (!can_subtract(format, {zero, zero})) return std::nullopt;

  const ValueId slope = product_of(values, terms.scale, terms.slope);
  const std::optional<ValueId> exact_slope = exactly(values, slope, half);
  const std::optional<Range> lift = terms.offset != kNoValue && terms.slope == kNoValue
                                        ? whole_range(values, terms.offset)
                                        : std::nullopt;
  const std::optional<ValueId> exact_offset = exactly(values, terms.offset, half);
  if (terms.offset == kNoValue ||
      (lift && can_subtract(format, {zero - lift->max, zero - lift->min}))) {
    format.shrinks = slope != kNoValue && (!exact_slope || format.has_table());
    format.shared = {terms.offset, format.shrinks ? slope : exact_slope.value_or(slope), kNoValue};
  } else if (terms.scale == kNoValue && exact_slope && exact_offset) {
    format.shared = {kNoValue, *exact_slope, *exact_offset};
  } else {
    const auto or_one = [&](ValueId id) {
      return id == kNoValue ? values.integer(DType::Float32, 1) : id;
    };
    format.shared = {or_one(terms.scale), or_one(terms.slope), terms.offset};
    format.is_centred = format.shrinks = true;
    format.is_sloped = terms.slope != kNoValue;
  }
  if (half == DType::BFloat16) {
    format.shrinks = false;
    if (!format.is_centred && exact_slope) format.shared[1] = *exact_slope;
  }
  return format;
}

int PairFormat::table_bytes() const { return has_table() ? 4 * kWarp << 2 * bits : 0; }

std::vector<std::pair<std::string_view, std::int64_t>> PairFormat::constants() const {
  return {{"kBits", bits},
          {"kSigned", range.min < 0},
          {"kLeastCode", range.min},
          {"kMostCode", range.max},
          {"kZero", zero_point.value_or(0)},
          {"kShrink", shrinks ? bits : 0},
          {"kTable", has_table()},
          {"kLifted", is_centred || shared[0] != kNoValue},
          {"kSloped", is_sloped}};
}

}  // namespace ks
