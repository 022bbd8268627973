#include "codegen/schedules/products/tile_dequantizer.h"

#include <algorithm>

#include "codegen/ir/value_range.h"
#include "codegen/render/lane_facts.h"
#include "codegen/schedules/products/normal_form.h"
#include "codegen/schedules/products/quantized.h"

namespace ks {
namespace {

// What the weight takes off its level, if that is all that it does.
ValueId own_zero_point(ValueDag& values, const QuantizedFactor& factor) {
  if (factor.weight_is_level()) return values.integer(DType::Float32, 0);
  const Value& weight = values[factor.weight];
  const bool subtracts = weight.kind == ValueKind::Map && weight.op == Op::Sub &&
                         weight.operands == factor.weight_arguments;
  return subtracts ? factor.parameters[0] : kNoValue;
}

// The templates' dequantized(codes, zeros, scales), if that is exactly the factor. Else nothing.
std::vector<ValueId> as_half_pairs(ValueDag& values, const QuantizedFactor& factor, DType half) {
  const std::optional<Range> codes = values[factor.codes].integers;
  const ValueId own = own_zero_point(values, factor);
  if (!factor.zero_point || !codes || own == kNoValue) return {};
  const std::optional<Range> zeros = values[own].integers;
  const ValueId scale = factor.scale == kNoValue ? values.integer(DType::Float32, 1) : factor.scale;
  const ValueId half_scale = values.convert(Op::Cast, scale, half);
  if (!zeros || !holds(DType::Int16, zeros) ||
      values.convert(Op::Cast, half_scale, DType::Float32) != scale)
    return {};

  const std::int64_t bias = codes->min < 0 ? 128 : 0;
  const std::int64_t shift = *factor.zero_point + bias;
  const std::int64_t most = half == DType::Float16 ? 255 : 127;
  if (zeros->min + shift < 0 || std::max(codes->max + bias, zeros->max + shift) > most) return {};
  const auto byte_with = [&](Op op, ValueId id, std::int64_t number) {
    const ValueId whole = values.convert(Op::Cast, id, DType::Int32);
    return narrowed(values, values.map(op, {values.convert(Op::Cast, whole, DType::UInt8),
                                            values.integer(DType::UInt8, number)}));
  };
  return {byte_with(Op::Xor, factor.codes, bias), byte_with(Op::Add, own, shift), half_scale};
}

// In one lane.
double instructions_for(const Value& value, const LaneFact& fact) {
  constexpr double kGather = 3;
  constexpr double kDivision = 8;
  if (value.kind == ValueKind::Load)
    return fact.pattern == Pattern::Gathered ? kGather : size_of(value.dtype) / 16.0;
  if (value.op == Op::Div || info(value.op).ulps > 0) return kDivision;
  // Bit fields, and all else on narrow lanes, are worked on a word at a time.
  const bool is_field = !is_floating(value.dtype) && holds(DType::UInt8, value.integers);
  return is_field ? 0.25 : std::min(size_of(value.dtype), 4) / 4.0;
}

}  // namespace

TileDequantizer::TileDequantizer(ValueDag& values, const ProductShape& shape,
                                 const FactorLines& lines, DType element) {
  const Factor& factor = lines.factor;
  if (const auto form = is_storage(element) ? analyse_factor(values, shape, lines) : std::nullopt)
    roots = as_half_pairs(values, *form, element);
  if (!roots.empty()) {
    wrapper = "dequantized";
    return;
  }
  const ValueId value =
      factor.dequantized ? normal_form(values, shape.kernel->buffers, factor.value) : factor.value;
  roots = {values.convert(Op::Cast, value, element)};
}

double TileDequantizer::cost(const Kernel& kernel, const ValueDag& values,
                             const Layout& layout) const {
  Kernel scope{.shape = kernel.shape, .buffers = kernel.buffers, .values = values};
  for (const ValueId root : roots) scope.stores.push_back({.value = root});
  const LaneFacts facts(scope, layout);
  double instructions = wrapper.empty() ? 0 : 1.5;
  for (const ValueId id : scope.live_values()) {
    const LaneFact& fact = facts[id];
    if (fact.is_constant() || fact.same_as != kNoValue) continue;
    instructions +=
        fact.uniform ? 2.0 / layout.width : instructions_for(values[id], fact) / fact.run;
  }
  return instructions;
}

}  // namespace ks
