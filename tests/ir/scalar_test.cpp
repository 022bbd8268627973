// The primitives' meanings. Expected values were observed in PyTorch, or follow IEEE 754.

#include "codegen/ir/scalar.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <vector>

#include "codegen/ir/primitives.h"

namespace ks {
namespace {

using enum DType;

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
constexpr std::int64_t kMin64 = std::numeric_limits<std::int64_t>::min();
constexpr std::int64_t kMax64 = std::numeric_limits<std::int64_t>::max();

double on_reals(Op op, DType dtype, const std::vector<double>& values) {
  std::vector<Scalar> operands;
  for (const double value : values) operands.push_back(Scalar::from_real(dtype, value));
  return evaluate(op, info(op).typing == Typing::Compare ? Bool : dtype, operands).real();
}

bool identical(double a, double b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

struct RealCase {
  Op op;
  std::vector<double> operands;
  double expected;
};

TEST(Scalar, IntegerOps) {
  struct Case {
    Op op;
    DType dtype;
    std::vector<std::int64_t> operands;
    std::int64_t expected;
  };
  const std::vector<Case> cases = {
      {Op::Add, UInt8, {200, 100}, 44},
      {Op::Sub, Int8, {-128, 1}, 127},
      {Op::Mul, UInt16, {65535, 65535}, 1},
      {Op::Mul, Int64, {kMax64, 2}, -2},
      {Op::Div, Int32, {-7, 2}, -3},
      {Op::Div, Int64, {kMin64, -1}, kMin64},
      {Op::Div, UInt8, {254, 255}, 0},
      {Op::Div, Int32, {5, 0}, 0},
      {Op::Fmod, Int32, {-7, 2}, -1},
      {Op::Fmod, Int64, {kMin64, -1}, 0},
      {Op::Pow, Int64, {3, 39}, 4052555153018976267},
      {Op::Pow, UInt8, {3, 200}, 161},
      {Op::Pow, Int32, {0, 0}, 1},
      {Op::Pow, Int32, {0, -1}, 0},
      {Op::Pow, Int32, {2, -1}, 0},
      {Op::Pow, Int32, {1, -2}, 1},
      {Op::Pow, Int8, {-1, -3}, -1},
      {Op::Pow, Int8, {-1, -2}, 1},
      {Op::Neg, UInt8, {1}, 255},
      {Op::Abs, Int8, {-128}, -128},
      {Op::Abs, Int16, {-5}, 5},
      {Op::Minimum, UInt64, {-1, 3}, 3},
      {Op::Maximum, Int8, {-1, -3}, -1},
      {Op::And, Int16, {-2, 7}, 6},
      {Op::Or, UInt8, {12, 10}, 14},
      {Op::Xor, Bool, {1, 1}, 0},
      {Op::Not, Bool, {0}, 1},
      {Op::Not, UInt8, {1}, 254},
      {Op::ShiftLeft, Int8, {5, 5}, -96},
      {Op::ShiftLeft, Int8, {5, 8}, 0},
      {Op::ShiftLeft, Int32, {5, -1}, 0},
      {Op::ShiftRight, Int8, {-5, 1}, -3},
      {Op::ShiftRight, Int8, {-5, 8}, -1},
      {Op::ShiftRight, Int64, {-5, -1}, -1},
      {Op::ShiftRight, UInt8, {200, 8}, 0},
      {Op::ShiftRight, UInt64, {-1, 64}, 0},
  };
  for (const Case& each : cases) {
    std::vector<Scalar> operands;
    for (const auto value : each.operands)
      operands.push_back(Scalar::from_integer(each.dtype, value));
    EXPECT_EQ(evaluate(each.op, each.dtype, operands).integer(), each.expected)
        << info(each.op).name << testing::PrintToString(each.operands);
  }
}

TEST(Scalar, ExactFloatOps) {
  const std::vector<RealCase> cases = {
      {Op::Add, {0x1p24, 1}, 0x1p24},
      {Op::Sub, {-0.0, 0.0}, -0.0},
      {Op::Mul, {kInf, 0}, kNaN},
      {Op::Div, {1, -0.0}, -kInf},
      {Op::Fmod, {-5.5, 2}, -1.5},
      {Op::Neg, {0.0}, -0.0},
      {Op::Abs, {-0.0}, 0.0},
      {Op::Minimum, {1, kNaN}, kNaN},
      {Op::Maximum, {kNaN, 1}, kNaN},
      {Op::Floor, {-0.5}, -1},
      {Op::Ceil, {-0.5}, -0.0},
      {Op::Trunc, {-1.5}, -1},
      {Op::Round, {2.5}, 2},
      {Op::Copysign, {2, -0.0}, -2},
      {Op::Fma, {4097, 4097, -0x1p24}, 8193},
      {Op::Pow, {-2, 3}, -8},
      {Op::Eq, {0.0, -0.0}, 1},
      {Op::Ne, {kNaN, kNaN}, 1},
      {Op::Lt, {1, 1}, 0},
      {Op::Le, {kNaN, kInf}, 0},
  };
  for (const RealCase& each : cases) {
    EXPECT_PRED2(identical, on_reals(each.op, Float32, each.operands), each.expected)
        << info(each.op).name;
  }
}

TEST(Scalar, MathFunctions) {
  const std::vector<RealCase> cases = {
      {Op::Exp, {0.75}, 2.117000016612675},         {Op::Exp2, {0.75}, 1.681792830507429},
      {Op::Expm1, {0.75}, 1.1170000166126746},      {Op::Log, {0.75}, -0.2876820724517809},
      {Op::Log2, {0.75}, -0.4150374992788438},      {Op::Log10, {0.75}, -0.12493873660829995},
      {Op::Log1p, {0.75}, 0.5596157879354227},      {Op::Sin, {0.75}, 0.6816387600233341},
      {Op::Cos, {0.75}, 0.7316888688738209},        {Op::Tan, {0.75}, 0.9315964599440725},
      {Op::Asin, {0.75}, 0.848062078981481},        {Op::Acos, {0.75}, 0.7227342478134156},
      {Op::Atan, {0.75}, 0.6435011087932844},       {Op::Sinh, {0.75}, 0.82231673193583},
      {Op::Cosh, {0.75}, 1.2946832846768448},       {Op::Tanh, {0.75}, 0.6351489523872873},
      {Op::Asinh, {0.75}, 0.6931471805599453},      {Op::Acosh, {1.75}, 1.158810360429947},
      {Op::Atanh, {0.75}, 0.9729550745276566},      {Op::Erf, {0.75}, 0.7111556336535151},
      {Op::Erfc, {0.75}, 0.28884436634648486},      {Op::Sqrt, {0.75}, 0.8660254037844386},
      {Op::Atan2, {0.75, -1.5}, 2.677945044588987}, {Op::Pow, {0.75, -1.5}, 1.539600717839002},
      {Op::Erfinv, {0.75}, 0.8134198475976185},     {Op::Erfinv, {-0.25}, -0.2253120550121781},
  };
  for (const RealCase& each : cases) {
    EXPECT_DOUBLE_EQ(on_reals(each.op, Float64, each.operands), each.expected);
    EXPECT_EQ(on_reals(each.op, Float32, each.operands), static_cast<float>(each.expected));
  }
}

TEST(Scalar, FloatsBecomeIntegersByOneRule) {
  EXPECT_EQ(Scalar::from_real(Int32, -2.9).integer(), -2);
  EXPECT_EQ(Scalar::from_real(Int32, kNaN).integer(), 0);
  EXPECT_EQ(Scalar::from_real(Int32, 3e9).integer(), 2147483647);
  EXPECT_EQ(Scalar::from_real(UInt32, -1).integer(), 0);
  EXPECT_EQ(Scalar::from_real(Int64, 0x1p63).integer(), kMax64);
  EXPECT_EQ(Scalar::from_real(UInt64, 0x1p63).bits(), std::uint64_t{1} << 63);
  EXPECT_EQ(Scalar::from_real(UInt8, -1.5).integer(), 255);
  EXPECT_EQ(Scalar::from_real(Int8, 300).integer(), 44);
  EXPECT_EQ(Scalar::from_real(Int16, kInf).integer(), -1);
  EXPECT_EQ(Scalar::from_real(Bool, kNaN).integer(), 1);
  EXPECT_EQ(Scalar::from_integer(Bool, 256).integer(), 1);
}

TEST(Scalar, IntegersRoundOnceToFloat32) {
  const std::int64_t just_past_a_tie = (std::int64_t{1} << 60) + (std::int64_t{1} << 36) + 1;
  EXPECT_EQ(Scalar::from_integer(Float32, just_past_a_tie).real(), 0x1p60 + 0x1p37);
}

// Every float32 whose low 12 bits are 0, 1 or all set: all the ties, and their neighbours.
TEST(Scalar, StorageTypesRoundAsInPyTorch) {
  const std::vector<std::pair<DType, std::uint64_t>> checksums = {
      {Float8E4M3, 664956983560896512},
      {Float8E5M2, 849281493225177088},
      {Float16, 860112443288182784},
      {BFloat16, 846203646061969408},
  };
  std::vector<std::uint32_t> numbers;
  for (std::uint32_t high = 0; high < 1 << 20; ++high) {
    for (const std::uint32_t low : {0, 1, 0xfff}) {
      if (((high << 12 | low) & 0x7fffffff) <= 0x7f800000) numbers.push_back(high << 12 | low);
    }
  }
  for (const auto& [dtype, expected] : checksums) {
    std::vector<std::uint16_t> narrow(numbers.size());
    std::vector<std::uint32_t> widened(numbers.size());
    apply({Op::Cast, Float32, dtype, {numbers.data()}, narrow.data(), std::ssize(numbers)});
    apply({Op::Cast, dtype, Float32, {narrow.data()}, widened.data(), std::ssize(numbers)});
    std::uint64_t sum = 0;
    for (std::size_t i = 0; i < widened.size(); ++i) sum += widened[i] * (i % 251 + 1);
    EXPECT_EQ(sum, expected) << name_of(dtype);
    EXPECT_TRUE(std::isnan(Scalar::from_real(dtype, kNaN).real()));
  }
}

TEST(Scalar, Identities) {
  EXPECT_EQ(identity_of(Op::Minimum, Int8).integer(), 127);
  EXPECT_EQ(identity_of(Op::Maximum, Int64).integer(), kMin64);
  EXPECT_EQ(identity_of(Op::Minimum, UInt64).bits(), ~std::uint64_t{0});
  EXPECT_EQ(identity_of(Op::Maximum, Float32).real(), -kInf);
  EXPECT_EQ(identity_of(Op::Mul, Float64).real(), 1);
}

}  // namespace
}  // namespace ks
