// Integer arithmetic. 16-bit instructions run as 32-bit ones on extended operands.
#include <algorithm>
#include <limits>

#include "sim/isa/decoder.h"

namespace ks::sim {
namespace {

__extension__ using s128 = __int128;
__extension__ using u128 = unsigned __int128;

u32 add(u32 a, u32 b) { return a + b; }
template <typename T>
T subtract(T a, T b) {
  return a - b;
}
template <typename T>
T multiply(T a, T b) {
  return a * b;
}
template <typename T>
T minimum(T a, T b) {
  return a < b ? a : b;
}
template <typename T>
T maximum(T a, T b) {
  return a < b ? b : a;
}
Words add_words(Words a, Words b) {
  const u32 low = a.low + b.low;
  return {low, a.high + b.high + (low < a.low ? 1 : 0)};
}

template <typename T, typename Wide>
T multiply_high(T a, T b) {
  return static_cast<T>(Wide{a} * b >> (8 * sizeof(T)));
}

template <typename T, typename Wide>
Words multiply_wide(T a, T b) {
  return {static_cast<u32>(a) * static_cast<u32>(b),
          static_cast<u32>(multiply_high<T, Wide>(a, b))};
}

template <typename T>
T negate(T a) {
  return static_cast<T>(0 - static_cast<std::make_unsigned_t<T>>(a));
}

template <typename T>
T absolute(T a) {
  return a < 0 ? negate(a) : a;
}

// PTX leaves division by zero unspecified; all ones is what GPUs give.
template <typename T>
T divide(T a, T b) {
  if (b == 0) return static_cast<T>(-1);
  return std::is_signed_v<T> && b == static_cast<T>(-1) ? negate(a) : a / b;
}

template <typename T>
T remainder(T a, T b) {
  if (b == 0) return static_cast<T>(-1);
  return std::is_signed_v<T> && b == static_cast<T>(-1) ? 0 : a % b;
}

s32 saturate(s64 value) {
  return static_cast<s32>(
      std::clamp<s64>(value, std::numeric_limits<s32>::min(), std::numeric_limits<s32>::max()));
}
s32 add_saturated(s32 a, s32 b) { return saturate(s64{a} + b); }
s32 subtract_saturated(s32 a, s32 b) { return saturate(s64{a} - b); }

template <typename T>
u32 carry_of_sum(T a, T b, u32 carry) {
  return a + b < a || a + b + carry < carry;
}
template <typename T>
u32 borrow_of_difference(T a, T b, u32 borrow) {
  return a < b || a - b < borrow;
}

u32 middle_word(u64 product) { return static_cast<u32>(product >> 16); }

// `signs` has bit 0 for a, and bit 1 for b.
template <unsigned kBitsOfA>
u32 dot_product(u32 a, u32 b, u32 c, u32 signs) {
  const auto field = [](u32 word, unsigned i, unsigned bits, u32 is_signed) {
    const u32 top = word << (32 - bits - i * bits);
    return is_signed != 0 ? static_cast<u32>(static_cast<s32>(top) >> (32 - bits))
                          : top >> (32 - bits);
  };
  for (unsigned i = 0; i < 32 / kBitsOfA; ++i) {
    c += field(a, i, kBitsOfA, signs & 1) * field(b, i, 8, signs & 2);
  }
  return c;
}

struct TypedOps {
  Op unsigned32, signed32, unsigned64, signed64;

  const Op& operator[](Type type) const {
    if (type.is_wide()) return type.is_signed() ? signed64 : unsigned64;
    return type.is_signed() ? signed32 : unsigned32;
  }
};

constexpr TypedOps by_width(Op narrow, Op wide) { return {narrow, narrow, wide, wide}; }

constexpr TypedOps kAdd = by_width(lanewise<add>, lanewise<add_words>);
constexpr TypedOps kSubtract = by_width(lanewise<subtract<u32>>, lanewise<subtract<u64>>);
constexpr TypedOps kMultiply = by_width(lanewise<multiply<u32>>, lanewise<multiply<u64>>);
constexpr TypedOps kCarry = by_width(lanewise<carry_of_sum<u32>>, lanewise<carry_of_sum<u64>>);
constexpr TypedOps kBorrow =
    by_width(lanewise<borrow_of_difference<u32>>, lanewise<borrow_of_difference<u64>>);
constexpr TypedOps kMultiplyHigh{
    lanewise<multiply_high<u32, u64>>, lanewise<multiply_high<s32, s64>>,
    lanewise<multiply_high<u64, u128>>, lanewise<multiply_high<s64, s128>>};
constexpr TypedOps kMultiplyWide{lanewise<multiply_wide<u32, u64>>,
                                 lanewise<multiply_wide<s32, s64>>};
constexpr TypedOps kMinimum{lanewise<minimum<u32>>, lanewise<minimum<s32>>, lanewise<minimum<u64>>,
                            lanewise<minimum<s64>>};
constexpr TypedOps kMaximum{lanewise<maximum<u32>>, lanewise<maximum<s32>>, lanewise<maximum<u64>>,
                            lanewise<maximum<s64>>};
constexpr TypedOps kDivide{lanewise<divide<u32>>, lanewise<divide<s32>>, lanewise<divide<u64>>,
                           lanewise<divide<s64>>};
constexpr TypedOps kRemainder{lanewise<remainder<u32>>, lanewise<remainder<s32>>,
                              lanewise<remainder<u64>>, lanewise<remainder<s64>>};

// Writes a + b or a - b, with the carry flag if the instruction reads (addc) or sets (.cc) it.
void write_sum(Decoder& d, Value a, Value b, Type type, bool subtracts) {
  const bool carries_in = d.opcode().ends_with('c');
  const Value carry{carries_in ? d.builder().carry() : kZeroRow};
  std::optional<Value> carry_out;
  if (d.take("cc")) carry_out = d.apply((subtracts ? kBorrow : kCarry)[type], {a, b, carry});
  const Op& op = (subtracts ? kSubtract : kAdd)[type];
  Value sum = d.apply(op, {a, b});
  if (carries_in) sum = d.apply(op, {sum, carry});
  d.write(0, sum, type);
  if (carry_out) d.emit(ops::move.run, {d.builder().carry()}, {carry_out->low});
}

// Runs a binary op on a type, or on each half of .s16x2 and .u16x2.
void decode_binary(Decoder& d, const TypedOps& op, bool relu = false) {
  const auto one = [&](Value a, Value b, Type type) {
    const Value result = d.apply(op[type], {d.extend(a, type), d.extend(b, type)});
    return relu ? d.apply(kMaximum[type], {result, {}}) : result;
  };
  if (d.has_type()) {
    const Type type = d.take_integer_type();
    d.write(0, one(d.read(1, type), d.read(2, type), type), type);
    return;
  }
  const Type half{d.take_one({"u16x2", "s16x2"}) == 0 ? Type::Unsigned : Type::Signed, 16};
  const Value a = d.read(1, kB32);
  const Value b = d.read(2, kB32);
  const auto high = [&](Value pair) { return d.apply(ops::shift_right, {pair, d.constant(16)}); };
  d.write(0, d.apply(ops::pack_halves, {one(a, b, half), one(high(a), high(b), half)}), kB32);
}

void decode_add(Decoder& d) {
  const bool subtracts = d.opcode().starts_with("sub");
  if (!d.has_type() && !subtracts) return decode_binary(d, kAdd);
  const Type type = d.take_integer_type();
  const Value a = d.read(1, type);
  const Value b = d.read(2, type);
  if (type == kS32 && d.take("sat")) {
    const Op& op = subtracts ? lanewise<subtract_saturated> : lanewise<add_saturated>;
    d.write(0, d.apply(op, {a, b}), type);
  } else {
    write_sum(d, a, b, type, subtracts);
  }
}

void decode_multiply(Decoder& d) {
  enum { Low, High, Wide };
  const int part = d.take_one({"lo", "hi", "wide"});
  const Type type = d.take_integer_type();
  const bool adds = d.opcode().starts_with("mad");
  d.expect(part != Wide || !type.is_wide(), "a type of at most 32 bits");
  const Type result{type.kind, static_cast<uint8_t>(part == Wide ? 2 * type.bits : type.bits)};
  const Value a = part == Low ? d.read(1, type) : d.read_extended(1, type);
  const Value b = part == Low ? d.read(2, type) : d.read_extended(2, type);

  Value product;
  if (part == Low || type.bits == 16) {
    product = d.apply(kMultiply[type], {a, b});
    if (part == High) product = d.apply(ops::shift_right, {product, d.constant(16)});
  } else {
    product = d.apply((part == High ? kMultiplyHigh : kMultiplyWide)[type], {a, b});
  }
  if (!adds) {
    d.write(0, product, result);
  } else if (part == High && type == kS32 && d.take("sat")) {
    d.write(0, d.apply(lanewise<add_saturated>, {product, d.read(3, type)}), type);
  } else {
    write_sum(d, product, d.read(3, result), result, false);
  }
}

void decode_multiply24(Decoder& d) {
  const bool high = d.take_one({"lo", "hi"}) == 1;
  const Type type = d.take_integer_type();
  d.expect(type.bits == 32, "a 32-bit type");
  const Type factor{type.kind, 24};
  Value result =
      d.apply(kMultiplyWide[type], {d.read_extended(1, factor), d.read_extended(2, factor)});
  if (high) result = d.apply(lanewise<middle_word>, {result});
  if (d.opcode() == "mad24") result = d.apply(kAdd[type], {result, d.read(3, type)});
  d.write(0, result, type);
}

void decode_unary(Decoder& d) {
  const Type type = d.take_integer_type();
  d.expect(type.is_signed(), "a signed type");
  const TypedOps op = d.opcode() == "abs"
                          ? by_width(lanewise<absolute<s32>>, lanewise<absolute<s64>>)
                          : by_width(lanewise<negate<u32>>, lanewise<negate<u64>>);
  d.write(0, d.apply(op[type], {d.read_extended(1, type)}), type);
}

void decode_absolute_difference(Decoder& d) {
  const Type type = d.take_integer_type();
  const Value a = d.read_extended(1, type);
  const Value b = d.read_extended(2, type);
  const Value distance =
      d.apply(kSubtract[type], {d.apply(kMaximum[type], {a, b}), d.apply(kMinimum[type], {a, b})});
  d.write(0, d.apply(kAdd[type], {distance, d.read(3, type)}), type);
}

void decode_dot_product(Decoder& d) {
  const bool pairs = d.opcode() == "dp2a";
  Value b = d.read(2, kB32);
  if (pairs && d.take_one({"lo", "hi"}) == 1) b = d.apply(ops::shift_right, {b, d.constant(16)});
  const int a_signed = d.take_one({"u32", "s32"});
  const int b_signed = d.take_one({"u32", "s32"});
  const Value signs = d.constant(a_signed + 2 * b_signed);
  const Op& op = pairs ? lanewise<dot_product<16>> : lanewise<dot_product<8>>;
  d.write(0, d.apply(op, {d.read(1, kB32), b, d.read(3, kB32), signs}), kB32);
}

}  // namespace

const Op ops::add32 = kAdd.unsigned32;
const Op ops::add64 = kAdd.unsigned64;

std::span<const Opcode> integer_opcodes() {
  constexpr InstructionClass kClass = KERNSMITH_SIM_INTEGER;
  static constexpr Opcode kOpcodes[] = {
      {"add", decode_add, kClass},
      {"addc", decode_add, kClass},
      {"sub", decode_add, kClass},
      {"subc", decode_add, kClass},
      {"mul", decode_multiply, kClass},
      {"mad", decode_multiply, kClass},
      {"madc", decode_multiply, kClass},
      {"mul24", decode_multiply24, kClass},
      {"mad24", decode_multiply24, kClass},
      {"div", [](Decoder& d) { decode_binary(d, kDivide); }, KERNSMITH_SIM_SPECIAL},
      {"rem", [](Decoder& d) { decode_binary(d, kRemainder); }, KERNSMITH_SIM_SPECIAL},
      {"min", [](Decoder& d) { decode_binary(d, kMinimum, d.take("relu")); }, kClass},
      {"max", [](Decoder& d) { decode_binary(d, kMaximum, d.take("relu")); }, kClass},
      {"abs", decode_unary, kClass},
      {"neg", decode_unary, kClass},
      {"sad", decode_absolute_difference, kClass},
      {"dp4a", decode_dot_product, kClass},
      {"dp2a", decode_dot_product, kClass},
  };
  return kOpcodes;
}

}  // namespace ks::sim
