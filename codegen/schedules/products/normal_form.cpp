// Adding a value may move the others, so these work on copies.

#include "codegen/schedules/products/normal_form.h"

#include <algorithm>
#include <bit>
#include <map>
#include <tuple>

#include "codegen/ir/cone.h"
#include "codegen/ir/value_range.h"

namespace ks {
namespace {

// Remakes all that `root` needs, operands first, and passes each through `rule(old, remade)`.
template <class Rule>
ValueId rewritten(ValueDag& values, ValueId root, const Rule& rule) {
  const std::vector<bool> needed = cone_of(values, {root});
  std::vector<ValueId> new_ids(root + 1, kNoValue);
  for (ValueId id = 0; id <= root; ++id) {
    if (needed[id])
      new_ids[id] = rule(id, values.remake(id, [&](ValueId operand) { return new_ids[operand]; }));
  }
  return new_ids[root];
}

std::optional<Expr> index_arithmetic(Op op, const Expr& a, const Expr& b) {
  if (op == Op::Add) return a + b;
  if (op == Op::Sub) return a - b;
  if (op == Op::Mul) return a * b;
  const std::int64_t number = b.constant();
  if (!b.is_constant() || number <= 0 || a.range().min < 0) return std::nullopt;
  if (op == Op::Div) return floor_div(a, b);
  if (op == Op::Fmod) return mod(a, b);
  if (op == Op::And && std::has_single_bit(static_cast<std::uint64_t>(number + 1)))
    return mod(a, number + 1);
  if (number >= 31) return std::nullopt;
  if (op == Op::ShiftLeft) return a * (std::int64_t{1} << number);
  if (op == Op::ShiftRight) return floor_div(a, std::int64_t{1} << number);
  return std::nullopt;
}

class Normaliser {
 public:
  Normaliser(ValueDag& values, const std::vector<KernelBuffer>& buffers)
      : values_(values), buffers_(buffers) {}

  ValueId operator()(ValueId id) {
    const Value value = values_[id];
    if (value.kind == ValueKind::Load) return load(value, value.index, value.mask);
    if (value.kind != ValueKind::Map) return id;
    if (const auto digit = without_division(value)) return *digit;
    if (const auto known = within_flooring(value)) return *known;
    if (value.op == Op::Where && is_positional(value.operands[0]))
      return merge(value.operands[0], value.operands[1], value.operands[2]);
    if (const auto power = power_of_two(value)) return *power;
    if (const auto field = shifted_first(value)) return *field;
    if (const auto field = masked_first(value)) return *field;
    return lifted(value).value_or(id);
  }

 private:
  bool is_positional(ValueId id) {
    if (const auto known = positional_.find(id); known != positional_.end()) return known->second;
    const Value& value = values_[id];
    return positional_[id] = value.kind != ValueKind::Load &&
                             std::ranges::all_of(value.operands,
                                                 [&](ValueId each) { return is_positional(each); });
  }

  std::optional<ValueId> lifted(const Value& value) {
    if (value.operands.size() != 2 || !is_integer(value.dtype)) return std::nullopt;
    const std::optional<Expr> a = as_index(values_, value.operands[0]);
    const std::optional<Expr> b = as_index(values_, value.operands[1]);
    if (!a || !b || !holds(DType::Int32, a->range()) || !holds(DType::Int32, b->range()))
      return std::nullopt;
    const std::optional<Expr> index = index_arithmetic(value.op, *a, *b);
    if (!index || !holds(value.dtype, index->range())) return std::nullopt;
    return values_.convert(Op::Cast, values_.index(*index), value.dtype);
  }

  // The bounds of a constant, or of an integer that is read from a constant table.
  std::optional<Range> known_range(ValueId id) const {
    const Value& value = values_[id];
    if (value.kind == ValueKind::Map && value.op == Op::Cast) {
      const std::optional<Range> range = known_range(value.operands[0]);
      return holds(value.dtype, range) ? range : std::nullopt;
    }
    if (value.kind == ValueKind::Constant) return value.integers;
    if (value.kind != ValueKind::Load || !buffers_[value.buffer].data || !is_integer(value.dtype) ||
        value.mask != kNoValue || value.index.uses(AtomKind::Indirect)) {
      return std::nullopt;
    }
    const HostTensor& table = *buffers_[value.buffer].data;
    Range range{INT64_MAX, INT64_MIN};
    for (std::int64_t i = 0; i < table.size(); ++i)
      range = {std::min(range.min, table.get(i).integer()),
               std::max(range.max, table.get(i).integer())};
    return range;
  }

  // Digits in other bases than 2: a byte is divided by constants through their reciprocals.
  std::optional<ValueId> without_division(const Value& value) {
    if (!is_integer(value.dtype)) return std::nullopt;
    if (value.op != Op::Div && value.op != Op::Fmod) return std::nullopt;
    const std::optional<Range> divisors = known_range(value.operands[1]);
    if (is_positional(value.operands[0]) || !holds(DType::UInt8, divisors) || divisors->min < 1 ||
        !holds(DType::UInt8, values_[value.operands[0]].integers)) {
      return std::nullopt;
    }
    const auto with = [&](Op op, ValueId id, std::int64_t number) {
      return values_.map(op, {id, values_.integer(DType::Int32, number)});
    };
    const ValueId byte = values_.convert(Op::Cast, value.operands[0], DType::Int32);
    const ValueId divisor =
        with(Op::Minimum,
             with(Op::Maximum, values_.convert(Op::Cast, value.operands[1], DType::Int32), 1), 255);
    const ValueId reciprocal =
        with(Op::Add, values_.map(Op::Div, {values_.integer(DType::Int32, 1 << 16), divisor}), 1);
    const ValueId whole = with(Op::ShiftRight, values_.map(Op::Mul, {byte, reciprocal}), 16);
    const ValueId rest =
        with(Op::And, values_.map(Op::Sub, {byte, values_.map(Op::Mul, {whole, divisor})}),
             (std::int64_t{1} << std::bit_width<std::uint64_t>(divisors->max - 1)) - 1);
    const ValueId quotient = values_.convert(Op::Cast, whole, value.dtype);
    const ValueId remainder = values_.convert(Op::Cast, rest, value.dtype);
    remainders_[{value.operands[0], values_.map(Op::Mul, {quotient, value.operands[1]})}] =
        remainder;
    return value.op == Op::Div ? quotient : remainder;
  }

  // Flooring division asks for the signs of b and of a - a / b * b. Neither is negative in a digit.
  std::optional<ValueId> within_flooring(const Value& value) {
    if (value.op == Op::Lt && values_.is_constant(value.operands[1], 0) &&
        holds(DType::UInt8, known_range(value.operands[0]))) {
      return values_.integer(DType::Bool, 0);
    }
    if (value.op != Op::Sub) return std::nullopt;
    const auto known = remainders_.find({value.operands[0], value.operands[1]});
    return known == remainders_.end() ? std::nullopt : std::optional(known->second);
  }

  // (word & mask) >> shift is (word >> shift) & low bits, so that a word's fields share one mask.
  std::optional<ValueId> shifted_first(const Value& value) {
    if (value.op != Op::ShiftRight) return std::nullopt;
    const Value masked = values_[value.operands[0]];
    if (masked.kind != ValueKind::Map || masked.op != Op::And) return std::nullopt;
    const std::optional<Range> mask = values_[masked.operands[1]].integers;
    const std::optional<Range> shift = values_[value.operands[1]].integers;
    if (!mask || mask->min != mask->max || mask->min < 0 || !shift || shift->min != shift->max ||
        shift->min < 0 || shift->min >= 8 * std::int64_t{size_of(value.dtype)}) {
      return std::nullopt;
    }
    return values_.map(Op::And,
                       {values_.map(Op::ShiftRight, {masked.operands[0], value.operands[1]}),
                        values_.integer(value.dtype, mask->min >> shift->min)});
  }

  // A field is masked in its word, and then needs no narrow lanes on its way to a float.
  std::optional<ValueId> masked_first(const Value& value) {
    if (value.op != Op::And || !is_integer(value.dtype)) return std::nullopt;
    const Value cast = values_[value.operands[0]];
    const Value mask = values_[value.operands[1]];
    if (cast.kind != ValueKind::Map || cast.op != Op::Cast || mask.kind != ValueKind::Constant ||
        mask.constant.integer() < 0) {
      return std::nullopt;
    }
    const DType word = values_[cast.operands[0]].dtype;
    if (!is_integer(word) || size_of(word) != 4 || size_of(value.dtype) > 2) return std::nullopt;
    const ValueId field =
        values_.map(Op::And, {cast.operands[0], values_.integer(word, mask.constant.integer())});
    return values_.convert(Op::Cast, field, value.dtype);
  }

  // A whole exponent is put in a float's field. Two halves of it reach subnormals and infinity.
  std::optional<ValueId> power_of_two(const Value& value) {
    const bool is_exp2 =
        value.op == Op::Exp2 || (value.op == Op::Pow && values_.is_constant(value.operands[0], 2));
    const std::optional<Range> range = values_[value.operands.back()].integers;
    if (!is_exp2 || value.dtype != DType::Float32 || !range || range->min < -252 ||
        range->max > 254)
      return std::nullopt;
    const auto with = [&](Op op, ValueId id, int number) {
      return values_.map(op, {id, values_.integer(DType::Int32, number)});
    };
    const auto power = [&](ValueId exponent) {
      return values_.convert(Op::Bitcast, with(Op::ShiftLeft, with(Op::Add, exponent, 127), 23),
                             DType::Float32);
    };
    const ValueId exponent = values_.convert(Op::Cast, value.operands.back(), DType::Int32);
    if (range->min >= -126 && range->max <= 128) return power(exponent);
    const ValueId half = with(Op::ShiftRight, exponent, 1);
    return values_.map(Op::Mul, {power(half), power(values_.map(Op::Sub, {exponent, half}))});
  }

  // If the index cannot leave the buffer, only what it reads from tensors needs a mask. That may be
  // a new one: merging can widen a position's range, and a table of levels is filled for all of it.
  ValueId load(const Value& like, const Expr& index, ValueId mask) {
    if (mask == kNoValue ||
        (provably_at_most(0, index) && provably_at_most(index + 1, buffers_[like.buffer].size))) {
      mask = kNoValue;
      index.for_each_variable([&](const Atom& variable) {
        if (variable.kind != AtomKind::Indirect) return;
        const ValueId wide = values_.convert(Op::Cast, variable.id, DType::Int64);
        mask = values_.both(mask, values_.map(Op::Le, {values_.integer(DType::Int64, 0), wide}));
        mask = values_.both(mask, values_.map(Op::Lt, {wide, values_.index(variable.left)}));
      });
    }
    return values_.load(like.buffer, like.dtype, index, mask);
  }

  // where(choice, f(a), f(b)) is f(where(choice, a, b)).
  ValueId merge(ValueId choice, ValueId a, ValueId b) {
    if (a == b) return a;
    const std::tuple key(choice, a, b);
    if (const auto known = merged_.find(key); known != merged_.end()) return known->second;
    const Value first = values_[a];
    const Value second = values_[b];
    std::optional<ValueId> shared;
    if (first.kind == second.kind && first.kind == ValueKind::Load)
      shared = merge_loads(choice, first, second);
    if (first.kind == second.kind && first.kind == ValueKind::Map)
      shared = merge_maps(choice, first, second);
    return merged_[key] = shared ? *shared : values_.map(Op::Where, {choice, a, b});
  }

  std::optional<ValueId> merge_maps(ValueId choice, const Value& a, const Value& b) {
    const auto dtype_of = [&](ValueId id) { return values_[id].dtype; };
    if (a.op != b.op || !std::ranges::equal(a.operands, b.operands, {}, dtype_of, dtype_of))
      return std::nullopt;
    // Two concatenations with other seams stay as they are.
    if (a.op == Op::Where && a.operands[0] != b.operands[0] && is_positional(a.operands[0]))
      return std::nullopt;
    std::vector<ValueId> operands;
    for (std::size_t i = 0; i < a.operands.size(); ++i)
      operands.push_back(merge(choice, a.operands[i], b.operands[i]));
    if (info(a.op).typing == Typing::Convert) return values_.convert(a.op, operands[0], a.dtype);
    return values_.map(a.op, std::move(operands));
  }

  std::optional<ValueId> merge_loads(ValueId choice, const Value& a, const Value& b) {
    const std::vector<ValueId> in_a = indirect_values(a.index);
    const std::vector<ValueId> in_b = indirect_values(b.index);
    if (a.buffer != b.buffer || in_a.size() != in_b.size() || in_a.size() > 1) return std::nullopt;
    Expr index = a.index;
    if (in_a.empty()) {
      if (a.index != b.index) return std::nullopt;
    } else {
      if (values_[in_a[0]].dtype != values_[in_b[0]].dtype) return std::nullopt;
      const auto reading = [](const Expr& offset, ValueId position) {
        return offset.substitute([&](const Atom& variable) -> std::optional<Expr> {
          if (variable.kind != AtomKind::Indirect) return std::nullopt;
          return Expr::indirect(position, variable.left);
        });
      };
      if (reading(b.index, in_a[0]) != a.index) return std::nullopt;
      index = reading(a.index, merge(choice, in_a[0], in_b[0]));
    }
    const ValueId always = values_.integer(DType::Bool, 1);
    const ValueId mask = values_.map(Op::Where, {choice, a.mask == kNoValue ? always : a.mask,
                                                 b.mask == kNoValue ? always : b.mask});
    return load(a, index, values_.both(mask, kNoValue));
  }

  ValueDag& values_;
  const std::vector<KernelBuffer>& buffers_;
  std::map<ValueId, bool> positional_;
  std::map<std::pair<ValueId, ValueId>, ValueId> remainders_;
  std::map<std::tuple<ValueId, ValueId, ValueId>, ValueId> merged_;
};

// (byte * factor) >> shift, if it takes only a few values, is how many thresholds the byte reaches.
std::optional<ValueId> by_thresholds(ValueDag& values, const Value& value) {
  constexpr std::int64_t kMostThresholds = 3;
  const auto constant = [&](ValueId id) {
    return values[id].kind == ValueKind::Constant ? values[id].constant.integer() : 0;
  };
  if (value.kind != ValueKind::Map || value.op != Op::ShiftRight || !value.integers ||
      value.integers->min != 0 || value.integers->max > kMostThresholds) {
    return std::nullopt;
  }
  const Value product = values[value.operands[0]];
  if (product.kind != ValueKind::Map || product.op != Op::Mul) return std::nullopt;
  const std::int64_t factor = constant(product.operands[1]);
  const std::int64_t shift = constant(value.operands[1]);
  if (!holds(DType::UInt8, values[product.operands[0]].integers) || factor <= 0 || factor > 128 ||
      shift <= 0 || shift > 15 || size_of(value.dtype) == 1) {
    return std::nullopt;
  }
  const ValueId byte = values.convert(Op::Cast, product.operands[0], DType::UInt8);
  ValueId count = values.integer(DType::UInt8, 0);
  for (std::int64_t step = 1; step <= value.integers->max; ++step) {
    const ValueId threshold = values.integer(DType::UInt8, ((step << shift) + factor - 1) / factor);
    count = values.map(Op::Where, {values.map(Op::Le, {threshold, byte}),
                                   values.integer(DType::UInt8, step), count});
  }
  return values.convert(Op::Cast, count, value.dtype);
}

ValueId in_narrow_lanes(ValueDag& values, ValueId id) {
  const Value value = values[id];
  if (const auto count = by_thresholds(values, value)) return *count;
  if (value.kind != ValueKind::Map || value.operands.size() < 2 || info(value.op).cost > 2)
    return id;
  const DType given = values[value.operands.back()].dtype;
  if (!is_integer(given)) return id;
  for (const DType narrow : {DType::UInt8, DType::Int8, DType::UInt16, DType::Int16}) {
    const auto fits = [&](ValueId each) { return holds(narrow, values[each].integers); };
    if (size_of(narrow) >= size_of(given) || !fits(id) ||
        !std::ranges::all_of(value.operands, fits))
      continue;
    std::vector<ValueId> operands = value.operands;
    for (ValueId& operand : operands) {
      if (values[operand].dtype == given) operand = values.convert(Op::Cast, operand, narrow);
    }
    return values.convert(Op::Cast, values.map(value.op, std::move(operands)), value.dtype);
  }
  return id;
}

}  // namespace

ValueId normal_form(ValueDag& values, const std::vector<KernelBuffer>& buffers, ValueId root) {
  Normaliser normalise(values, buffers);
  return rewritten(values, root, [&](ValueId, ValueId remade) { return normalise(remade); });
}

ValueId narrowed(ValueDag& values, ValueId root) {
  return rewritten(values, root,
                   [&](ValueId, ValueId remade) { return in_narrow_lanes(values, remade); });
}

ValueId substituted(ValueDag& values, ValueId root, const std::vector<ValueId>& from,
                    const std::vector<ValueId>& to) {
  return rewritten(values, root, [&](ValueId old, ValueId remade) {
    const auto found = std::ranges::find(from, old);
    return found == from.end() ? remade : to[found - from.begin()];
  });
}

}  // namespace ks
