#include <cmath>

#include "gives.h"

namespace ks::test {
namespace {

constexpr double kClose = 2e-6;

KERNSMITH_DEVICE_SUITE(Floats);

TEST_P(Floats, NaNPassesThroughMinMaxClampAndRelu) {
  const char* script = R"(
    low = minimum(a, b)
    high = maximum(a, b)
    clamped = clamp(a, -1, 2)
    floored = clamp_min(a, b)
    rectified = relu(a))";
  for (const DType dtype : {Float16, Float32, Float64}) {
    EXPECT_TRUE(gives_elementwise(
        device(), {{"a", reals(dtype, {kNaN, 3, -kInf})}, {"b", reals(dtype, {1, kNaN, 5})}},
        script,
        {{"low", reals(dtype, {kNaN, kNaN, -kInf})},
         {"high", reals(dtype, {kNaN, kNaN, 5})},
         {"clamped", reals(dtype, {kNaN, 2, -1})},
         {"floored", reals(dtype, {kNaN, kNaN, 5})},
         {"rectified", reals(dtype, {kNaN, 3, 0})}}));
  }
}

TEST_P(Floats, NaNWinsReductionsAndArgmax) {
  // Row i has NaNs from column 150 * i on, and the last row has none.
  const auto at = [](int i, int j) {
    return j >= 150 * i && j % 2 == 0 ? kNaN : j == 7 ? kInf : j;
  };
  const char* script = R"(
    top, where = max(x, dim=1)
    bottom = amin(x, dim=1)
    first = argmin(x, dim=1)
    column = argmax(y, dim=0))";
  EXPECT_TRUE(gives(device(),
                    {{"x", matrix(Float32, 4, 301, at)},
                     {"y", matrix(Float32, 301, 4, [&](int j, int i) { return at(i, j); })}},
                    script,
                    {{"top", reals(Float32, {kNaN, kNaN, kNaN, kInf})},
                     {"where", integers(Int64, {0, 150, 300, 7})},
                     {"bottom", reals(Float32, {kNaN, kNaN, kNaN, 0})},
                     {"first", integers(Int64, {0, 150, 300, 0})},
                     {"column", integers(Int64, {0, 150, 300, 7})}}));
}

TEST_P(Floats, TiesTakeTheFirstIndexInLogicalOrder) {
  // In memory, which is column-major, (2, 1) comes first.
  const auto at = [](int i, int j) { return (i == 0 && j >= 90) || (i == 2 && j >= 1) ? 5 : 0; };
  const char* script = R"(
    x = input(dtype=float32, shape=[3, 100], strides=[1, 3])
    overall = argmax(x)
    rows = argmax(x, dim=1)
    reversed = flip(x, dims=[1])
    last = argmin(reversed, dim=1))";
  EXPECT_TRUE(gives(device(), {{"x", matrix(Float32, 3, 100, at)}}, script,
                    {{"overall", filled(Int64, {}, 90)},
                     {"rows", integers(Int64, {90, 0, 1})},
                     {"last", integers(Int64, {10, 0, 99})}}));
}

TEST_P(Floats, RoundingIsToEven) {
  const Values inputs = {{"x", reals(Float32, {0.5, 1.5, 2.5, -0.5, 0.49999997, 8388609})},
                         {"y", reals(Float32, {2049, 2051, 257, 259, 17, 19})},
                         {"k", integers(Int32, {16777217, 16777219})}};
  const char* script = R"(
    whole = round(x)
    half = cast(y, dtype=float16)
    brain = cast(y, dtype=bfloat16)
    byte = cast(y, dtype=float8_e5m2)
    single = cast(k, dtype=float32))";
  EXPECT_TRUE(gives_elementwise(device(), inputs, script,
                                {{"whole", reals(Float32, {0, 2, 2, -0.0, 0, 8388609})},
                                 {"half", reals(Float16, {2048, 2052, 257, 259, 17, 19})},
                                 {"brain", reals(BFloat16, {2048, 2048, 256, 260, 17, 19})},
                                 {"byte", reals(Float8E5M2, {2048, 2048, 256, 256, 16, 20})},
                                 {"single", reals(Float32, {16777216, 16777220})}}));
}

TEST_P(Floats, Float64RoundsOnceToANarrowType) {
  // Each of the first four is a hair from a tie, which float32 would round it to.
  const Values inputs = {
      {"x", reals(DType::Float64, {2049 + 0x1p-30, -2051 + 0x1p-30, 257 + 0x1p-30, 259 - 0x1p-30,
                                   2049, 1e300, -1e-300, kNaN})}};
  const char* script = R"(
    half = cast(x, dtype=float16)
    brain = cast(x, dtype=bfloat16))";
  EXPECT_TRUE(gives_elementwise(
      device(), inputs, script,
      {{"half", reals(Float16, {2050, -2050, 257, 259, 2048, kInf, -0.0, kNaN})},
       {"brain", reals(BFloat16, {2048, -2048, 258, 258, 2048, kInf, -0.0, kNaN})}}));
}

TEST_P(Floats, SignedZerosSurviveSimplification) {
  const char* script = R"(
    plus = add(x, 0.0)
    minus = sub(x, 0.0)
    times = mul(x, 0.0)
    from = sub(0.0, x)
    negated = neg(x)
    itself = sub(x, x)
    inverse = reciprocal(negated))";
  EXPECT_TRUE(gives_elementwise(device(), {{"x", reals(Float32, {0.0, -0.0, -2, kInf})}}, script,
                                {{"plus", reals(Float32, {0.0, 0.0, -2, kInf})},
                                 {"minus", reals(Float32, {0.0, -0.0, -2, kInf})},
                                 {"times", reals(Float32, {0.0, -0.0, -0.0, kNaN})},
                                 {"from", reals(Float32, {0.0, 0.0, 2, -kInf})},
                                 {"negated", reals(Float32, {-0.0, 0.0, 2, -kInf})},
                                 {"itself", reals(Float32, {0.0, 0.0, 0.0, kNaN})},
                                 {"inverse", reals(Float32, {-kInf, kInf, 0.5, -0.0})}}));
}

TEST_P(Floats, ConstantsPrintExactly) {
  const char* script = R"(
    a = mul(single, 1.00000011920928955)
    b = mul(single, 1e-45)
    c = mul(single, 3.4028234663852886e38)
    d = mul(single, -0.0)
    e = mul(single, -inf)
    f = mul(double, 0.30000000000000004)
    g = mul(double, 5e-324))";
  EXPECT_TRUE(gives_elementwise(
      device(), {{"single", reals(Float32, {1})}, {"double", reals(Float64, {1})}}, script,
      {{"a", reals(Float32, {1 + 0x1p-23})},
       {"b", reals(Float32, {0x1p-149})},
       {"c", reals(Float32, {0x1.fffffep127})},
       {"d", reals(Float32, {-0.0})},
       {"e", reals(Float32, {-kInf})},
       {"f", reals(Float64, {0.30000000000000004})},
       {"g", reals(Float64, {0x1p-1074})}}));
}

TEST_P(Floats, FloorDivisionIsNotTheFloorOfAQuotient) {
  EXPECT_TRUE(gives_elementwise(
      device(),
      {{"a", reals(Float32, {1, -1, 5, -0.0, -5.5})}, {"b", reals(Float32, {0.1, kInf, 0, 3, 2})}},
      "q = floor_divide(a, b)\n r = remainder(a, b)",
      {{"q", reals(Float32, {9, -1, kInf, -0.0, -3})},
       {"r", reals(Float32, {0.099999987, kInf, kNaN, -0.0, 0.5})}}));
}

TEST_P(Floats, PowTakesNegativeBases) {
  EXPECT_TRUE(
      gives_elementwise(device(),
                        {{"a", reals(Float32, {-2, -2, -2, -0.0, -kInf, kNaN})},
                         {"b", reals(Float32, {3, -2, 0.5, -1, 3, 0})}},
                        "p = pow(a, b)\n fifth = pow(a, 5)",
                        {{"p", reals(Float32, {-8, 0.25, kNaN, -kInf, -kInf, 1}), kClose},
                         {"fifth", reals(Float32, {-32, -32, -32, -0.0, -kInf, kNaN}), kClose}}));
}

TEST_P(Floats, ActivationsDoNotOverflowToNaN) {
  const char* script = R"(
    a = sigmoid(x)
    b = tanh(x)
    c = silu(x)
    d = gelu(x, approximate=tanh)
    e = softplus(x)
    f = mish(x)
    g = logsigmoid(x)
    h = elu(x)
    i = gelu(x))";
  const HostTensor ramp = reals(Float32, {0, 0, 200, 1e30});
  EXPECT_TRUE(gives_elementwise(device(), {{"x", reals(Float32, {-1e30, -200, 200, 1e30})}}, script,
                                {{"a", reals(Float32, {0, 0, 1, 1}), kClose},
                                 {"b", reals(Float32, {-1, -1, 1, 1}), kClose},
                                 {"c", ramp, kClose},
                                 {"d", ramp, kClose},
                                 {"e", ramp, kClose},
                                 {"f", ramp, kClose},
                                 {"g", reals(Float32, {-1e30, -200, 0, 0}), kClose},
                                 {"h", reals(Float32, {-1, -1, 200, 1e30}), kClose},
                                 {"i", ramp, kClose}}));
}

TEST_P(Floats, SoftmaxHandlesBlocksAndRowsOfMinusInfinity) {
  // A row that fits on a chip, and one that must be streamed.
  for (const int n : {300, 70000}) {
    const auto open = [n](int i, int j) { return i == 0 ? j >= n - 4 : i == 1 && j < 4; };
    const auto rows = [&](double in, double out, double masked_row) {
      return matrix(Float32, 3, n, [=](int i, int j) {
        return i == 2 ? masked_row : open(i, j) ? in : out;
      });
    };
    EXPECT_TRUE(gives(
        device(), {{"x", rows(-1000, -kInf, -kInf)}},
        "p = softmax(x, dim=1)\n log = log_softmax(x, dim=1)",
        {{"p", rows(0.25, 0, kNaN), kClose}, {"log", rows(-std::log(4), -kInf, kNaN), kClose}}));
  }
}

// If the product were not rounded first, x * s - max(x * s) would be hundreds, and not zero.
TEST_P(Floats, NoContractedFmaBreaksSubtractingTheMaximum) {
  const char* script = R"(
    scaled = mul(x, 0.3)
    top = amax(scaled, dim=1, keepdim=true)
    gap = sub(scaled, top)
    p = softmax(scaled, dim=1))";
  const auto at = [](int i, int) { return 1.2345e10 * (i + 1); };
  EXPECT_TRUE(gives(
      device(), {{"x", matrix(Float32, 5, 64, at)}}, script,
      {{"gap", filled(Float32, {5, 64}, 0)}, {"p", filled(Float32, {5, 64}, 1.0 / 64), kClose}}));
}

TEST_P(Floats, VarianceSurvivesALargeMean) {
  const auto sign = [](int, int j) { return j % 2 == 0 ? 1 : -1; };
  const auto at = [&](int i, int j) { return 10000 + sign(i, j); };
  EXPECT_TRUE(
      gives(device(), {{"x", matrix(Float32, 3, 1000, at)}},
            "v = var(x, dim=1, correction=0)\n y = layer_norm(x, normalized_shape=[1000])",
            {{"v", filled(Float32, {3}, 1), 1e-3}, {"y", matrix(Float32, 3, 1000, sign), 1e-3}}));
}

// In their own type, sums of ones would stall at 2048 and at 256.
TEST_P(Floats, HalfTypesAccumulateInFloat32) {
  const auto count = [](int, int j) { return j + 1; };
  EXPECT_TRUE(gives(device(),
                    {{"x", filled(Float16, {2, 4100}, 1)},
                     {"y", filled(BFloat16, {4096, 3}, 1)},
                     {"large", filled(Float16, {2, 4100}, 60000)}},
                    R"(
                      rows = sum(x, dim=1)
                      columns = sum(y, dim=0)
                      running = cumsum(x, dim=1)
                      average = mean(large, dim=1))",
                    {{"rows", filled(Float16, {2}, 4100)},
                     {"columns", filled(BFloat16, {3}, 4096)},
                     {"running", matrix(Float16, 2, 4100, count)},
                     {"average", filled(Float16, {2}, 60000)}}));
}

TEST_P(Floats, LongSumsAreBlocked) {
  EXPECT_TRUE(gives(device(), {{"x", filled(Float32, {1 << 22, 4}, 0.1)}},
                    "total = sum(x)\n columns = sum(x, dim=0)",
                    {{"total", filled(Float32, {}, 1677721.6), 1e-4},
                     {"columns", filled(Float32, {4}, 419430.4), 1e-4}}));
}

TEST_P(Floats, AnExplicitNarrowingCastIsNeverRemoved) {
  const char* script = R"(
    half = cast(x, dtype=float16)
    a = cast(half, dtype=float32)
    brain = cast(x, dtype=bfloat16)
    b = cast(brain, dtype=float32)
    whole = cast(x, dtype=int32)
    c = cast(whole, dtype=float32)
    byte = cast(whole, dtype=int8)
    d = cast(byte, dtype=int32)
    more = add(half, 1)
    e = sub(more, half))";
  EXPECT_TRUE(gives_elementwise(device(), {{"x", reals(Float32, {2049, 1.001, 70000})}}, script,
                                {{"a", reals(Float32, {2048, 1.0009765625, kInf})},
                                 {"b", reals(Float32, {2048, 1, 70144})},
                                 {"c", reals(Float32, {2049, 1, 70000})},
                                 {"d", integers(Int32, {1, 1, 112})},
                                 {"e", reals(Float16, {0, 0.9990234375, kNaN})}}));
}

// Undefined in PyTorch, where the CPU and CUDA differ.
TEST_P(Floats, CastsToIntegersSaturate) {
  EXPECT_TRUE(gives_elementwise(device(), {{"x", reals(Float32, {kNaN, 3e9, -kInf, -1.9, 300})}},
                                "a = cast(x, dtype=int32)\n b = cast(x, dtype=uint8)",
                                {{"a", integers(Int32, {0, 2147483647, -2147483648, -1, 300})},
                                 {"b", integers(UInt8, {0, 255, 0, 255, 44})}}));
}

}  // namespace
}  // namespace ks::test
