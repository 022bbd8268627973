#include "codegen/ir/primitives.h"

#include <fmt/core.h>

#include <bit>
#include <cmath>
#include <concepts>
#include <cstring>
#include <limits>
#include <stdexcept>
#include <type_traits>
#include <utility>

#include "codegen/ir/narrow_float.h"

namespace ks {
namespace {

// A bool's byte. Unlike C++'s bool it may hold any value, as memory from outside can.
enum class Flag : std::uint8_t {};

template <class Visit>
void with_type_of(DType dtype, const Visit& visit) {
  // clang-format off
  switch (dtype) {
    case DType::Bool:       return visit(Flag{});
    case DType::Float4E2M1x2:
    case DType::UInt8:      return visit(std::uint8_t{});
    case DType::Int8:       return visit(std::int8_t{});
    case DType::UInt16:     return visit(std::uint16_t{});
    case DType::Int16:      return visit(std::int16_t{});
    case DType::UInt32:     return visit(std::uint32_t{});
    case DType::Int32:      return visit(std::int32_t{});
    case DType::UInt64:     return visit(std::uint64_t{});
    case DType::Int64:      return visit(std::int64_t{});
    case DType::Float8E4M3: return visit(Float8E4M3{});
    case DType::Float8E5M2: return visit(Float8E5M2{});
    case DType::Float8E8M0: return visit(Float8E8M0{});
    case DType::Float16:    return visit(Float16{});
    case DType::BFloat16:   return visit(BFloat16{});
    case DType::Float32:    return visit(float{});
    case DType::Float64:    return visit(double{});
  }
  // clang-format on
}

// Stores f(operands...) as an Out, for every element. `f` may take its operands as a wider type.
template <class In, class Out = In, class F>
void each(const Elementwise& work, F f) {
  const auto* a = static_cast<const In*>(work.operands[0]);
  const auto* b = static_cast<const In*>(work.operands[1]);
  const auto* c = static_cast<const In*>(work.operands[2]);
  auto* result = static_cast<std::byte*>(work.result);
  for (std::int64_t i = 0, count = work.count; i < count; ++i) {
    Out out;
    if constexpr (std::invocable<F, In>) {
      out = static_cast<Out>(f(a[i]));
    } else if constexpr (std::invocable<F, In, In>) {
      out = static_cast<Out>(f(a[i], b[i]));
    } else {
      out = static_cast<Out>(f(a[i], b[i], c[i]));
    }
    std::memcpy(result + i * sizeof(Out), &out, sizeof(Out));
  }
}

[[noreturn]] void undefined(const Elementwise& work) {
  throw std::logic_error(
      fmt::format("{} of {} has no meaning", info(work.op).name, name_of(work.operand_dtype)));
}

template <std::integral To>
To saturate(double value) {
  using Limits = std::numeric_limits<To>;
  if (std::isnan(value)) return 0;
  if (value <= static_cast<double>(Limits::min())) return Limits::min();
  if (value >= static_cast<double>(Limits::max())) return Limits::max();
  return static_cast<To>(value);
}

template <class To, class From>
To convert(From value) {
  if constexpr (std::same_as<From, Flag>) {
    return convert<To>(static_cast<std::uint8_t>(value != Flag{}));
  } else if constexpr (std::is_class_v<From>) {
    return convert<To>(value.widen());
  } else if constexpr (std::is_class_v<To>) {
    return To::from(
        static_cast<std::conditional_t<std::same_as<From, double>, double, float>>(value));
  } else if constexpr (std::same_as<To, Flag>) {
    return static_cast<Flag>(value != 0);
  } else if constexpr (std::floating_point<From> && std::integral<To>) {
    return static_cast<To>(saturate<std::conditional_t<(sizeof(To) < 4), std::int32_t, To>>(value));
  } else {
    return static_cast<To>(value);
  }
}

void cast(const Elementwise& work) {
  with_type_of(work.operand_dtype, [&]<class From>(From) {
    with_type_of(work.result_dtype, [&]<class To>(To) {
      each<From, To>(work, [](From a) { return convert<To>(a); });
    });
  });
}

template <class Word>
void select(const Elementwise& work) {
  const auto* condition = static_cast<const Flag*>(work.operands[0]);
  for (std::int64_t i = 0; i < work.count; ++i) {
    const auto* from = static_cast<const Word*>(work.operands[condition[i] != Flag{} ? 1 : 2]);
    std::memmove(static_cast<Word*>(work.result) + i, from + i, sizeof(Word));
  }
}

// Integer arithmetic is done in this type, which wraps, and then cut to the result's width.
using Wide = std::uint64_t;

template <std::integral T>
bool is_minus_one(T value) {
  return std::is_signed_v<T> && value == static_cast<T>(-1);
}

Wide wrapped_power(Wide base, Wide exponent) {
  Wide product = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) {
    if ((exponent & 1) != 0) product *= base;
  }
  return product;
}

template <std::integral T>
Wide power(T base, T exponent) {
  const bool is_fraction = std::cmp_less(exponent, 0) && base != 1 && !is_minus_one(base);
  return is_fraction ? 0 : wrapped_power(base, exponent);
}

// By bisection of the bit patterns, which are in the order of their values.
double inverse_erf(double x) {
  const double size = std::abs(x);
  if (!(size < 1)) return std::atanh(x);  // The same infinities, and NaN beyond them.
  std::uint64_t bits = 0;
  for (std::uint64_t bit = std::uint64_t{1} << 62; bit != 0 && size != 0; bit >>= 1) {
    const auto y = std::bit_cast<double>(bits | bit);
    if (size < 0.5 ? std::erf(y) <= size : std::erfc(y) >= 1 - size) bits |= bit;
  }
  return std::copysign(std::bit_cast<double>(bits), x);
}

template <class T>
void compare(const Elementwise& work) {
  // clang-format off
  switch (work.op) {
    case Op::Eq: return each<T, Flag>(work, [](T a, T b) { return a == b; });
    case Op::Ne: return each<T, Flag>(work, [](T a, T b) { return a != b; });
    case Op::Lt: return each<T, Flag>(work, [](T a, T b) { return a < b; });
    case Op::Le: return each<T, Flag>(work, [](T a, T b) { return a <= b; });
    default:     undefined(work);
  }
  // clang-format on
}

template <std::integral T>
void compute(const Elementwise& work) {
  static constexpr Wide kWidth = 8 * sizeof(T);
  const auto is = [&](auto f) { each<T>(work, f); };
  // clang-format off
  switch (work.op) {
    case Op::Add:     return is([](Wide a, Wide b) { return a + b; });
    case Op::Sub:     return is([](Wide a, Wide b) { return a - b; });
    case Op::Mul:     return is([](Wide a, Wide b) { return a * b; });
    case Op::Div:     return is([](T a, T b) -> Wide {
                        return b == 0 ? 0 : is_minus_one(b) ? -static_cast<Wide>(a) : a / b; });
    case Op::Fmod:    return is([](T a, T b) { return b == 0 || is_minus_one(b) ? 0 : a % b; });
    case Op::Pow:     return is([](T a, T b) { return power(a, b); });
    case Op::Neg:     return is([](Wide a) { return -a; });
    case Op::Abs:     return is([](T a) -> Wide { return a > 0 ? a : -static_cast<Wide>(a); });
    case Op::Minimum: return is([](T a, T b) { return std::min(a, b); });
    case Op::Maximum: return is([](T a, T b) { return std::max(a, b); });
    case Op::And:     return is([](T a, T b) { return a & b; });
    case Op::Or:      return is([](T a, T b) { return a | b; });
    case Op::Xor:     return is([](T a, T b) { return a ^ b; });
    case Op::Not:     return is([](T a) { return ~a; });
    // A negative count is a huge one, and a huge one shifts every bit out.
    case Op::ShiftLeft:  return is([](Wide a, Wide b) { return b < kWidth ? a << b : 0; });
    case Op::ShiftRight: return is([](T a, Wide b) {
                           return b < kWidth ? a >> b : a >> (kWidth - 1) >> 1; });
    default:          return compare<T>(work);
  }
  // clang-format on
}

template <std::floating_point T>
void compute(const Elementwise& work) {
  const auto is = [&](auto f) { each<T>(work, f); };
  // clang-format off
  switch (work.op) {
    case Op::Add:      return is([](T a, T b) { return a + b; });
    case Op::Sub:      return is([](T a, T b) { return a - b; });
    case Op::Mul:      return is([](T a, T b) { return a * b; });
    case Op::Div:      return is([](T a, T b) { return a / b; });
    case Op::Fmod:     return is([](T a, T b) { return std::fmod(a, b); });
    case Op::Neg:      return is([](T a) { return -a; });
    case Op::Abs:      return is([](T a) { return std::abs(a); });
    case Op::Minimum:  return is([](T a, T b) { return std::isnan(b) || b < a ? b : a; });
    case Op::Maximum:  return is([](T a, T b) { return std::isnan(b) || b > a ? b : a; });
    case Op::Floor:    return is([](T a) { return std::floor(a); });
    case Op::Ceil:     return is([](T a) { return std::ceil(a); });
    case Op::Trunc:    return is([](T a) { return std::trunc(a); });
    case Op::Round:    return is([](T a) { return std::nearbyint(a); });
    case Op::Sqrt:     return is([](T a) { return std::sqrt(a); });
    case Op::Copysign: return is([](T a, T b) { return std::copysign(a, b); });
    case Op::Fma:      return is([](T a, T b, T c) { return std::fma(a, b, c); });
    case Op::Pow:      return is([](double a, double b) { return std::pow(a, b); });
    case Op::Exp:      return is([](double a) { return std::exp(a); });
    case Op::Exp2:     return is([](double a) { return std::exp2(a); });
    case Op::Expm1:    return is([](double a) { return std::expm1(a); });
    case Op::Log:      return is([](double a) { return std::log(a); });
    case Op::Log2:     return is([](double a) { return std::log2(a); });
    case Op::Log10:    return is([](double a) { return std::log10(a); });
    case Op::Log1p:    return is([](double a) { return std::log1p(a); });
    case Op::Sin:      return is([](double a) { return std::sin(a); });
    case Op::Cos:      return is([](double a) { return std::cos(a); });
    case Op::Tan:      return is([](double a) { return std::tan(a); });
    case Op::Asin:     return is([](double a) { return std::asin(a); });
    case Op::Acos:     return is([](double a) { return std::acos(a); });
    case Op::Atan:     return is([](double a) { return std::atan(a); });
    case Op::Atan2:    return is([](double a, double b) { return std::atan2(a, b); });
    case Op::Sinh:     return is([](double a) { return std::sinh(a); });
    case Op::Cosh:     return is([](double a) { return std::cosh(a); });
    case Op::Tanh:     return is([](double a) { return std::tanh(a); });
    case Op::Asinh:    return is([](double a) { return std::asinh(a); });
    case Op::Acosh:    return is([](double a) { return std::acosh(a); });
    case Op::Atanh:    return is([](double a) { return std::atanh(a); });
    case Op::Erf:      return is([](double a) { return std::erf(a); });
    case Op::Erfc:     return is([](double a) { return std::erfc(a); });
    case Op::Erfinv:   return is([](double a) { return inverse_erf(a); });
    default:           return compare<T>(work);
  }
  // clang-format on
}

}  // namespace

void apply(const Elementwise& work) {
  if (work.count == 0) return;
  const int bytes = size_of(work.operand_dtype);
  if (work.op == Op::Copy || work.op == Op::Bitcast) {
    std::memmove(work.result, work.operands[0], work.count * bytes);
  } else if (work.op == Op::Cast) {
    cast(work);
  } else if (work.op == Op::Where) {
    with_word_of(bytes, [&]<class Word>(Word) { select<Word>(work); });
  } else if (work.operand_dtype == DType::Bool && work.op == Op::Not) {
    each<Flag>(work, [](Flag a) { return a == Flag{}; });
  } else {
    with_type_of(work.operand_dtype, [&]<class T>(T) {
      if constexpr (std::is_class_v<T>) {
        undefined(work);
      } else {
        compute<std::conditional_t<std::same_as<T, Flag>, std::uint8_t, T>>(work);
      }
    });
  }
}

}  // namespace ks
