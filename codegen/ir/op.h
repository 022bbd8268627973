#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "codegen/ir/dtype.h"

namespace ks {

// The primitive pointwise ops. Each is a function of the same name in the templates. Everything
// else that a descriptor can say is composed from these.
// clang-format off
enum class Op : std::uint8_t {
  Copy, Cast, Bitcast, Where,
  Add, Sub, Mul, Div, Fmod, Pow, Neg, Abs, Minimum, Maximum,
  And, Or, Xor, Not, ShiftLeft, ShiftRight,
  Eq, Ne, Lt, Le,
  Floor, Ceil, Trunc, Round, Sqrt, Copysign, Fma,
  Exp, Exp2, Expm1, Log, Log2, Log10, Log1p,
  Sin, Cos, Tan, Asin, Acos, Atan, Atan2,
  Sinh, Cosh, Tanh, Asinh, Acosh, Atanh, Erf, Erfc, Erfinv,
};
// clang-format on

// How an op's result type follows from its operands, which all have one type.
enum class Typing : std::uint8_t {
  Same,
  Compare,  // The result is bool.
  Convert,  // The result type is given.
  Select,   // As Same, after a first operand that is bool.
};

struct OpInfo {
  Op op;
  std::string_view name;
  int arity;
  Typing typing;
  int categories;  // The operand types that it accepts.
  int cost;        // Rough instructions per element, for fusion.
  int ulps;        // The error allowed on floats. 0 means correctly rounded.
};

inline constexpr int kInteger = kUnsigned | kSigned;
inline constexpr int kNumber = kInteger | kReal;
inline constexpr int kBits = kBoolean | kInteger;
inline constexpr int kAnyType = kBoolean | kNumber | kStorage;

// Integer `div` truncates, and `fmod` takes the dividend's sign; a zero divisor is a fault.
// `minimum` and `maximum` pass NaN on. A storage type casts to float32, and from float32 or
// float64.
inline constexpr std::array kOps = {
    OpInfo{Op::Copy, "copy", 1, Typing::Same, kAnyType, 0, 0},
    OpInfo{Op::Cast, "cast", 1, Typing::Convert, kAnyType, 1, 0},
    OpInfo{Op::Bitcast, "bitcast", 1, Typing::Convert, kNumber | kStorage, 0, 0},
    OpInfo{Op::Where, "where", 3, Typing::Select, kAnyType, 1, 0},
    OpInfo{Op::Add, "add", 2, Typing::Same, kNumber, 1, 0},
    OpInfo{Op::Sub, "sub", 2, Typing::Same, kNumber, 1, 0},
    OpInfo{Op::Mul, "mul", 2, Typing::Same, kNumber, 1, 0},
    OpInfo{Op::Div, "div", 2, Typing::Same, kNumber, 6, 0},
    OpInfo{Op::Fmod, "fmod", 2, Typing::Same, kNumber, 10, 0},
    OpInfo{Op::Pow, "pow", 2, Typing::Same, kNumber, 40, 8},
    OpInfo{Op::Neg, "neg", 1, Typing::Same, kNumber, 1, 0},
    OpInfo{Op::Abs, "abs", 1, Typing::Same, kNumber, 1, 0},
    OpInfo{Op::Minimum, "minimum", 2, Typing::Same, kNumber, 2, 0},
    OpInfo{Op::Maximum, "maximum", 2, Typing::Same, kNumber, 2, 0},
    OpInfo{Op::And, "bitwise_and", 2, Typing::Same, kBits, 1, 0},
    OpInfo{Op::Or, "bitwise_or", 2, Typing::Same, kBits, 1, 0},
    OpInfo{Op::Xor, "bitwise_xor", 2, Typing::Same, kBits, 1, 0},
    OpInfo{Op::Not, "bitwise_not", 1, Typing::Same, kBits, 1, 0},
    OpInfo{Op::ShiftLeft, "bitwise_left_shift", 2, Typing::Same, kInteger, 1, 0},
    OpInfo{Op::ShiftRight, "bitwise_right_shift", 2, Typing::Same, kInteger, 1, 0},
    OpInfo{Op::Eq, "eq", 2, Typing::Compare, kNumber, 1, 0},
    OpInfo{Op::Ne, "ne", 2, Typing::Compare, kNumber, 1, 0},
    OpInfo{Op::Lt, "lt", 2, Typing::Compare, kNumber, 1, 0},
    OpInfo{Op::Le, "le", 2, Typing::Compare, kNumber, 1, 0},
    OpInfo{Op::Floor, "floor", 1, Typing::Same, kReal, 1, 0},
    OpInfo{Op::Ceil, "ceil", 1, Typing::Same, kReal, 1, 0},
    OpInfo{Op::Trunc, "trunc", 1, Typing::Same, kReal, 1, 0},
    OpInfo{Op::Round, "round", 1, Typing::Same, kReal, 1, 0},
    OpInfo{Op::Sqrt, "sqrt", 1, Typing::Same, kReal, 8, 0},
    OpInfo{Op::Copysign, "copysign", 2, Typing::Same, kReal, 2, 0},
    OpInfo{Op::Fma, "fma", 3, Typing::Same, kReal, 1, 0},
    OpInfo{Op::Exp, "exp", 1, Typing::Same, kReal, 15, 4},
    OpInfo{Op::Exp2, "exp2", 1, Typing::Same, kReal, 15, 4},
    OpInfo{Op::Expm1, "expm1", 1, Typing::Same, kReal, 20, 4},
    OpInfo{Op::Log, "log", 1, Typing::Same, kReal, 20, 4},
    OpInfo{Op::Log2, "log2", 1, Typing::Same, kReal, 20, 4},
    OpInfo{Op::Log10, "log10", 1, Typing::Same, kReal, 20, 4},
    OpInfo{Op::Log1p, "log1p", 1, Typing::Same, kReal, 25, 4},
    OpInfo{Op::Sin, "sin", 1, Typing::Same, kReal, 25, 4},
    OpInfo{Op::Cos, "cos", 1, Typing::Same, kReal, 25, 4},
    OpInfo{Op::Tan, "tan", 1, Typing::Same, kReal, 40, 8},
    OpInfo{Op::Asin, "asin", 1, Typing::Same, kReal, 40, 4},
    OpInfo{Op::Acos, "acos", 1, Typing::Same, kReal, 40, 4},
    OpInfo{Op::Atan, "atan", 1, Typing::Same, kReal, 40, 4},
    OpInfo{Op::Atan2, "atan2", 2, Typing::Same, kReal, 40, 4},
    OpInfo{Op::Sinh, "sinh", 1, Typing::Same, kReal, 40, 4},
    OpInfo{Op::Cosh, "cosh", 1, Typing::Same, kReal, 40, 4},
    OpInfo{Op::Tanh, "tanh", 1, Typing::Same, kReal, 20, 4},
    OpInfo{Op::Asinh, "asinh", 1, Typing::Same, kReal, 40, 4},
    OpInfo{Op::Acosh, "acosh", 1, Typing::Same, kReal, 40, 4},
    OpInfo{Op::Atanh, "atanh", 1, Typing::Same, kReal, 40, 4},
    OpInfo{Op::Erf, "erf", 1, Typing::Same, kReal, 20, 4},
    OpInfo{Op::Erfc, "erfc", 1, Typing::Same, kReal, 40, 8},
    OpInfo{Op::Erfinv, "erfinv", 1, Typing::Same, kReal, 100, 8},
};

constexpr const OpInfo& info(Op op) { return kOps[static_cast<std::size_t>(op)]; }

static_assert(
    [] {
      for (const OpInfo& entry : kOps) {
        if (&info(entry.op) != &entry) return false;
      }
      return true;
    }(),
    "kOps must follow the order of Op");

}  // namespace ks
