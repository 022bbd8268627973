#include "codegen/render/bit_provenance.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace ks {
namespace {

constexpr Bit kZero{Bit::kZero};
constexpr Bit kOne{Bit::kOne};
constexpr Bit kUnknown{Bit::kUnknown};
constexpr int kMostWindowBytes = 128;
constexpr int kManyOperations = 1000;

std::size_t width_of(DType dtype) {
  return dtype == DType::Bool || is_floating(dtype) ? info(dtype).precision : 8 * size_of(dtype);
}

// A float is followed only while it holds a natural number exactly.
bool is_traceable(const Value& value) {
  return !is_floating(value.dtype) ||
         (!is_storage(value.dtype) && value.kind != ValueKind::Load && value.op != Op::Bitcast);
}

bool is_complete(const Bits& bits) {
  return std::none_of(bits.begin(), bits.end(), [](Bit bit) { return bit.is_unknown(); });
}

Bits of_constant(Scalar value) {
  const std::size_t width = width_of(value.dtype());
  std::uint64_t number = value.bits();
  if (is_floating(value.dtype())) {
    const double real = value.real();
    if (std::signbit(real) || real != std::trunc(real) ||
        real >= std::ldexp(1, static_cast<int>(width))) {
      return {width, kUnknown};
    }
    number = static_cast<std::uint64_t>(real);
  }
  Bits bits(width);
  for (std::size_t i = 0; i < width; ++i) bits[i] = (number >> i & 1) != 0 ? kOne : kZero;
  return bits;
}

std::optional<std::uint64_t> as_number(const Bits& bits) {
  std::uint64_t number = 0;
  for (std::size_t i = 0; i < bits.size(); ++i) {
    if (!bits[i].is_zero() && !bits[i].is_one()) return std::nullopt;
    if (bits[i].is_one()) number |= std::uint64_t{1} << i;
  }
  return number;
}

// What lies above the top bit. Copies of a loaded sign count as unknown: words cannot move them.
Bit extension_of(const Bits& bits, DType dtype) {
  if (!is_a(dtype, kSigned)) return kZero;
  return bits.back().is_loaded() ? kUnknown : bits.back();
}

Bits shifted_up(const Bits& bits, std::uint64_t count) {
  Bits result(bits.size(), kZero);
  for (std::size_t i = count; i < bits.size(); ++i) result[i] = bits[i - count];
  return result;
}

Bits shifted_down(const Bits& bits, std::uint64_t count, Bit extension) {
  Bits result(bits.size(), extension);
  for (std::size_t i = count; i < bits.size(); ++i) result[i - count] = bits[i];
  return result;
}

Bit combine(Op op, Bit a, Bit b) {
  const Bit neutral = op == Op::And ? kOne : kZero;
  const Bit absorbing = op == Op::And ? kZero : kOne;
  if (a == neutral) return b;
  if (b == neutral) return a;
  if (op == Op::Xor) return a == b && !a.is_unknown() ? kZero : kUnknown;
  if (a == absorbing || b == absorbing) return absorbing;
  return a == b ? a : kUnknown;
}

// Up to the first place where both may be one, no carry can arise.
Bits sum(const Bits& a, const Bits& b) {
  Bits result(a.size(), kUnknown);
  for (std::size_t i = 0; i < a.size() && (a[i].is_zero() || b[i].is_zero()); ++i) {
    result[i] = a[i].is_zero() ? b[i] : a[i];
  }
  return result;
}

Bits product(const Bits& a, std::uint64_t factor) {
  Bits result(a.size(), kZero);
  for (; factor != 0; factor &= factor - 1)
    result = sum(result, shifted_up(a, std::countr_zero(factor)));
  return result;
}

bool fits(const Bits& bits, std::size_t width) {
  return std::all_of(bits.begin() + static_cast<std::ptrdiff_t>(std::min(width, bits.size())),
                     bits.end(), [](Bit bit) { return bit.is_zero(); });
}

// If the operands hang on a single loaded bit, tries the op with that bit clear and set.
Bits by_cases(const Value& value, const std::vector<const Bits*>& operands, const ValueDag& dag) {
  Bits result(width_of(value.dtype), kUnknown);
  Bit deciding = kUnknown;
  std::array<std::vector<Scalar>, 2> cases;
  for (std::size_t k = 0; k < operands.size(); ++k) {
    std::array<std::uint64_t, 2> numbers{};
    for (std::size_t i = 0; i < operands[k]->size(); ++i) {
      const Bit bit = (*operands[k])[i];
      if (bit.is_unknown() || (bit.is_loaded() && deciding.is_loaded() && bit != deciding))
        return result;
      if (bit.is_loaded()) deciding = bit;
      if (bit.is_one()) numbers[0] |= std::uint64_t{1} << i;
      if (!bit.is_zero()) numbers[1] |= std::uint64_t{1} << i;
    }
    const DType dtype = dag[value.operands[k]].dtype;
    for (const int set : {0, 1}) {
      cases[set].push_back(Scalar::from_integer(dtype, static_cast<std::int64_t>(numbers[set])));
    }
  }
  const Bits clear = of_constant(evaluate(value.op, value.dtype, cases[0]));
  const Bits set = of_constant(evaluate(value.op, value.dtype, cases[1]));
  for (std::size_t i = 0; i < result.size(); ++i) {
    if (clear[i] == set[i]) result[i] = clear[i];
    if (clear[i].is_zero() && set[i].is_one()) result[i] = deciding;
  }
  return result;
}

std::optional<Bits> converted(Bits bits, DType from, DType to) {
  const Bit extension = extension_of(bits, from);
  if (to == DType::Bool) return std::nullopt;
  // Between integers and floats, a value that does not fit is rounded or saturated, not wrapped.
  if ((is_floating(from) || is_floating(to)) &&
      !(extension.is_zero() && fits(bits, info(to).precision))) {
    return std::nullopt;
  }
  bits.resize(width_of(to), extension);
  return bits;
}

std::optional<Bits> binary(Op op, DType dtype, const Bits& a, const Bits& b) {
  const std::optional<std::uint64_t> number = as_number(b);
  const bool natural = extension_of(a, dtype).is_zero() && extension_of(b, dtype).is_zero();
  if (op == Op::Add) return sum(a, b);
  if (op == Op::Mul) {
    if (!number) return as_number(a) ? binary(op, dtype, b, a) : std::nullopt;
    const std::size_t room = a.size() + 1 - std::bit_width(*number | 1);
    return !is_floating(dtype) || fits(a, room) ? std::optional(product(a, *number)) : std::nullopt;
  }
  if (is_floating(dtype)) return std::nullopt;
  if (op == Op::And || op == Op::Or || op == Op::Xor) {
    Bits result(a.size());
    for (std::size_t i = 0; i < a.size(); ++i) result[i] = combine(op, a[i], b[i]);
    return result;
  }
  if (!number) return std::nullopt;
  if (op == Op::Sub && *number == 0) return a;
  if (op == Op::ShiftLeft) return shifted_up(a, *number);
  if (op == Op::ShiftRight) return shifted_down(a, *number, extension_of(a, dtype));
  if ((op != Op::Div && op != Op::Fmod) || !natural || !std::has_single_bit(*number))
    return std::nullopt;
  const int count = std::countr_zero(*number);
  if (op == Op::Div) return shifted_down(a, count, kZero);
  Bits low = a;
  std::fill(low.begin() + count, low.end(), kZero);
  return low;
}

}  // namespace

const Provenance& BitProvenance::operator[](ValueId id) {
  if (!known_[id]) known_[id] = trace(id);
  return *known_[id];
}

Provenance BitProvenance::trace(ValueId id) {
  const Value& value = facts_.kernel().values[id];
  const LaneFact& fact = facts_[id];
  if (fact.same_as != kNoValue) return (*this)[fact.same_as];
  Provenance result;
  if (!is_traceable(value)) return result;

  const int lanes = facts_.layout().lanes();
  if (fact.is_constant()) {
    for (int lane = 0; lane < lanes; ++lane)
      result.lanes.push_back(of_constant(fact.constant(lane)));
  } else if (value.kind == ValueKind::Load && fact.window >= 0 &&
             (facts_.picks_lanes() ||
              facts_.window(fact.window).count * size_of(value.dtype) <= kMostWindowBytes)) {
    for (int lane = 0; lane < lanes; ++lane) result.lanes.push_back(trace_load(id, lane));
    result.rearranges = fact.pattern != Pattern::Contiguous;
  } else if (value.kind == ValueKind::Map) {
    result.operations = 1;
    for (const ValueId operand : value.operands) {
      const Provenance& source = (*this)[operand];
      if (source.lanes.empty()) return {};
      result.operations = std::min(result.operations + source.operations, kManyOperations);
      result.rearranges |= source.rearranges;
    }
    for (int lane = 0; lane < lanes; ++lane) result.lanes.push_back(trace_map(value, lane));
  }
  return result;
}

Bits BitProvenance::trace_load(ValueId id, int lane) const {
  const Value& value = facts_.kernel().values[id];
  const LaneFact& fact = facts_[id];
  Bits bits(width_of(value.dtype), kZero);
  if (!facts_.may_be_true(value.mask, lane)) return bits;
  const std::int64_t element = fact.spread->offsets[lane] - facts_.window(fact.window).first;
  for (std::size_t i = 0; i < bits.size(); ++i) {
    bits[i] = {static_cast<std::int16_t>(fact.window),
               static_cast<std::int16_t>(element * 8 * size_of(value.dtype) + i)};
  }
  return bits;
}

Bits BitProvenance::trace_map(const Value& value, int lane) {
  const ValueDag& dag = facts_.kernel().values;
  std::vector<const Bits*> operands;
  for (const ValueId operand : value.operands) operands.push_back(&(*this)[operand].lanes[lane]);
  const DType from = dag[value.operands.back()].dtype;

  if (value.op == Op::Where) {
    if (const auto choice = as_number(*operands[0])) return *operands[*choice != 0 ? 1 : 2];
  }
  // A float with an unknown bit may be anything, so no rule applies to it.
  const bool has_rules =
      !is_floating(from) || std::all_of(operands.begin(), operands.end(),
                                        [](const Bits* bits) { return is_complete(*bits); });
  std::optional<Bits> bits;
  if (has_rules && value.op == Op::Cast) bits = converted(*operands[0], from, value.dtype);
  if (has_rules && value.op == Op::Bitcast && !is_floating(from)) bits = *operands[0];
  if (has_rules && operands.size() == 2 && info(value.op).typing == Typing::Same) {
    bits = binary(value.op, value.dtype, *operands[0], *operands[1]);
  }
  if (bits && is_complete(*bits)) return *bits;
  // An inexact op gives the kernel's result, which the folder's need not equal.
  if (info(value.op).ulps == 0) {
    if (Bits cases = by_cases(value, operands, dag); is_complete(cases)) return cases;
  }
  return bits && !is_floating(value.dtype) ? *bits : Bits(width_of(value.dtype), kUnknown);
}

}  // namespace ks
