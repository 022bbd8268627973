// Logic, shifts and bit fields.
#include <algorithm>

#include "sim/isa/decoder.h"

namespace ks::sim {
namespace {

template <typename T>
constexpr u32 kBits = 8 * sizeof(T);

u32 identity(u32 a) { return a; }
template <typename T>
T bit_and(T a, T b) {
  return a & b;
}
template <typename T>
T bit_or(T a, T b) {
  return a | b;
}
template <typename T>
T bit_xor(T a, T b) {
  return a ^ b;
}
template <typename T>
T bit_not(T a) {
  return ~a;
}
u32 logical_not(u64 a) { return a == 0 ? 1 : 0; }
u32 pack_halves(u32 low, u32 high) { return (low & 0xffff) | high << 16; }
s32 sign_extend(u32 a, u32 spare) { return static_cast<s32>(a << spare) >> spare; }

// Unlike C++'s shifts, these take any amount.
template <typename T>
T shift_left(T a, u32 n) {
  return n < kBits<T> ? a << (n % kBits<T>) : 0;
}
template <typename T>
T shift_right(T a, u32 n) {
  return n < kBits<T> ? a >> (n % kBits<T>) : 0;
}
template <typename T>
T shift_right_signed(T a, u32 n) {
  return a >> std::min(n, kBits<T> - 1);
}
template <typename T>
T low_bits(u32 count) {
  return ~shift_left(~T{0}, count);
}

u32 funnel_left(u32 low, u32 high, u32 n) { return shift_left(high, n) | shift_right(low, 32 - n); }
u32 funnel_right(u32 low, u32 high, u32 n) {
  return shift_right(low, n) | shift_left(high, 32 - n);
}
u32 clamp_amount(u32 n) { return std::min(n, 32U); }

u32 look_up(u32 a, u32 b, u32 c, u32 table) {
  const auto entry = [&](unsigned i) { return 0 - (table >> i & 1); };
  const auto choose = [](u32 which, u32 one, u32 zero) { return (which & one) | (~which & zero); };
  return choose(a, choose(b, choose(c, entry(7), entry(6)), choose(c, entry(5), entry(4))),
                choose(b, choose(c, entry(3), entry(2)), choose(c, entry(1), entry(0))));
}

u32 permute_bytes(u32 a, u32 b, u32 selectors) {
  const auto pick = [&](unsigned i) {
    const u32 selector = selectors >> (4 * i);
    const u32 byte = ((selector & 4) != 0 ? b : a) >> (8 * (selector & 3)) & 0xff;
    return ((selector & 8) != 0 ? (0 - (byte >> 7)) & 0xff : byte) << (8 * i);
  };
  return pick(0) | pick(1) | pick(2) | pick(3);
}

u32 pick_selectors(u64 table, u32 c) { return static_cast<u32>(table >> (16 * (c & 3))); }

u32 count_ones(u64 a) { return std::popcount(a); }
template <typename T>
u32 count_leading_zeros(T a) {
  return std::countl_zero(a);
}

u32 reverse_bits(u32 a) {
  a = (a & 0x55555555) << 1 | (a >> 1 & 0x55555555);
  a = (a & 0x33333333) << 2 | (a >> 2 & 0x33333333);
  a = (a & 0x0f0f0f0f) << 4 | (a >> 4 & 0x0f0f0f0f);
  return __builtin_bswap32(a);
}

// With a nonzero `top_bit`, gives the shift that would bring the bit there.
u32 find_top_bit(u64 a, u32 is_signed, u32 top_bit) {
  if (is_signed != 0 && static_cast<s64>(a) < 0) a = ~a;
  if (a == 0) return ~0U;
  const u32 position = 63 - std::countl_zero(a);
  return top_bit != 0 ? top_bit - position : position;
}

u32 find_nth_set_bit(u32 mask, u32 base, s32 offset) {
  if (offset == 0) return base < 32 && (mask >> base & 1) != 0 ? base : ~0U;
  const s32 direction = offset > 0 ? 1 : -1;
  for (u32 position = base; position < 32; position += direction) {
    if ((mask >> position & 1) != 0) offset -= direction;
    if (offset == 0) return position;
  }
  return ~0U;
}

template <typename T>
T extract_field(T a, u32 position, u32 length) {
  return shift_right(a, position & 0xff) & low_bits<T>(length & 0xff);
}

template <typename T>
T extract_signed_field(T a, u32 position, u32 length) {
  using Signed = std::make_signed_t<T>;
  const T shifted = shift_right_signed(static_cast<Signed>(a), position & 0xff);
  const u32 spare = kBits<T> - std::min(length & 0xff, kBits<T>);
  return shift_right_signed(static_cast<Signed>(shift_left(shifted, spare)), spare);
}

template <typename T>
T insert_field(T field, T into, u32 position, u32 length) {
  const T mask = shift_left(low_bits<T>(length & 0xff), position & 0xff);
  return (into & ~mask) | (shift_left(field, position & 0xff) & mask);
}

void decode_logic(Decoder& d, const Op& narrow, const Op& wide) {
  const Type type = d.take_type();
  d.expect(!type.is_float(), "a bit or predicate type");
  const Op& op = type.is_wide() ? wide : narrow;
  const Value a = d.read(1, type);
  d.write(0, d.opcode() == "not" ? d.apply(op, {a}) : d.apply(op, {a, d.read(2, type)}), type);
}

void decode_logical_not(Decoder& d) {
  const Type type = d.take_integer_type();
  d.write(0, d.apply(lanewise<logical_not>, {d.widen(d.read(1, type), type)}), type);
}

void decode_shift_left(Decoder& d) {
  const Type type = d.take_integer_type();
  const Op& op = type.is_wide() ? lanewise<shift_left<u64>> : ops::shift_left;
  d.write(0, d.apply(op, {d.read(1, type), d.read(2, kU32)}), type);
}

void decode_shift_right(Decoder& d) {
  const Type type = d.take_integer_type();
  const Op& wide =
      type.is_signed() ? lanewise<shift_right_signed<s64>> : lanewise<shift_right<u64>>;
  const Op& narrow = type.is_signed() ? ops::shift_right_signed : ops::shift_right;
  d.write(0, d.apply(type.is_wide() ? wide : narrow, {d.read_extended(1, type), d.read(2, kU32)}),
          type);
}

Value read_amount(Decoder& d, size_t i, bool clamps) {
  const Value amount = d.read(i, kU32);
  return clamps ? d.apply(lanewise<clamp_amount>, {amount})
                : d.apply(ops::bit_and, {amount, d.constant(31)});
}

bool take_clamp(Decoder& d) { return d.take_one({"wrap", "clamp"}) == 1; }

void decode_funnel_shift(Decoder& d) {
  d.take_one({"b32"});
  const Op& op = d.take_one({"l", "r"}) == 0 ? lanewise<funnel_left> : lanewise<funnel_right>;
  d.write(0, d.apply(op, {d.read(1, kB32), d.read(2, kB32), read_amount(d, 3, take_clamp(d))}),
          kB32);
}

void decode_look_up(Decoder& d) {
  d.take_one({"b32"});
  d.write(0,
          d.apply(lanewise<look_up>,
                  {d.read(1, kB32), d.read(2, kB32), d.read(3, kB32), d.constant(d.immediate(4))}),
          kB32);
}

void decode_permute(Decoder& d) {
  // Each special mode is four ordinary selectors, of which the last operand picks one.
  static constexpr u64 kModes[] = {0x6543'5432'4321'3210, 0x0123'7012'6701'5670,
                                   0x3333'2222'1111'0000, 0x3333'3222'3211'3210,
                                   0x3210'2210'1110'0000, 0x3232'1010'3232'1010};
  d.take_one({"b32"});
  Value selectors = d.read(3, kB32);
  if (const int mode = d.take_any({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"}); mode >= 0) {
    selectors = d.apply(lanewise<pick_selectors>, {d.constant(kModes[mode]), selectors});
  }
  d.write(0, d.apply(lanewise<permute_bytes>, {d.read(1, kB32), d.read(2, kB32), selectors}), kB32);
}

Type take_word_type(Decoder& d) {
  const Type type = d.take_integer_type();
  d.expect(type.bits >= 32, "a 32- or 64-bit type");
  return type;
}

void decode_count_ones(Decoder& d) {
  const Type type = take_word_type(d);
  d.write(0, d.apply(lanewise<count_ones>, {d.widen(d.read(1, type), type)}), kU32);
}

void decode_count_zeros(Decoder& d) {
  const Type type = take_word_type(d);
  const Op& op =
      type.is_wide() ? lanewise<count_leading_zeros<u64>> : lanewise<count_leading_zeros<u32>>;
  d.write(0, d.apply(op, {d.read(1, type)}), kU32);
}

void decode_find_top_bit(Decoder& d) {
  const Type type = take_word_type(d);
  const Value top_bit = d.constant(d.take("shiftamt") ? type.bits - 1 : 0);
  const Value a = d.widen(d.read(1, type), type);
  d.write(0, d.apply(lanewise<find_top_bit>, {a, d.constant(type.is_signed()), top_bit}), kU32);
}

void decode_find_nth(Decoder& d) {
  d.take_one({"b32"});
  d.write(0,
          d.apply(lanewise<find_nth_set_bit>, {d.read(1, kB32), d.read(2, kB32), d.read(3, kB32)}),
          kB32);
}

void decode_reverse(Decoder& d) {
  const Type type = take_word_type(d);
  const Value a = d.read(1, type);
  const Value reversed = d.apply(lanewise<reverse_bits>, {a});
  if (!type.is_wide()) return d.write(0, reversed, type);
  d.write(0, {d.apply(lanewise<reverse_bits>, {{a.high}}).low, reversed.low}, type);
}

const Op& extractor(Type type) {
  if (type.is_signed()) {
    return type.is_wide() ? lanewise<extract_signed_field<u64>>
                          : lanewise<extract_signed_field<u32>>;
  }
  return type.is_wide() ? lanewise<extract_field<u64>> : lanewise<extract_field<u32>>;
}

void decode_extract(Decoder& d) {
  const Type type = take_word_type(d);
  d.write(0, d.apply(extractor(type), {d.read(1, type), d.read(2, kU32), d.read(3, kU32)}), type);
}

void decode_extend(Decoder& d) {
  const Type type = d.take_one({"u32", "s32"}) == 0 ? kU32 : kS32;
  d.write(0, d.apply(extractor(type), {d.read(1, type), {}, read_amount(d, 2, take_clamp(d))}),
          type);
}

void decode_insert(Decoder& d) {
  const Type type = take_word_type(d);
  const Op& op = type.is_wide() ? lanewise<insert_field<u64>> : lanewise<insert_field<u32>>;
  d.write(0, d.apply(op, {d.read(1, type), d.read(2, type), d.read(3, kU32), d.read(4, kU32)}),
          type);
}

void decode_mask(Decoder& d) {
  d.take_one({"b32"});
  const bool clamps = take_clamp(d);
  d.write(0,
          d.apply(lanewise<insert_field<u32>>,
                  {d.constant(~0U), {}, read_amount(d, 1, clamps), read_amount(d, 2, clamps)}),
          kB32);
}

}  // namespace

const Op ops::move = lanewise<identity>;
const Op ops::bit_and = lanewise<sim::bit_and<u32>>;
const Op ops::bit_or = lanewise<sim::bit_or<u32>>;
const Op ops::bit_xor = lanewise<sim::bit_xor<u32>>;
const Op ops::bit_not = lanewise<sim::bit_not<u32>>;
const Op ops::shift_left = lanewise<sim::shift_left<u32>>;
const Op ops::shift_right = lanewise<sim::shift_right<u32>>;
const Op ops::shift_right_signed = lanewise<sim::shift_right_signed<s32>>;
const Op ops::sign_extend = lanewise<sim::sign_extend>;
const Op ops::pack_halves = lanewise<sim::pack_halves>;

std::span<const Opcode> bit_opcodes() {
  constexpr InstructionClass kClass = KERNSMITH_SIM_INTEGER;
  static constexpr Opcode kOpcodes[] = {
      {"and", [](Decoder& d) { decode_logic(d, ops::bit_and, lanewise<bit_and<u64>>); }, kClass},
      {"or", [](Decoder& d) { decode_logic(d, ops::bit_or, lanewise<bit_or<u64>>); }, kClass},
      {"xor", [](Decoder& d) { decode_logic(d, ops::bit_xor, lanewise<bit_xor<u64>>); }, kClass},
      {"not", [](Decoder& d) { decode_logic(d, ops::bit_not, lanewise<bit_not<u64>>); }, kClass},
      {"cnot", decode_logical_not, kClass},
      {"shl", decode_shift_left, kClass},
      {"shr", decode_shift_right, kClass},
      {"shf", decode_funnel_shift, kClass},
      {"lop3", decode_look_up, kClass},
      {"prmt", decode_permute, kClass},
      {"popc", decode_count_ones, kClass},
      {"clz", decode_count_zeros, kClass},
      {"bfind", decode_find_top_bit, kClass},
      {"fns", decode_find_nth, kClass},
      {"brev", decode_reverse, kClass},
      {"bfe", decode_extract, kClass},
      {"bfi", decode_insert, kClass},
      {"szext", decode_extend, kClass},
      {"bmsk", decode_mask, kClass},
  };
  return kOpcodes;
}

}  // namespace ks::sim
