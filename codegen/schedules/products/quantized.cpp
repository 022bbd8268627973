// Adding a value may move the others, so these work on copies.

#include "codegen/schedules/products/quantized.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <set>

#include "codegen/ir/cone.h"
#include "codegen/ir/value_range.h"
#include "codegen/schedules/products/normal_form.h"

namespace ks {
namespace {

constexpr std::int64_t kShortestGroup = 4;  // A word's worth of codes.
constexpr std::int64_t kMostLevels = 256;

bool is_map(const Value& value, Op op) { return value.kind == ValueKind::Map && value.op == op; }

// How many codes a value has, or more than a byte holds.
std::int64_t level_count(const Value& value) {
  if (is_storage(value.dtype)) return size_of(value.dtype) == 1 ? kMostLevels : kMostLevels + 1;
  const std::optional<Range>& range = value.integers;
  if (!range || (!holds(DType::UInt8, range) && !holds(DType::Int8, range))) return kMostLevels + 1;
  return range->max - std::min<std::int64_t>(range->min, 0) + 1;
}

class Analysis {
 public:
  Analysis(ValueDag& values, const ProductShape& shape, const FactorLines& lines)
      : values_(values), shape_(shape), real_(shape.accumulator), has_one_line_(lines.count == 1) {}

  std::optional<QuantizedFactor> of(ValueId root) {
    const ValueId weight = peel_scale(with_real_arithmetic(root));
    if (find_codes(weight)) return factor_;
    const std::optional<ValueId> joined = with_fields_joined(weight);
    return joined && find_codes(*joined) ? std::optional(factor_) : std::nullopt;
  }

 private:
  // A value through which alone the weight depends on its element, and the shared values that are
  // used above it, once for each use.
  struct Cut {
    ValueId value;
    std::vector<ValueId> shared;
    bool wraps;  // Integer arithmetic uses one of those, and is slow on levels.
  };

  // The fewest levels make the smallest table. Of as many, the deepest codes are the cheapest to
  // reach, unless it takes more than a conversion to come back from them.
  bool find_codes(ValueId weight) {
    const std::vector<Cut> cuts = cuts_below(weight);
    const Cut* codes = nullptr;
    std::int64_t most = kMostLevels;
    for (const Cut& cut : cuts) {
      const Value& value = values_[cut.value];
      if (level_count(value) > most || !is_data(cut.value) || (cut.wraps && codes != nullptr) ||
          !std::ranges::all_of(cut.shared, [&](ValueId id) { return is_real(id); })) {
        continue;
      }
      codes = &cut;
      const bool converts =
          is_map(value, Op::Cast) && holds(value.dtype, values_[value.operands[0]].integers);
      most = level_count(value) - (converts || value.dtype == real_ ? 0 : 1);
    }
    if (codes == nullptr) return false;
    const auto level = std::ranges::find_if(cuts, [&](const Cut& cut) {
      return cut.value >= codes->value && cut.shared == codes->shared &&
             values_[cut.value].dtype == real_;
    });
    abstract(weight, level == cuts.end() ? codes->value : level->value, codes->value);
    return true;
  }

  // The weight as a function of one code, made of fields that are stored apart, such as a sign and
  // a magnitude.
  std::optional<ValueId> with_fields_joined(ValueId weight) {
    std::vector<ValueId> fields;
    for (std::set<ValueId> pending{weight}; !pending.empty();) {
      const ValueId id = pending.extract(std::prev(pending.end())).value();
      const Value& value = values_[id];
      if (!varies(id)) continue;
      if (!is_floating(value.dtype) && holds(DType::UInt8, value.integers) && is_data(id)) {
        fields.push_back(id);
      } else if (value.index.uses(AtomKind::Axis)) {
        return std::nullopt;
      } else {
        pending.insert(value.operands.begin(), value.operands.end());
      }
    }
    const auto most_of = [&](ValueId id) { return values_[id].integers.value_or(Range{}).max; };
    const auto with = [&](Op op, ValueId id, std::int64_t number) {
      return values_.map(op, {id, values_.integer(DType::UInt8, number)});
    };
    std::vector<int> starts{0};
    ValueId code = values_.integer(DType::UInt8, 0);
    for (const ValueId id : fields) {
      const int start = starts.back();
      starts.push_back(start + static_cast<int>(std::bit_width<std::uint64_t>(most_of(id))));
      if (starts.back() > 8) return std::nullopt;
      code = values_.map(
          Op::Or, {code, with(Op::ShiftLeft, values_.convert(Op::Cast, id, DType::UInt8), start)});
    }
    std::vector<ValueId> again;
    for (std::size_t i = 0; i < fields.size(); ++i) {
      const ValueId field = with(Op::And, with(Op::ShiftRight, code, starts[i]),
                                 (1 << (starts[i + 1] - starts[i])) - 1);
      again.push_back(values_.convert(Op::Cast, with(Op::Minimum, field, most_of(fields[i])),
                                      values_[fields[i]].dtype));
    }
    return substituted(values_, weight, fields, again);
  }

  bool varies(ValueId id) { return reach_(id).group < kShortestGroup; }

  // Codes differ from line to line. Shifts that are read from a tensor do not.
  bool is_data(ValueId id) {
    const std::vector<bool> used = axes_used(values_, cone_of(values_, {id}), shape_.k_axis + 1);
    return reach_(id).loads && (has_one_line_ || std::count(used.begin(), used.end(), true) > 1);
  }

  bool is_real(ValueId id) const {
    const Value& value = values_[id];
    return value.dtype == real_ || is_storage(value.dtype) || holds(real_, value.integers);
  }

  // Integer arithmetic between codes and what they share, such as a zero point, is done on levels.
  ValueId with_real_arithmetic(ValueId id) {
    if (!varies(id) || values_[id].kind != ValueKind::Map) return id;
    if (const auto known = made_real_.find(id); known != made_real_.end()) return known->second;
    ValueId result = values_.remake(id, [&](ValueId each) { return with_real_arithmetic(each); });
    const Value cast = values_[result];
    if (is_map(cast, Op::Cast) && cast.dtype == real_ && is_exact_arithmetic(cast.operands[0])) {
      Value inner = values_[cast.operands[0]];
      for (ValueId& operand : inner.operands)
        operand = with_real_arithmetic(values_.convert(Op::Cast, operand, real_));
      result = values_.map(inner.op, std::move(inner.operands));
    } else if (is_map(cast, Op::Cast) && cast.dtype == real_) {
      result = with_wide_zero_point(cast.operands[0]).value_or(result);
    }
    return made_real_[id] = result;
  }

  // A code plus or minus a wide integer, in floats. An integer so large that this might wrap
  // becomes a NaN, and so the result is computed again as it was written.
  std::optional<ValueId> with_wide_zero_point(ValueId id) {
    const Value value = values_[id];
    if ((!is_map(value, Op::Add) && !is_map(value, Op::Sub)) || !is_floating(real_) ||
        (value.dtype != DType::Int32 && value.dtype != DType::Int64)) {
      return std::nullopt;
    }
    const int side = varies(value.operands[0]) ? 0 : 1;
    const ValueId zero = value.operands[1 - side];
    if (varies(zero) || !holds(DType::Int16, values_[value.operands[side]].integers))
      return std::nullopt;
    const std::int64_t safe = (INT64_MAX >> (64 - 8 * size_of(value.dtype))) - (1 << 15);
    const ValueId is_safe =
        values_.both(values_.map(Op::Le, {values_.integer(value.dtype, -safe), zero}),
                     values_.map(Op::Le, {zero, values_.integer(value.dtype, safe)}));
    std::vector<ValueId> operands(2);
    operands[side] = with_real_arithmetic(values_.convert(Op::Cast, value.operands[side], real_));
    operands[1 - side] = values_.convert(Op::Cast, zero, real_);
    if (is_safe != kNoValue) {
      operands[1 - side] = values_.map(
          Op::Where,
          {is_safe, operands[1 - side], values_.constant(Scalar::from_real(real_, NAN))});
    }
    return values_.map(value.op, std::move(operands));
  }

  bool is_exact_arithmetic(ValueId id) {
    const Value value = values_[id];
    const bool multiplies = is_map(value, Op::Mul);
    if (!is_integer(value.dtype) ||
        (!multiplies && !is_map(value, Op::Add) && !is_map(value, Op::Sub)))
      return false;
    const std::optional<Range> a = values_[value.operands[0]].integers;
    const std::optional<Range> b = values_[value.operands[1]].integers;
    if (!a || !b || !holds(DType::Int16, a) || !holds(DType::Int16, b)) return false;
    const auto [least, most] =
        multiplies
            ? std::minmax({a->min * b->min, a->min * b->max, a->max * b->min, a->max * b->max})
        : value.op == Op::Add ? std::pair(a->min + b->min, a->max + b->max)
                              : std::pair(a->min - b->max, a->max - b->min);
    return holds(value.dtype, Range{least, most}) && holds(real_, Range{least, most}) &&
           varies(value.operands[0]) != varies(value.operands[1]);
  }

  ValueId peel_scale(ValueId id) {
    while (true) {
      const Value value = values_[id];
      const bool divides = is_map(value, Op::Div) && is_floating(real_);
      if (!is_map(value, Op::Mul) && !divides) return id;
      const bool first_varies = varies(value.operands[0]);
      if (first_varies == varies(value.operands[1]) || (divides && !first_varies)) return id;
      const ValueId so_far = factor_.scale == kNoValue ? values_.integer(real_, 1) : factor_.scale;
      factor_.scale = values_.map(value.op, {so_far, value.operands[first_varies ? 1 : 0]});
      id = value.operands[first_varies ? 0 : 1];
    }
  }

  // Outermost first.
  std::vector<Cut> cuts_below(ValueId weight) {
    std::vector<Cut> cuts;
    std::vector<ValueId> shared;
    bool wraps = false;
    for (std::set<ValueId> frontier{weight}; !frontier.empty();) {
      const ValueId id = *frontier.rbegin();
      if (frontier.size() == 1) cuts.push_back({id, shared, wraps});
      frontier.erase(id);
      if (values_[id].index.uses(AtomKind::Axis)) break;
      for (const ValueId operand : values_[id].operands) {
        if (varies(operand)) {
          frontier.insert(operand);
        } else if (reach_(operand).moves) {
          shared.push_back(operand);
          wraps |= is_integer(values_[id].dtype) && values_[id].dtype != real_;
        }
      }
    }
    return cuts;
  }

  // Makes functions of arguments out of the work between these three values.
  void abstract(ValueId weight, ValueId level, ValueId codes) {
    const Value given = values_[codes];
    const DType byte = is_storage(given.dtype)               ? given.dtype
                       : holds(DType::UInt8, given.integers) ? DType::UInt8
                                                             : DType::Int8;
    factor_.codes = values_.convert(Op::Cast, codes, byte);
    factor_.code = values_.argument(byte, is_storage(byte) ? std::nullopt : given.integers);
    factor_.level =
        values_.convert(Op::Cast,
                        substituted(values_, level, {codes},
                                    {values_.convert(Op::Cast, factor_.code, given.dtype)}),
                        real_);
    factor_.zero_point = zero_point();

    std::vector<ValueId> from{level};
    collect_parameters(weight, from);
    std::vector<ValueId> to;
    for (const ValueId id : from) {
      if (id != level) factor_.parameters.push_back(values_.convert(Op::Cast, id, real_));
      factor_.weight_arguments.push_back(values_.argument(real_, values_[id].integers));
      to.push_back(values_.convert(Op::Cast, factor_.weight_arguments.back(), values_[id].dtype));
    }
    factor_.weight = substituted(values_, weight, from, to);
    factor_.group = kWholeK;
    for (const ValueId id : factor_.scale_work())
      factor_.group = std::min(factor_.group, reach_(id).group);
  }

  // `found` starts with the level, where the walk ends.
  void collect_parameters(ValueId id, std::vector<ValueId>& found) {
    if (std::ranges::count(found, id) != 0 || !visited_.insert(id).second) return;
    if (!varies(id)) {
      if (values_[id].kind != ValueKind::Constant && is_real(id)) found.push_back(id);
      return;
    }
    for (const ValueId operand : values_[id].operands) collect_parameters(operand, found);
  }

  std::optional<std::int64_t> zero_point() {
    const ValueId plain = values_.convert(Op::Cast, factor_.code, real_);
    if (factor_.level == plain) return 0;
    const Value& level = values_[factor_.level];
    if ((!is_map(level, Op::Sub) && !is_map(level, Op::Add)) || level.operands[0] != plain)
      return std::nullopt;
    const Value& shift = values_[level.operands[1]];
    if (shift.kind != ValueKind::Constant || !shift.integers ||
        !holds(DType::Int16, shift.integers) || is_storage(values_[factor_.code].dtype)) {
      return std::nullopt;
    }
    return level.op == Op::Sub ? shift.integers->min : -shift.integers->min;
  }

  ValueDag& values_;
  const ProductShape& shape_;
  const DType real_;
  const bool has_one_line_;
  QuantizedFactor factor_;
  KInvariance reach_{values_, shape_};
  std::map<ValueId, ValueId> made_real_;
  std::set<ValueId> visited_;
};

// Finds the weight's slope and offset, as functions of its arguments, if it has that form.
bool is_affine(ValueDag& values, ValueId weight, ValueId level, Packing& packing) {
  if (weight == level) return true;
  const Value value = values[weight];
  if (value.kind != ValueKind::Map || value.operands.size() != 2) return false;
  const auto has_level = [&](ValueId id) { return id >= level && cone_of(values, {id})[level]; };
  const int side = has_level(value.operands[0]) ? 0 : 1;
  const ValueId inner = value.operands[side];
  const ValueId shared = value.operands[1 - side];
  if (has_level(shared) || !is_affine(values, inner, level, packing) || packing.offset != kNoValue)
    return false;
  if (value.op == Op::Mul && inner == level) {
    packing.slope = shared;
    return true;
  }
  const bool subtracts = value.op == Op::Sub;
  packing.offset = subtracts && side == 0 ? values.map(Op::Neg, {shared}) : shared;
  if (subtracts && side == 1) {
    packing.slope = packing.slope == kNoValue ? values.integer(value.dtype, -1)
                                              : values.map(Op::Neg, {packing.slope});
  }
  return subtracts || value.op == Op::Add;
}

std::optional<ValueId> linear_sum(ValueDag& values, ValueId id, ValueId level, ValueId levels,
                                  ValueId inputs) {
  if (id == level) return levels;
  const Value value = values[id];
  if (!is_map(value, Op::Add) && !is_map(value, Op::Sub) && !is_map(value, Op::Mul))
    return std::nullopt;
  const auto has_level = [&](ValueId each) {
    return each >= level && cone_of(values, {each})[level];
  };
  const bool first = has_level(value.operands[0]);
  if (first == has_level(value.operands[1])) return std::nullopt;
  std::optional<ValueId> sum =
      linear_sum(values, value.operands[first ? 0 : 1], level, levels, inputs);
  if (!sum) return std::nullopt;
  ValueId shared = value.operands[first ? 1 : 0];
  if (value.op != Op::Mul) shared = values.map(Op::Mul, {shared, inputs});
  return values.map(value.op, {first ? *sum : shared, first ? shared : *sum});
}

}  // namespace

std::vector<ValueId> QuantizedFactor::scale_work() const {
  std::vector<ValueId> work = parameters;
  if (scale != kNoValue) work.insert(work.begin(), scale);
  return work;
}

std::optional<QuantizedFactor> analyse_factor(ValueDag& values, const ProductShape& shape,
                                              const FactorLines& lines) {
  ValueId root = lines.factor.value;
  if (size_of(shape.accumulator) != 4 ||
      (!lines.factor.dequantized && is_floating(shape.accumulator)))
    return std::nullopt;
  root =
      normal_form(values, shape.kernel->buffers, values.convert(Op::Cast, root, shape.accumulator));
  return Analysis(values, shape, lines).of(root);
}

std::optional<Packing> affine_terms(ValueDag& values, const QuantizedFactor& factor) {
  Packing terms{.code = factor.code,
                .level = factor.level,
                .zero_point = factor.zero_point,
                .scale = factor.scale,
                .group = static_cast<int>(std::min<std::int64_t>(factor.group, kChunkK))};
  if (!is_affine(values, factor.weight, factor.weight_arguments[0], terms)) return std::nullopt;
  const std::vector arguments(factor.weight_arguments.begin() + 1, factor.weight_arguments.end());
  for (ValueId* term : {&terms.slope, &terms.offset}) {
    if (*term != kNoValue) *term = substituted(values, *term, arguments, factor.parameters);
  }
  return terms;
}

bool make_bytes(ValueDag& values, QuantizedFactor& factor) {
  const std::optional<Range> range = values[factor.codes].integers;
  if (!factor.zero_point || !factor.weight_is_level() || !range) return false;
  const Range levels{range->min - *factor.zero_point, range->max - *factor.zero_point};
  const DType byte = holds(DType::Int8, levels) ? DType::Int8 : DType::UInt8;
  const ValueId codes = values.convert(Op::Cast, factor.codes, byte);
  factor.codes = values.map(Op::Sub, {codes, values.integer(byte, *factor.zero_point)});
  return holds(byte, levels);
}

std::optional<ValueId> weighted_sum(ValueDag& values, const QuantizedFactor& factor, ValueId dot,
                                    ValueId inputs) {
  if (!factor.zero_point || is_storage(values[factor.codes].dtype)) return std::nullopt;
  const ValueId zero = values.integer(values[dot].dtype, *factor.zero_point);
  const ValueId levels = *factor.zero_point == 0
                             ? dot
                             : values.map(Op::Sub, {dot, values.map(Op::Mul, {zero, inputs})});
  return linear_sum(values, factor.weight, factor.weight_arguments[0], levels, inputs);
}

}  // namespace ks
