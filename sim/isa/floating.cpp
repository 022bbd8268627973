// Floating-point arithmetic. 16-bit types are computed in float, which has enough spare bits for
// the second rounding to be harmless. Approximate instructions give a nearly exact answer, within
// their specified error but not bit for bit a GPU's.
#include <algorithm>
#include <cmath>

#include "sim/isa/narrow_float.h"

namespace ks::sim {
namespace {

template <typename T>
T add(T a, T b) {
  return a + b;
}
template <typename T>
T subtract(T a, T b) {
  return a - b;
}
template <typename T>
T multiply(T a, T b) {
  return a * b;
}
template <typename T>
T divide(T a, T b) {
  return a / b;
}
template <typename T>
T fused(T a, T b, T c) {
  return std::fma(a, b, c);
}
template <typename T>
T reciprocal(T a) {
  return 1 / a;
}
template <typename T>
T square_root(T a) {
  return std::sqrt(a);
}
template <typename T>
T inverse_root(T a) {
  return static_cast<T>(1 / std::sqrt(double{a}));
}
float sine(float a) { return std::sin(a); }
float cosine(float a) { return std::cos(a); }
float logarithm2(float a) { return std::log2(a); }
float hyperbolic_tangent(float a) { return std::tanh(a); }

float divide_approximately(float a, float b) {
  return std::fabs(b) > 0x1p126F ? a * std::copysign(0.0F, b) : a / b;
}

// A Taylor series and not exp2f, because softmax and activations spend their time here.
float exponential2(float a) {
  constexpr double kRoundingShift = 0x1.8p52;
  const double x = a < -200 ? -200 : a > 200 ? 200 : a;
  const double shifted = x + kRoundingShift;
  const double r = (x - (shifted - kRoundingShift)) * 0.6931471805599453;
  const double tail =
      1. / 24 + r * (1. / 120 + r * (1. / 720 + r * (1. / 5040 + r * (1. / 40320))));
  const double series = 1 + r * (1 + r * (1. / 2 + r * (1. / 6 + r * tail)));
  return static_cast<float>(series *
                            std::bit_cast<double>((std::bit_cast<u64>(shifted) + 1023) << 52));
}

// The fused product of 16-bit numbers, rounded to odd so that it can be rounded again.
float fused_to_odd(float a, float b, float c) {
  const double product = double{a} * b;
  const double sum = product + c;
  const double from_c = sum - product;
  const double lost = (product - (sum - from_c)) + (c - from_c);
  const auto rounded = static_cast<float>(sum);
  const auto error = (sum - rounded) + lost;
  const u32 inexact = error < 0 || error > 0 ? 1 : 0;
  const u32 overshot = inexact & ((error < 0) == (sum > 0) ? 1 : 0);
  return std::bit_cast<float>((std::bit_cast<u32>(rounded) - overshot) | inexact);
}

// NaN loses to a number, and -0 is less than +0.
template <typename T, typename Bits>
T minimum(T a, T b) {
  const T either_sign = std::bit_cast<T>(std::bit_cast<Bits>(a) | std::bit_cast<Bits>(b));
  return a == b ? either_sign : a < b || b != b ? a : b;
}

template <typename T, typename Bits>
T maximum(T a, T b) {
  const T both_signs = std::bit_cast<T>(std::bit_cast<Bits>(a) & std::bit_cast<Bits>(b));
  return a == b ? both_signs : a > b || b != b ? a : b;
}

float propagate_nan(float result, float a, float b) { return a != a || b != b ? NAN : result; }

template <typename T>
bool has_class(T a, u32 classes) {
  const int position = std::isnan(a)                        ? 0
                       : std::isinf(a)                      ? 1
                       : std::fpclassify(a) == FP_SUBNORMAL ? 2
                                                            : 3;
  return (classes >> position & 1) != 0;
}

// Applies `compute` to the operands of each element as floats (or doubles), and handles the
// modifiers that act before and after any operation.
template <typename Compute>
void elementwise(Decoder& d, Type type, unsigned arity, Compute compute) {
  const Type element = type.element();
  const bool flushes = !type.is_wide() && d.take("ftz");
  const bool saturates = !type.is_wide() && d.take("sat");
  const bool rectifies = element.bits == 16 && d.take("relu");
  std::array<Value, 2> results;
  for (unsigned index = 0; index < type.count; ++index) {
    std::array<Value, 3> arguments;
    for (unsigned i = 0; i < arity; ++i) {
      Value argument = element_of(d, d.read(i + 1, type), element, index);
      if (flushes) argument = flush_subnormal(d, argument, element);
      arguments[i] = to_float(d, argument, element);
    }
    Value result = compute(arguments);
    if (saturates) result = saturate_float(d, result, kF32);
    if (rectifies) result = rectify_float(d, result);
    if (!type.is_wide()) result = from_float(d, result, element);
    results[index] = flushes ? flush_subnormal(d, result, element) : result;
  }
  d.write(0, type.count == 1 ? results[0] : d.apply(ops::pack_halves, {results[0], results[1]}),
          type);
}

Type take_float_type(Decoder& d) {
  const Type type = d.take_type();
  if (type.is_wide()) d.set_class(KERNSMITH_SIM_DOUBLE);
  if (type.kind == Type::Bfloat) d.require_sm(80);
  return type;
}

void arithmetic(Decoder& d, unsigned arity, const Op& single, const Op& twice,
                const Op& half = {}) {
  const Type type = take_float_type(d);
  const bool is_half = type.element().bits == 16;
  const Op& op = type.is_wide() ? twice : is_half ? half : single;
  d.expect(op.run != nullptr, "another type");
  const Rounding rounding = d.take_rounding().value_or(Rounding::Nearest);
  d.expect(!is_half || rounding == Rounding::Nearest, "rounding to nearest");
  elementwise(d, type, arity, [&](const std::array<Value, 3>& x) {
    if (arity == 1) return d.apply(op, {x[0]}, rounding);
    return arity == 2 ? d.apply(op, {x[0], x[1]}, rounding)
                      : d.apply(op, {x[0], x[1], x[2]}, rounding);
  });
}

template <auto kSingle, auto kDouble>
void decode_binary(Decoder& d) {
  arithmetic(d, 2, lanewise<kSingle>, lanewise<kDouble>, lanewise<kSingle>);
}

void decode_fused(Decoder& d) {
  arithmetic(d, 3, lanewise<fused<float>>, lanewise<fused<double>>, lanewise<fused_to_odd>);
}

void decode_divide(Decoder& d) {
  const bool approximate = d.take_any({"approx", "full"}) == 0;
  arithmetic(d, 2, approximate ? lanewise<divide_approximately> : lanewise<divide<float>>,
             lanewise<divide<double>>);
}

template <auto kFunction>
void decode_approximate(Decoder& d) {
  d.take_one({"approx"});
  arithmetic(d, 1, lanewise<kFunction>, {}, lanewise<kFunction>);
}

// rcp.approx.ftz.f64 and rsqrt.approx.ftz.f64 read and write only the high word.
template <auto kFunction>
u64 on_high_word(u32 high) {
  const auto flushed = [](u32 word) {
    return u64{(word & 0x7ff00000) == 0 ? word & 0x80000000 : word} << 32;
  };
  const double result = kFunction(std::bit_cast<double>(flushed(high)));
  return flushed(std::isnan(result) ? kCanonicalNan
                                    : static_cast<u32>(std::bit_cast<u64>(result) >> 32));
}

template <auto kSingle, auto kDouble>
void decode_root(Decoder& d) {
  if (d.take("approx") && d.has_modifier("f64") && d.take("ftz")) {
    const Type type = take_float_type(d);
    return d.write(0, d.apply(lanewise<on_high_word<kDouble>>, {{d.read(1, type).high}}), type);
  }
  arithmetic(d, 1, lanewise<kSingle>, lanewise<kDouble>);
}

void extremum(Decoder& d, const Op& single, const Op& twice) {
  const Type type = take_float_type(d);
  const bool propagates = !type.is_wide() && d.take("NaN");
  if (propagates || type.element().bits == 16) d.require_sm(80);
  const unsigned arity = type == kF32 && d.operand_count() == 4 ? 3 : 2;
  elementwise(d, type, arity, [&](const std::array<Value, 3>& x) {
    Value best = x[0];
    for (unsigned i = 1; i < arity; ++i) {
      const Value next = d.apply(type.is_wide() ? twice : single, {best, x[i]});
      best = propagates ? d.apply(lanewise<propagate_nan>, {next, best, x[i]}) : next;
    }
    return best;
  });
}

void decode_minimum(Decoder& d) {
  extremum(d, lanewise<minimum<float, u32>>, lanewise<minimum<double, u64>>);
}
void decode_maximum(Decoder& d) {
  extremum(d, lanewise<maximum<float, u32>>, lanewise<maximum<double, u64>>);
}

// abs, neg and copysign touch only the sign bit, even of a NaN.
void decode_sign(Decoder& d) {
  const Type type = take_float_type(d);
  const bool copies = d.opcode() == "copysign";
  const auto top_word = [&](Value value) { return Value{type.is_wide() ? value.high : value.low}; };
  const u32 signs = type.element().bits == 16 ? 0x80008000 : 0x80000000;
  Value a = d.read(copies ? 2 : 1, type);
  if (type.count == 1 && d.take("ftz")) a = flush_subnormal(d, a, type);
  Value top = d.opcode() == "neg" ? d.apply(ops::bit_xor, {top_word(a), d.constant(signs)})
                                  : d.apply(ops::bit_and, {top_word(a), d.constant(~signs)});
  if (copies) {
    top = d.apply(ops::bit_or,
                  {top, d.apply(ops::bit_and, {top_word(d.read(1, type)), d.constant(signs)})});
  }
  d.write(0, type.is_wide() ? Value{a.low, top.low} : top, type);
}

void decode_test(Decoder& d) {
  // Bits for NaN, infinity, subnormal, and normal or zero.
  static constexpr u32 kClasses[] = {0b1100, 0b0010, 0b1110, 0b0001, 0b1000, 0b0100};
  const int test =
      d.take_one({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  const Type type = d.take_one({"f32", "f64"}) == 0 ? kF32 : kF64;
  const Op& op = type.is_wide() ? lanewise<has_class<double>> : lanewise<has_class<float>>;
  d.write(0, d.apply(op, {d.read(1, type), d.constant(kClasses[test])}), kPred);
}

}  // namespace

std::span<const Opcode> float_opcodes() {
  constexpr InstructionClass kPlain = KERNSMITH_SIM_FLOAT;
  constexpr InstructionClass kSpecial = KERNSMITH_SIM_SPECIAL;
  static constexpr Opcode kOpcodes[] = {
      {"add", decode_binary<add<float>, add<double>>, kPlain},
      {"sub", decode_binary<subtract<float>, subtract<double>>, kPlain},
      {"mul", decode_binary<multiply<float>, multiply<double>>, kPlain},
      {"fma", decode_fused, kPlain},
      {"mad", decode_fused, kPlain},
      {"min", decode_minimum, kPlain},
      {"max", decode_maximum, kPlain},
      {"abs", decode_sign, kPlain},
      {"neg", decode_sign, kPlain},
      {"copysign", decode_sign, kPlain},
      {"testp", decode_test, kPlain},
      {"div", decode_divide, kSpecial},
      {"rcp", decode_root<reciprocal<float>, reciprocal<double>>, kSpecial},
      {"sqrt", decode_root<square_root<float>, square_root<double>>, kSpecial},
      {"rsqrt", decode_root<inverse_root<float>, inverse_root<double>>, kSpecial},
      {"sin", decode_approximate<sine>, kSpecial},
      {"cos", decode_approximate<cosine>, kSpecial},
      {"lg2", decode_approximate<logarithm2>, kSpecial},
      {"ex2", decode_approximate<exponential2>, kSpecial},
      {"tanh", decode_approximate<hyperbolic_tangent>, kSpecial},
  };
  return kOpcodes;
}

}  // namespace ks::sim
