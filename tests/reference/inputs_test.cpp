// Generated data must be valid however a graph spells its use of it, and otherwise left alone.

#include "codegen/reference/inputs.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "codegen/descriptor/descriptor.h"
#include "codegen/reference/blindness.h"
#include "codegen/reference/interpreter.h"
#include "support/script.h"
#include "support/tensors.h"

namespace ks::test {
namespace {

struct Sample {
  explicit Sample(const std::string& script, const reference::InputOptions& options = {})
      : graph(parse_descriptor(from_script(script))),
        inputs(reference::generate_inputs(graph, graph.opt_dims(), options)) {}

  reference::Estimate result() const {
    return reference::interpret(graph, graph.opt_dims(), reference::bind_inputs(graph, inputs),
                                {&graph.outputs[0].node, 1})[0];
  }
  std::vector<double> values() const { return reals_of(result().value); }
  std::string blindness() const {
    return reference::blindness(graph, graph.outputs[0].node, result()).value_or("");
  }

  Graph graph;
  std::vector<HostTensor> inputs;
};

std::size_t count_different(const std::vector<double>& values) {
  return std::set(values.begin(), values.end()).size();
}

const std::string kBlocks = "w = input(dtype=uint8, shape=[64, 64, 6])\n";
const std::string kTwoBytes = kBlocks + "b = slice(w, dim=2, start=2, end=4)\n";
const std::string kOneByte = kBlocks + "b = select(w, dim=2, index=3)\n";

TEST(GeneratedScales, AreModestAndLeaveTheCodesBesideThemAlone) {
  const std::vector<std::string> spellings = {
      kTwoBytes + "d = view(b, dtype=float16)",
      kTwoBytes + "d = view(b, dtype=bfloat16)",
      kOneByte + "d = view(b, dtype=float8_e4m3fn)",
      kOneByte + "d = view(b, dtype=float8_e5m2)",
      kOneByte + "d = view(b, dtype=float8_e8m0fnu)",
      kBlocks + R"(b = slice(w, dim=2, start=2)
        c = clone(b)
        d = view(c, dtype=float32))",
      kBlocks + R"(halves = view(w, dtype=float16)
        d = select(halves, dim=2, index=1))",
      kBlocks + R"(wide = cast(w, dtype=int32)
        low = select(wide, dim=2, index=2)
        high = select(wide, dim=2, index=3)
        moved = mul(high, 256)
        both = add(low, moved)
        word = cast(both, dtype=int16)
        d = view(word, dtype=float16))",
      kBlocks + R"(places = constant(data=[4, 2], dtype=int64)
        b = index_select(w, places, dim=2)
        d = view(b, dtype=float16))",
      kBlocks + R"(low = select(w, dim=2, index=5)
        high = select(w, dim=2, index=2)
        b = stack(low, high, dim=2)
        d = view(b, dtype=float16))",
      kTwoBytes + R"(zero = zeros(size=[64, 64, 4], dtype=uint8)
        word = slice_scatter(zero, b, dim=2, start=2)
        d = view(word, dtype=float32))",
      kBlocks + R"(tokens = input(dtype=int64, shape=[200])
        table = reshape(w, shape=[64, 384])
        rows = embedding(table, tokens)
        blocks = reshape(rows, shape=[200, 64, 6])
        b = slice(blocks, dim=2, start=2, end=4)
        d = view(b, dtype=float16))",
      kOneByte + R"(e = cast(b, dtype=int32)
        word = lshift(e, 23)
        d = view(word, dtype=float32))",
      kOneByte + R"(e = cast(b, dtype=int32)
        tiny = lt(e, 2)
        subnormal = lshift(2097152, e)
        less = sub(e, 1)
        normal = lshift(less, 23)
        word = where(tiny, subnormal, normal)
        d = view(word, dtype=float32))",
      kOneByte + R"(e = cast(b, dtype=float32)
        k = sub(e, 127)
        d = exp2(k))",
      kOneByte + R"(e = cast(b, dtype=int32)
        k = sub(e, 128)
        one = ones(size=[], dtype=float32)
        d = ldexp(one, k))",
      kBlocks + R"(fields = unpack_bits(w, bits=6)
        field = select(fields, dim=2, index=3)
        e = cast(field, dtype=float32)
        k = sub(e, 40)
        d = pow(2, k))",
  };
  for (const std::string& script : spellings) {
    SCOPED_TRACE(script);
    const Sample sample(script + "\noutput(d)");
    const std::vector<double> scales = sample.values();
    EXPECT_TRUE(std::ranges::all_of(scales, [](double d) { return std::abs(d) <= 8; }));
    EXPECT_GT(std::ranges::count_if(scales, [](double d) { return std::abs(d) >= 0x1p-8; }),
              std::ssize(scales) * 9 / 10);
    EXPECT_GE(count_different(scales), 4);

    std::vector<double> codes;
    for (std::int64_t i = 1; i < sample.inputs[0].size(); i += 6) {
      codes.push_back(sample.inputs[0].get(i).real());
    }
    EXPECT_EQ(count_different(codes), 256);
  }
}

TEST(GeneratedScales, AreFoundInTheHalvesOfWiderWords) {
  const Sample sample(R"(w = input(dtype=int32, shape=[4096, 1])
    halves = view(w, dtype=float16)
    d = select(halves, dim=1, index=1)
    output(d))");
  EXPECT_TRUE(std::ranges::all_of(sample.values(), [](double d) { return std::abs(d) < 1; }));
  std::vector<double> low_bytes;
  for (const double word : reals_of(sample.inputs[0])) {
    low_bytes.push_back(static_cast<std::int32_t>(word) >> 8 & 255);
  }
  EXPECT_EQ(count_different(low_bytes), 256);
}

TEST(GeneratedIndices, StayInRangeThroughArithmetic) {
  const std::string head = R"(table = input(dtype=float32, shape=[514])
    a = input(dtype=int64, shape=[512])
    b = input(dtype=int64, shape=[512])
    )";
  for (const char* script : {
           "c = cumsum(a, dim=0)\n m = mul(c, a)\n i = add(m, 1)",
           "i = add(a, b)",
           "i = sub(a, b)",
           "i = mul(a, b)",
           "m = mul(a, 16)\n i = add(m, b)",
           "r = arange(end=512)\n i = add(a, r)",
           "i = floor_divide(a, 7)",
           "i = fmod(a, 100)",
           "i = bitwise_and(a, 65535)",
           "i = rshift(a, 3)",
           "i = cat(a, b)",
           "m = reshape(a, shape=[128, 4])\n i = sum(m, dim=1)",
           "f = input(dtype=float32, shape=[512])\n m = mul(f, 600)\n i = cast(m, dtype=int64)",
       }) {
    SCOPED_TRACE(script);
    for (const bool special : {false, true}) {
      const Sample sample(head + script + "\ny = index_select(table, i, dim=0)\noutput(y)",
                          {.special_values = special});
      EXPECT_GT(count_different(sample.values()), 2);
    }
  }
}

TEST(GeneratedDivisors, AreNotZeroAfterArithmetic) {
  for (const char* script : {"d = add(a, 1)", "d = bitwise_and(a, 15)", "d = rshift(a, 4)",
                             "d = sub(a, b)", "d = mul(a, 200)", "d = cast(a, dtype=uint8)"}) {
    const Sample sample(std::string("a = input(dtype=int32, shape=[4096])\n") +
                        "b = input(dtype=int32, shape=[4096])\n" + script +
                        "\ny = floor_divide(b, d)\noutput(y)");
    EXPECT_NO_THROW(sample.result()) << script;
  }
}

TEST(GeneratedCodes, ReachEveryEntryOfATable) {
  const Sample sample(R"(w = input(dtype=uint8, shape=[4096])
    table = input(dtype=float32, shape=[16])
    codes = unpack_bits(w, bits=4)
    places = cast(codes, dtype=int64)
    y = index_select(table, places, dim=0)
    output(y))");
  EXPECT_EQ(count_different(reals_of(sample.inputs[0])), 256);
}

TEST(NonFiniteValues, AreFewAndReachScalesWithinBytes) {
  for (const std::string& script : {kTwoBytes + "d = view(b, dtype=float16)\noutput(d)",
                                    std::string("x = input(dtype=bfloat16, shape=[9, 50])\n"
                                                "d = clone(x)\noutput(d)")}) {
    Sample sample(script);
    ASSERT_TRUE(reference::add_non_finite_values(sample.graph, {}, sample.inputs));
    std::vector<double> values = sample.values();
    std::erase_if(values, [](double value) { return std::isfinite(value); });
    EXPECT_THAT(values, testing::ElementsAre(kInf, -kInf, testing::IsNan())) << script;
  }
  Sample ranged("x = input(dtype=float32, shape=[9], range=[0, 1])\ny = neg(x)\noutput(y)");
  EXPECT_FALSE(reference::add_non_finite_values(ranged.graph, {}, ranged.inputs));
}

TEST(Blindness, NamesWhatCouldNotBeCompared) {
  using testing::HasSubstr;
  const std::string x = "x = input(dtype=float32, shape=[8, 1000])\n";
  const std::string logarithms = x + "l = log(x)\ny = sum(l, dim=1)\noutput(y)";
  EXPECT_EQ(Sample(logarithms).blindness(),
            "only 0 of 8 values could be compared (the reference has 8 NaN)");
  EXPECT_EQ(Sample(logarithms, {.reals = reference::kRealRanges[1]}).blindness(), "");
  EXPECT_THAT(Sample(x + "s = sum(x, dim=1)\ny = exp(s)\noutput(y)").blindness(),
              HasSubstr("8 infinite"));
  EXPECT_THAT(Sample(x + "s = sum(x, dim=1)\nb = mul(s, 1e9)\ny = sin(b)\noutput(y)").blindness(),
              HasSubstr("any value would pass"));

  EXPECT_EQ(Sample(x + "y = log(x)\noutput(y)").blindness(), "");
  EXPECT_EQ(Sample(x + "m = lt(x, 1.9)\ny = masked_fill(x, m, '-inf')\noutput(y)").blindness(), "");
  EXPECT_EQ(Sample(x + "y = full_like(x, nan)\noutput(y)").blindness(), "");
}

}  // namespace
}  // namespace ks::test
