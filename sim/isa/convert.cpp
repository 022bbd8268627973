// mov, cvt and cvta.
#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "sim/isa/narrow_float.h"

namespace ks::sim {
namespace {

template <typename To, typename From>
To cast(From a) {
  return static_cast<To>(a);
}

// Keeps, in the last place, whether bits were lost, so that the result can be rounded again.
template <typename T>
double to_double_sticky(T a) {
  const bool negative = std::cmp_less(a, 0);
  const u64 magnitude = negative ? 0 - static_cast<u64>(a) : a;
  const u64 kept =
      magnitude >> 53 == 0 ? magnitude : (magnitude | ((magnitude & 0x7ff) + 0x7ff)) & ~u64{0x7ff};
  return negative ? -static_cast<double>(kept) : static_cast<double>(kept);
}

template <typename T>
T round_nearest(T a) {
  return std::nearbyint(a);
}
template <typename T>
T round_to_zero(T a) {
  return std::trunc(a);
}
template <typename T>
T round_down(T a) {
  return std::floor(a);
}
template <typename T>
T round_up(T a) {
  return std::ceil(a);
}

template <typename T>
constexpr Op kRoundToWhole[] = {lanewise<round_nearest<T>>, lanewise<round_to_zero<T>>,
                                lanewise<round_down<T>>, lanewise<round_up<T>>};

template <typename To, typename From>
To whole_to_integer(From a, To if_nan) {
  using Limits = std::numeric_limits<To>;
  constexpr auto kLeast = static_cast<From>(Limits::min());
  constexpr From kBeyond = static_cast<From>(To{1} << (Limits::digits - 1)) * 2;
  const auto inside = static_cast<To>(a > kLeast && a < kBeyond ? a : kLeast);
  return a != a ? if_nan : a >= kBeyond ? Limits::max() : inside;
}

s64 clamp_signed(s64 a, s64 least, s64 most) { return std::clamp(a, least, most); }
u64 clamp_unsigned(u64 a, u64 most) { return std::min(a, most); }
u32 join_bytes(u32 low, u32 high) { return (low & 0xff) | high << 8; }

Value saturate_integer(Decoder& d, Value value, Type from, Type to) {
  const u64 most = ~u64{0} >> (64 - to.bits + (to.is_signed() ? 1 : 0));
  const Value wide = d.widen(value, from);
  if (!from.is_signed()) return d.apply(lanewise<clamp_unsigned>, {wide, d.constant(most)});
  return d.apply(lanewise<clamp_signed>, {wide, d.constant(to.is_signed() ? ~most : 0),
                                          d.constant(std::min(most, ~u64{0} >> 1))});
}

Value integer_to_integer(Decoder& d, Value value, Type from, Type to) {
  if (d.take("sat")) return saturate_integer(d, value, from, to);
  if (to.is_wide()) return d.widen(value, from);
  // The destination may be wider than its type, and must then hold the extended value.
  return d.extend(from.bits < to.bits ? d.extend(value, from) : value, to);
}

Value integer_to_float(Decoder& d, Value value, Type from, Type to) {
  const std::optional<Rounding> named = d.take_rounding();
  d.expect(named.has_value(), "a rounding mode");
  const Rounding rounding = named.value_or(Rounding::Nearest);
  const bool fits_s32 = from == kS32 || from.bits < 32;
  if (to == kF32 && fits_s32)
    return d.apply(lanewise<cast<float, s32>>, {d.extend(value, from)}, rounding);
  if (to == kF32 && from == kU32) return d.apply(lanewise<cast<float, u32>>, {value}, rounding);
  const Value wide = d.widen(value, from);
  if (to == kF64) {
    return d.apply(from.is_signed() ? lanewise<cast<double, s64>> : lanewise<cast<double, u64>>,
                   {wide}, rounding);
  }
  const Value sticky = d.apply(
      from.is_signed() ? lanewise<to_double_sticky<s64>> : lanewise<to_double_sticky<u64>>, {wide});
  return to == kF32 ? d.apply(lanewise<cast<float, double>>, {sticky}, rounding)
                    : from_double(d, sticky, to, rounding, false);
}

int take_whole_rounding(Decoder& d) { return d.take_any({"rni", "rzi", "rmi", "rpi"}); }

Value round_to_whole(Decoder& d, Value value, Type type, int mode) {
  return d.apply(type.is_wide() ? kRoundToWhole<double>[mode] : kRoundToWhole<float>[mode],
                 { value });
}

Value float_to_integer(Decoder& d, Value value, Type from, Type to) {
  const int mode = take_whole_rounding(d);
  d.expect(mode >= 0, "an integer rounding mode");
  d.take("sat");  // it always saturates
  if (d.take("ftz")) value = flush_subnormal(d, value, from);
  Value whole = round_to_whole(d, to_float(d, value, from), from, mode);
  if (!from.is_wide() && to == kS32)
    return d.apply(lanewise<whole_to_integer<s32, float>>, {whole, {}});

  if (!from.is_wide()) whole = d.apply(lanewise<cast<double, float>>, {whole});
  const u64 top_bit = (to.is_signed() ? ~u64{0} : 1) << (to.bits - 1);
  const Value if_nan = d.constant(from.is_wide() || to.is_wide() ? top_bit : 0);
  const Op& op = to.is_signed() ? lanewise<whole_to_integer<s64, double>>
                                : lanewise<whole_to_integer<u64, double>>;
  const Value integer = d.apply(op, {whole, if_nan});
  return to.is_wide() ? integer : saturate_integer(d, integer, {to.kind, 64}, to);
}

// The modifiers of a conversion between floating-point types, which apply to each element.
class FloatConversion {
 public:
  FloatConversion(Decoder& d, Type from, Type to)
      : d_(d),
        from_(from),
        to_(to),
        rounding_(d.take("rna") ? Rounding::Away : d.take_rounding().value_or(Rounding::Nearest)),
        whole_rounding_(take_whole_rounding(d)),
        flushes_(d.take("ftz")),
        saturates_(d.take("sat")),
        rectifies_(!from.is_wide() && d.take("relu")),
        finite_(d.take("satfinite")) {
    d.expect(rounding_ != Rounding::Away || to.kind == Type::Tf32, "tf32 with .rna");
    if (from.bits == 8 || to.bits == 8) d.require_sm(89);
  }

  Value operator()(Value value) const {
    if (flushes_ && from_ == kF32) value = flush_subnormal(d_, value, from_);
    value = to_float(d_, value, from_);
    if (whole_rounding_ >= 0) value = round_to_whole(d_, value, from_, whole_rounding_);
    if (saturates_) value = saturate_float(d_, value, from_);
    if (rectifies_) value = rectify_float(d_, value);
    value = change_format(value);
    return flushes_ && to_ == kF32 ? flush_subnormal(d_, value, to_) : value;
  }

 private:
  Value change_format(Value value) const {
    const bool is_plain = to_.bits == 16 && rounding_ == Rounding::Nearest && !finite_;
    if (!from_.is_wide()) {
      if (to_ == kF32 || is_plain) return from_float(d_, value, to_);
      value = d_.apply(lanewise<cast<double, float>>, {value});
    }
    if (to_ == kF64) return value;
    if (to_ == kF32) return d_.apply(lanewise<cast<float, double>>, {value}, rounding_);
    return from_double(d_, value, to_, rounding_, finite_);
  }

  Decoder& d_;
  Type from_, to_;
  Rounding rounding_;
  int whole_rounding_;
  bool flushes_, saturates_, rectifies_, finite_;
};

Value float_to_float(Decoder& d, Value value, Type from, Type to) {
  const FloatConversion convert(d, from.element(), to.element());
  if (to.count == 1) return convert(value);
  // Of two scalar sources, the first goes to the high half.
  const Value low = convert(from.count == 1 ? d.read(2, from) : value);
  const Value high = convert(element_of(d, value, from.element(), from.count - 1));
  return d.apply(to.bits == 32 ? ops::pack_halves : lanewise<join_bytes>, {low, high});
}

// Shifts two saturated integers into the low end of a third operand, the first above the second.
void decode_saturating_pack(Decoder& d) {
  const int position = d.take_one({"u2", "s2", "u4", "s4", "u8", "s8", "u16", "s16"});
  const Type field{position % 2 == 0 ? Type::Unsigned : Type::Signed,
                   static_cast<uint8_t>(2 << position / 2)};
  d.take_one({"sat"});
  d.take_one({"s32"});
  Value packed = d.take("b32") ? d.read(3, kB32) : Value{};
  for (const size_t i : {1, 2}) {
    const Value bits =
        d.extend(saturate_integer(d, d.read(i, kS32), kS32, field), {Type::Unsigned, field.bits});
    packed =
        d.apply(ops::bit_or, {d.apply(ops::shift_left, {packed, d.constant(field.bits)}), bits});
  }
  d.write(0, packed, kB32);
}

void decode_convert(Decoder& d) {
  if (d.take("pack")) return decode_saturating_pack(d);
  const Type to = d.take_type();
  const Type from = d.take_type();
  d.expect(to != kPred && from != kPred && from.count <= to.count, "convertible types");
  d.expect(to.count == 1 || from.is_float(), "convertible types");
  const auto convert = from.is_float() ? (to.is_float() ? float_to_float : float_to_integer)
                                       : (to.is_float() ? integer_to_float : integer_to_integer);
  if (convert == integer_to_integer) d.set_class(KERNSMITH_SIM_INTEGER);
  d.write(0, convert(d, d.read(1, from), from, to), to);
}

Type part_type(Decoder& d, Type whole, size_t parts) {
  d.expect((parts == 2 || parts == 4) && whole.bits / parts >= 8, "a vector of 2 or 4 registers");
  return {Type::Bits, static_cast<uint8_t>(whole.bits / parts)};
}

Value pack(Decoder& d, std::span<const ptx::Operand> parts, Type part) {
  if (parts.size() == 1) return d.read(parts[0], part);
  const size_t half = parts.size() / 2;
  const Value low = pack(d, parts.first(half), part);
  const Value high = pack(d, parts.subspan(half), part);
  if (half * part.bits == 32) return {low.low, high.low};
  return d.apply(half * part.bits == 16 ? ops::pack_halves : lanewise<join_bytes>, {low, high});
}

void decode_move(Decoder& d) {
  const Type type = d.take_type();
  const std::span<const ptx::Operand> to = d.items(0);
  const std::span<const ptx::Operand> from = d.items(1);
  if (from.size() != 1) return d.write(0, pack(d, from, part_type(d, type, from.size())), type);
  const Value value = d.read(1, type);
  if (to.size() == 1) return d.write(0, value, type);
  const Type part = part_type(d, type, to.size());
  for (size_t i = 0; i < to.size(); ++i) {
    const size_t position = i * part.bits;
    const Value word{position < 32 ? value.low : value.high};
    const size_t shift = position % 32;
    d.write(to[i], shift == 0 ? word : d.apply(ops::shift_right, {word, d.constant(shift)}), part);
  }
}

u64 window_of(Space space) {
  const u32 high = space == Space::Shared  ? kSharedWindow
                   : space == Space::Local ? kLocalWindow
                   : space == Space::Param ? kParamWindow
                                           : 0;
  return u64{high} << 32;
}

void decode_convert_address(Decoder& d) {
  const bool to_window = d.take("to");
  const u64 window = window_of(d.take_space());
  d.take_one({"u64"});
  const Value address = d.read(1, kB64);
  d.write(0,
          window == 0 ? address
                      : d.apply(ops::add64, {address, d.constant(to_window ? 0 - window : window)}),
          kB64);
}

bool is_in_window(u32 high, u32 window) {
  return (high == kSharedWindow || high == kLocalWindow || high == kParamWindow ? high : 0) ==
         window;
}

void decode_test_space(Decoder& d) {
  const Space space = d.take_space();
  d.expect(space != Space::Generic && space != Space::Const, ".global, .shared, .local or .param");
  d.write(
      0,
      d.apply(lanewise<is_in_window>, {{d.read(1, kB64).high}, d.constant(window_of(space) >> 32)}),
      kPred);
}

}  // namespace

std::span<const Opcode> convert_opcodes() {
  static constexpr Opcode kOpcodes[] = {
      {"mov", decode_move, KERNSMITH_SIM_MOVE},
      {"cvt", decode_convert, KERNSMITH_SIM_CONVERT},
      {"cvta", decode_convert_address, KERNSMITH_SIM_MOVE},
      {"isspacep", decode_test_space, KERNSMITH_SIM_INTEGER},
  };
  return kOpcodes;
}

}  // namespace ks::sim
