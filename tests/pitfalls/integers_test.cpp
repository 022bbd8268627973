#include <cmath>
#include <limits>

#include "gives.h"

namespace ks::test {
namespace {

constexpr std::int64_t kMin32 = std::numeric_limits<std::int32_t>::min();
constexpr std::int64_t kMax32 = std::numeric_limits<std::int32_t>::max();
constexpr std::int64_t kTwoTo32 = std::int64_t{1} << 32;
constexpr std::int64_t kTwoTo53 = std::int64_t{1} << 53;

KERNSMITH_DEVICE_SUITE(Integers);

TEST_P(Integers, NarrowTypesWrapAfterEveryOp) {
  const Values inputs = {{"a", integers(UInt8, {200, 255, 16, 0})},
                         {"b", integers(UInt8, {100, 1, 16, 1})},
                         {"c", integers(Int8, {-128, 127, 100, -1})},
                         {"d", integers(Int16, {300, -32768, 32767, 256})}};
  const char* script = R"(
    sum = add(a, b)
    half = rshift(sum, 1)
    product = mul(a, b)
    wide = cast(product, dtype=int32)
    difference = sub(b, a)
    large = gt(difference, 100)
    magnitude = abs(c)
    real = cast(magnitude, dtype=float32)
    next = add(c, 1)
    grew = gt(next, c)
    square = mul(d, d)
    third = floor_divide(square, 3))";
  EXPECT_TRUE(gives_elementwise(device(), inputs, script,
                                {{"half", integers(UInt8, {22, 0, 16, 0})},
                                 {"wide", integers(Int32, {32, 255, 0, 0})},
                                 {"large", integers(Bool, {1, 0, 0, 0})},
                                 {"real", reals(Float32, {-128, 127, 100, 1})},
                                 {"grew", integers(Bool, {1, 0, 1, 1})},
                                 {"third", integers(Int16, {8154, 0, 0, 0})}}));
}

TEST_P(Integers, DivisionFloorsAndRemainderTakesTheDivisorsSign) {
  const char* script = R"(
    q = floor_divide(a, b)
    r = remainder(a, b)
    t = div(a, b, rounding_mode=trunc)
    f = fmod(a, b)
    q4 = floor_divide(a, 4)
    r3 = remainder(a, -3))";
  for (const DType dtype : {Int8, Int32, Int64}) {
    EXPECT_TRUE(gives_elementwise(
        device(),
        {{"a", integers(dtype, {7, -7, 7, -7, -8})}, {"b", integers(dtype, {2, 2, -2, -2, 4})}},
        script,
        {{"q", integers(dtype, {3, -4, -4, 3, -2})},
         {"r", integers(dtype, {1, 1, -1, -1, 0})},
         {"t", integers(dtype, {3, -3, -3, 3, -2})},
         {"f", integers(dtype, {1, -1, 1, -1, 0})},
         {"q4", integers(dtype, {1, -2, 1, -2, -2})},
         {"r3", integers(dtype, {-2, -1, -2, -1, -2})}}));
  }
}

// Undefined in PyTorch, where it may trap.
TEST_P(Integers, TheLowestNumberOverMinusOneWraps) {
  EXPECT_TRUE(gives_elementwise(device(),
                                {{"a", integers(Int32, {kMin32})}, {"b", integers(Int32, {-1})}},
                                "q = floor_divide(a, b)\n r = remainder(a, b)",
                                {{"q", integers(Int32, {kMin32})}, {"r", integers(Int32, {0})}}));
}

TEST_P(Integers, DivisionByZeroIsAnError) {
  EXPECT_THROW(gives_elementwise(device(), {{"a", integers(Int32, {1, 0})}},
                                 "q = floor_divide(7, a)", {{"q", integers(Int32, {7, 0})}}),
               std::invalid_argument);
}

TEST_P(Integers, PowIsExact) {
  EXPECT_TRUE(gives_elementwise(device(),
                                {{"a", integers(Int64, {3, -7, 0, 10, -1, 2})},
                                 {"b", integers(Int64, {39, 21, 0, 18, -3, -1})}},
                                "p = pow(a, b)\n cube = pow(a, 3)",
                                {{"p", integers(Int64, {4052555153018976267, -558545864083284007, 1,
                                                        1000000000000000000, -1, 0})},
                                 {"cube", integers(Int64, {27, -343, 0, 1000, -1, 8})}}));
}

TEST_P(Integers, TwoToAnIntegerPowerIsExact) {
  const auto exponent = [](int, int j) { return j - 149; };
  const auto power = [](int, int j) { return std::ldexp(1.0, j - 149); };
  EXPECT_TRUE(gives(device(),
                    {{"k", matrix(Int32, 1, 277, exponent)},
                     {"e", matrix(Float32, 1, 277, exponent)},
                     {"two", filled(Float32, {1, 277}, 2)}},
                    "p = pow(2.0, k)\n q = pow(two, e)\n r = exp2(e)",
                    {{"p", matrix(Float32, 1, 277, power)},
                     {"q", matrix(Float32, 1, 277, power)},
                     {"r", matrix(Float32, 1, 277, power)}}));
}

TEST_P(Integers, SumsOfBoolAndUint8AreInt64) {
  EXPECT_TRUE(gives(device(),
                    {{"flags", filled(Bool, {3, 70001}, 1)},
                     {"bytes", filled(UInt8, {3, 70001}, 255)},
                     {"words", filled(Int32, {300, 3}, kMax32)}},
                    "a = sum(flags, dim=1)\n b = sum(bytes, dim=1)\n c = sum(words, dim=0)",
                    {{"a", filled(Int64, {3}, 70001)},
                     {"b", filled(Int64, {3}, 17850255)},
                     {"c", filled(Int64, {3}, 644245094100)}}));
}

TEST_P(Integers, Int64NeverPassesThrough32Bits) {
  const char* script = R"(
    sum = add(a, 4294967297)
    same = eq(a, 1)
    high = rshift(a, 32)
    third = floor_divide(a, 3)
    clipped = clamp(a, 0, 9007199254740992)
    truth = cast(a, dtype=bool))";
  const Value a = {"a", integers(Int64, {kTwoTo32 + 1, -kTwoTo32, kTwoTo53 + 1})};
  EXPECT_TRUE(
      gives_elementwise(device(), {a}, script,
                        {{"sum", integers(Int64, {2 * kTwoTo32 + 2, 1, kTwoTo53 + kTwoTo32 + 2})},
                         {"same", integers(Bool, {0, 0, 0})},
                         {"high", integers(Int64, {1, -1, 1 << 21})},
                         {"third", integers(Int64, {1431655765, -1431655766, 3002399751580331})},
                         {"clipped", integers(Int64, {kTwoTo32 + 1, 0, kTwoTo53})},
                         {"truth", integers(Bool, {1, 1, 1})}}));
  EXPECT_TRUE(gives(device(), {a}, R"(
    top = amax(a, dim=0, keepdim=true)
    running = cumsum(a, dim=0)
    steps = arange(start=2147483646, end=6442450944, step=2147483647))",
                    {{"top", integers(Int64, {kTwoTo53 + 1})},
                     {"running", integers(Int64, {kTwoTo32 + 1, 1, kTwoTo53 + 2})},
                     {"steps", integers(Int64, {2147483646, 4294967293, 6442450940})}}));
}

TEST_P(Integers, ScalarsAndZeroDimTensorsPromoteByRank) {
  const Values inputs = {
      {"bytes", integers(UInt8, {250, 3})},  {"signed", integers(Int8, {-1, 127})},
      {"halves", reals(Float16, {2048, 1})}, {"flags", integers(Bool, {1, 0})},
      {"long", filled(Int64, {}, 10)},       {"double", filled(Float64, {}, 0.5)}};
  const char* script = R"(
    a = add(bytes, 10)
    b = add(bytes, long)
    c = add(bytes, 0.5)
    d = add(bytes, double)
    e = add(halves, double)
    f = add(bytes, signed)
    g = add(flags, 1)
    h = div(bytes, 2))";
  EXPECT_TRUE(gives_elementwise(device(), inputs, script,
                                {{"a", integers(UInt8, {4, 13})},
                                 {"b", integers(UInt8, {4, 13})},
                                 {"c", reals(Float32, {250.5, 3.5})},
                                 {"d", reals(Float64, {250.5, 3.5})},
                                 {"e", reals(Float16, {2048, 1.5})},
                                 {"f", integers(Int16, {249, 130})},
                                 {"g", integers(Int64, {2, 1})},
                                 {"h", reals(Float32, {125, 1.5})}}));
}

TEST_P(Integers, SpareLanesNeverDivideByZeroOrReachAReduction) {
  const Harness harness(from_script(R"(
    n = dim(min=1, opt=37, max=300)
    x = input(dtype=int32, shape=[2, n])
    quotient = floor_divide(-12, x)
    total = sum(quotient, dim=1)
    top = amax(quotient, dim=1)
    bottom = amin(x, dim=1)
    every = all(x, dim=1)
    output(quotient, total, top, bottom, every))"),
                        device());
  for (const int n : {1, 3, 37, 257}) {
    const auto got = harness.run({.dims = {{"n", n}}, .inputs = {filled(Int32, {2, n}, 3)}});
    EXPECT_TRUE(same_values(got[0], filled(Int32, {2, n}, -4)));
    EXPECT_TRUE(same_values(got[1], filled(Int64, {2}, -4 * n)));
    EXPECT_TRUE(same_values(got[2], filled(Int32, {2}, -4)));
    EXPECT_TRUE(same_values(got[3], filled(Int32, {2}, 3)));
    EXPECT_TRUE(same_values(got[4], filled(Bool, {2}, 1)));
  }
}

TEST_P(Integers, OversizedShiftsMoveEveryBitOut) {
  for (const DType dtype : {Int8, Int16, Int32, Int64}) {
    const int width = 8 * size_of(dtype);
    const Values inputs = {{"a", integers(dtype, {5, -5, 5, -5, -5})},
                           {"by", integers(dtype, {width, width + 1, -1, -1, 1})},
                           {"bytes", integers(UInt8, {255, 128, 1, 7, 255})}};
    EXPECT_TRUE(gives_elementwise(device(), inputs, R"(
      left = lshift(a, by)
      right = rshift(a, by)
      sign = rshift(a, 64)
      gone = rshift(bytes, 8))",
                                  {{"left", integers(dtype, {0, 0, 0, 0, -10})},
                                   {"right", integers(dtype, {0, -1, 0, -1, -3})},
                                   {"sign", integers(dtype, {0, -1, 0, -1, -1})},
                                   {"gone", integers(UInt8, {0})}}));
  }
}

}  // namespace
}  // namespace ks::test
