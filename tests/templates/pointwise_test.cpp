// Every lane-by-lane operation against scalar arithmetic in higher precision.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>

#include "suite.h"

namespace ks::packet_test {
namespace {

class Pointwise : public Suite {
 protected:
  template <class F>
  static Oracle by_lane(F f) {
    return [f](const Inputs& in, int i) { return Value(f(in.a[i], in.b[i])); };
  }

  template <class F>
  void add_integer(const Type& type, const std::string& code, F f) {
    add({.code = code, .in = type, .expected = by_lane([=](Value a, Value b) {
                                     return type.wrap(f(Integer(a), Integer(b)));
                                   })});
  }

  template <class F>
  void add_exact(const Type& in, const Type& out, const std::string& code, F f) {
    add({.code = code, .in = in, .out = out, .expected = by_lane(f)});
  }

  // Arithmetic in the type itself, since rounding twice would not give IEEE's answer.
  template <class T>
  void add_ieee(const Type& type) {
    add_exact(type, type, "add(a, b)", [](T a, T b) { return a + b; });
    add_exact(type, type, "sub(a, b)", [](T a, T b) { return a - b; });
    add_exact(type, type, "mul(a, b)", [](T a, T b) { return a * b; });
    add_exact(type, type, "div(a, b)", [](T a, T b) { return a / b; });
    add_exact(type, type, "sqrt(a)", [](T a, T) { return std::sqrt(a); });
    add({.code = "fma(a, b, c)", .in = type, .expected = [](const Inputs& in, int i) {
           return std::fma(T(in.a[i]), T(in.b[i]), T(in.c[i]));
         }});
  }
};

Integer product(Integer a, Integer b) { return std::uint64_t(a) * std::uint64_t(b); }

Integer power(Integer base, Integer exponent) {
  if (exponent < 0) return base * base == 1 ? power(base, -exponent) : 0;
  if (exponent == 0) return 1;
  return product(power(product(base, base), exponent / 2), exponent % 2 == 1 ? base : 1);
}

Value converted(const Type& from, const Type& to, Value value) {
  if (to == kBool) return value != 0;
  if (!to.is_integer()) return to.round(value);
  if (from.mantissa == 0) return to.wrap(Integer(value));
  if (std::isnan(value)) return 0;
  const Type& range = to.bytes < 4 ? kInt32 : to;
  const Value least = range.kind == Type::Kind::Signed ? -std::ldexp(1.0L, range.bits() - 1) : 0;
  return to.wrap(Integer(std::clamp(value, least, least + std::ldexp(1.0L, range.bits()) - 1)));
}

Values every_value(const Type& type) {
  Values values;
  for (std::uint32_t code = 0; code < 1U << type.bits(); ++code) {
    values.push_back(type.read(reinterpret_cast<const std::byte*>(&code)));
  }
  return values;
}

// The floats at and next to the ties between a storage type's values, and special values.
Values hard_to_round(const Type& type) {
  std::mt19937_64 random(1);
  Values values = kFloat32.special_values();
  const auto add_ties = [&](Value value) {
    if (!std::isfinite(value)) return;
    const Value tie = value + std::copysign(type.ulp(value) / 2, value);
    values.insert(values.end(), {value, tie, tie - kFloat32.ulp(tie), tie + kFloat32.ulp(tie)});
  };
  for (const Value value : type.special_values()) add_ties(value);
  while (values.size() < 2 * kCount) add_ties(type.random_value(random));
  values.resize(2 * kCount);
  return values;
}

TEST_P(Pointwise, IntegersWrapAndAreTotal) {
  for (const Type& t : kIntegers) {
    const auto left = [=](Integer a, Integer n) {
      return n < 0 || n >= t.bits() ? 0 : product(a, Integer{1} << n);
    };
    const auto right = [=](Integer a, Integer n) { return a >> (n < 0 || n >= t.bits() ? 64 : n); };
    add_integer(t, "add(a, b)", std::plus());
    add_integer(t, "sub(a, b)", std::minus());
    add_integer(t, "mul(a, b)", product);
    add_integer(t, "div(a, b)", [](auto a, auto b) { return b == 0 ? 0 : a / b; });
    add_integer(t, "fmod(a, b)", [](auto a, auto b) { return b == 0 ? 0 : a % b; });
    add_integer(t, "pow(a, b)", power);
    add_integer(t, "bitwise_xor(abs(a), neg(b))",
                [](auto a, auto b) { return (a < 0 ? -a : a) ^ -b; });
    add_integer(t, "sub(maximum(a, b), minimum(a, b))",
                [](auto a, auto b) { return a < b ? b - a : a - b; });
    add_integer(t, "sub(bitwise_or(a, b), bitwise_and(a, bitwise_not(b)))",
                [](auto a, auto b) { return (a | b) - (a & ~b); });
    add_integer(t, "bitwise_left_shift(a, b)", left);
    add_integer(t, "bitwise_right_shift(a, b)", right);
    // Constants take other paths.
    add_integer(t, "add(div(a, splat<T, N>(7)), fmod(b, splat<T, N>(10)))",
                [](auto a, auto b) { return a / 7 + b % 10; });
    add_integer(
        t, "add(bitwise_left_shift(a, splat<T, N>(3)), bitwise_right_shift(b, splat<T, N>(5)))",
        [=](auto a, auto b) { return left(a, 3) + right(b, 5); });
  }
  for (int k = 0; k < 3; ++k) {
    add_integer(kUint32, "reverse_bits(a)", [](Integer a, Integer) {
      Integer reversed = 0;
      for (int bit = 0; bit < 32; ++bit) reversed |= (a >> bit & 1) << (31 - bit);
      return reversed;
    });
  }
  check();
}

TEST_P(Pointwise, FloatsAreIeee) {
  add_ieee<float>(kFloat32);
  add_ieee<double>(kFloat64);
  for (const Type& t : kFloats) {
    add_exact(t, t, "neg(a)", [](Value a, Value) { return -a; });
    add_exact(t, t, "abs(a)", [](Value a, Value) { return std::fabs(a); });
    add_exact(t, t, "floor(a)", [](Value a, Value) { return std::floor(a); });
    add_exact(t, t, "ceil(a)", [](Value a, Value) { return std::ceil(a); });
    add_exact(t, t, "trunc(a)", [](Value a, Value) { return std::trunc(a); });
    add_exact(t, t, "round(a)", [](Value a, Value) { return std::rint(a); });
    add_exact(t, t, "copysign(a, b)", [](Value a, Value b) { return std::copysign(a, b); });
    add_exact(t, t, "fmod(a, b)", [](Value a, Value b) { return std::fmod(a, b); });
    add({.code = "minimum(a, b)",
         .in = t,
         .expected = by_lane([](Value a, Value b) { return a < b || std::isnan(a) ? a : b; }),
         .any_zero = true});
    add({.code = "maximum(a, b)",
         .in = t,
         .expected = by_lane([](Value a, Value b) { return a > b || std::isnan(a) ? a : b; }),
         .any_zero = true});
  }
  check();
}

TEST_P(Pointwise, MasksStandInForBools) {
  for (const Type& t : kNumbers) {
    add_exact(
        t, kUint8,
        "const auto two = splat<uint8, N>(2);"
        "auto bits = cast<uint8>(eq(a, b));"
        "bits = add(mul(bits, two), cast<uint8>(ne(a, b)));"
        "bits = add(mul(bits, two), cast<uint8>(lt(a, b)));"
        "store<kOutAlign>(out, add(mul(bits, two), cast<uint8>(le(a, b))));",
        [](Value a, Value b) { return (a == b) * 8 + (a != b) * 4 + (a < b) * 2 + (a <= b); });
    add_exact(t, t, "where(lt(a, b), b, a)", [](Value a, Value b) { return a < b ? b : a; });
  }
  for (const Type& t : {kInt8, kInt16, kInt32, kInt64}) {
    // A mask of T's width, one of 4-byte lanes, and true bools.
    const std::string masks =
        "const auto x = lt(a, b); const auto y = lt(cast<float32>(a), Vec<float32, N>{});"
        "const auto z = cast<bool>(b); store<kOutAlign>(out, ";
    add_exact(
        t, kBool,
        masks + "bitwise_xor(bitwise_and(x, y), bitwise_or(bitwise_not(z), bitwise_not(y))));",
        [](Value a, Value b) { return (a < b && a < 0) != (b == 0 || a >= 0); });
    add_exact(t, kFloat32, masks + "cast<float32>(where(y, x, z)));",
              [](Value a, Value b) { return a < 0 ? a < b : b != 0; });
    add_exact(t, kInt16,
              masks + "where(z, cast<int16>(x), where(x, splat<int16, N>(-7), cast<int16>(y))));",
              [](Value a, Value b) { return b != 0  ? a < b
                                            : a < b ? -7
                                                    : a < 0; });
    const int n = next_lanes(t.bytes);
    add({.code = "const auto m = lt(a, b);"
                 "*out = any(m) + 2 * all(m) + 4 * all(cast<bool>(m)) + 8 * lane(m, N - 1) +"
                 "16 * any(broadcast<8>(shuffle<0>(m)));",
         .in = t,
         .out = kUint8,
         .lanes = n,
         .out_lanes = 1,
         .expected = [=](const Inputs& in, int q) {
           const auto holds = [&](int i) { return in.a[q * n + i] < in.b[q * n + i]; };
           int count = 0;
           for (int i = 0; i < n; ++i) count += holds(i);
           return (count > 0) + 6 * (count == n) + 8 * holds(n - 1) + 16 * holds(0);
         }});
  }
  check();
}

TEST_P(Pointwise, CastsFollowOneRule) {
  std::vector<Type> types(kNumbers.begin(), kNumbers.end());
  types.push_back(kBool);
  for (const Type& from : types) {
    for (const Type& to : types) {
      add_exact(from, to, "cast<Out>(a)", [=](Value a, Value) { return converted(from, to, a); });
    }
  }
  check();
}

// Nearly every machine has its own code for these.
TEST_P(Pointwise, StorageTypesRoundToEven) {
  for (const Type& t : kStorage) {
    const Oracle same = by_lane([](Value a, Value) { return a; });
    const Oracle rounded = by_lane([=](Value a, Value) { return t.round(a); });
    const Values hard = hard_to_round(t);
    add({.code = "cast<Out>(a)",
         .in = t,
         .out = kFloat32,
         .expected = same,
         .everywhere = t.bytes == 1,
         .a = every_value(t)});
    add({.code = "cast<Out>(a)",
         .in = kFloat32,
         .out = t,
         .lanes = GetParam().packet_bytes / 4,
         .expected = rounded,
         .everywhere = true,
         .a = hard});
    add({.code = fmt::format("round_to<{}>(a)", t.name),
         .in = kFloat32,
         .expected = rounded,
         .a = hard});
  }
  check();
}

// glibc's powl(-inf, -2^63) is infinite, where C says zero.
Value real_power(Value a, Value b) {
  return std::isinf(a) ? std::pow(double(a), double(b)) : std::pow(a, b);
}

// Newton's steps rise towards the root from zero, since erf is concave there.
Value inverse_erf(Value x) {
  const Value size = fabsl(x);
  if (!(size < 1)) return atanhl(x);
  Value y = 0;
  for (int step = 0; step < 64; ++step) {
    const Value lack = size < 0.5L ? size - erfl(y) : erfcl(y) - (1 - size);
    y += lack * expl(y * y) / (2 * std::numbers::inv_sqrtpi_v<Value>);
    if (fabsl(lack) < 1e-18L * std::min(size, 1 - size)) break;
  }
  return copysignl(y, x);
}

struct Function {
  const char* name;
  Value (*exact)(Value);
  double ulps = 4;
};

constexpr Function kFunctions[] = {
    {"exp", expl},      {"exp2", exp2l},           {"expm1", expm1l}, {"log", logl},
    {"log2", log2l},    {"log10", log10l},         {"log1p", log1pl}, {"sin", sinl},
    {"cos", cosl},      {"tan", tanl, 8},          {"asin", asinl},   {"acos", acosl},
    {"atan", atanl},    {"sinh", sinhl},           {"cosh", coshl},   {"tanh", tanhl},
    {"asinh", asinhl},  {"acosh", acoshl},         {"atanh", atanhl}, {"erf", erfl},
    {"erfc", erfcl, 8}, {"erfinv", inverse_erf, 8}};

TEST_P(Pointwise, MathIsAccurate) {
  for (const Type& t : kFloats) {
    // CUDA's functions are the same code at every width, and slow to compile.
    const int lanes = GetParam().is_cuda() ? 1 : 0;
    for (const Function& f : kFunctions) {
      add({.code = fmt::format("{}(a)", f.name),
           .in = t,
           .lanes = lanes,
           .expected = by_lane([f](Value a, Value) { return f.exact(a); }),
           .ulps = f.ulps});
    }
    add({.code = "atan2(a, b)", .in = t, .lanes = lanes, .expected = by_lane(atan2l), .ulps = 4});
    add({.code = "pow(a, b)", .in = t, .lanes = lanes, .expected = by_lane(real_power), .ulps = 8});

    Values integers;
    for (int k = -1152; k < 1152; ++k) integers.push_back(k);
    for (const char* code : {"exp2(a)", "pow(splat<T, N>(2), a)"}) {
      add({.code = code,
           .in = t,
           .expected = by_lane([=](Value k, Value) { return t.round(exp2l(k)); }),
           .a = integers});
    }
  }
  for (const char* name : {"exp", "log1p", "cos", "tanh", "erf"}) {
    add({.code = fmt::format("const auto together = {0}(a);"
                             "const auto alone = {0}(shuffle<N - 1>(a));"
                             "const T x = lane(together, N - 1), y = lane(alone, 0);"
                             "*out = x == y || (x != x && y != y);",
                             name),
         .in = kFloat32,
         .out = kBool,
         .lanes = GetParam().is_cuda() ? 2 : 8,
         .out_lanes = 1,
         .expected = [](const Inputs&, int) { return 1; }});
  }
  check();
}

KS_ON_EVERY_MACHINE(Pointwise);

}  // namespace
}  // namespace ks::packet_test
