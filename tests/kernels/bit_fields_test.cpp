// However a user writes a field's unpacking or packing, it becomes work on whole words.

#include <fmt/core.h>

#include "ptx.h"
#include "support/harness.h"

namespace ks::test {
namespace {

// Through bools and a weighted sum. A field that the bytes do not complete is padded with zeros.
std::string weighted_sum(int bits, int bytes, bool bytes_high_first, bool fields_high_first) {
  const auto positions = [](int count, bool falling) {
    return falling ? fmt::format("start={}, end=-1, step=-1", count - 1)
                   : fmt::format("start=0, end={}", count);
  };
  const int fields = (8 * bytes + bits - 1) / bits;
  return fmt::format(R"(
      packed = input(dtype=uint8, shape=[{0}])
      positions = arange({1}, dtype=uint8)
      masks = bitwise_left_shift(1, positions)
      column = unsqueeze(packed, dim=-1)
      masked = bitwise_and(column, masks)
      flags = ne(masked, 0)
      stream = flatten(flags)
      padded = pad(stream, pad=[0, {2}])
      digits = reshape(padded, shape=[{3}, {4}])
      exponents = arange({5}, dtype=float32)
      weights = pow(2.0, exponents)
      terms = mul(weights, digits)
      total = sum(terms, dim=-1)
      values = cast(total, dtype=uint8)
      output(values))",
                     bytes, positions(8, bytes_high_first), fields * bits - 8 * bytes, fields, bits,
                     positions(bits, fields_high_first));
}

std::string shifted(std::string_view dtype, int word_bits, int bits, int words) {
  return fmt::format(R"(
      packed = input(dtype={0}, shape=[{1}])
      shifts = arange(start=0, end={2}, step={3}, dtype={0})
      column = unsqueeze(packed, dim=-1)
      moved = bitwise_right_shift(column, shifts)
      fields = bitwise_and(moved, {4})
      values = cast(fields, dtype=uint8)
      output(values))",
                     dtype, words, word_bits, bits, (1 << bits) - 1);
}

std::string stacked(int bytes) {
  return fmt::format(R"(
      packed = input(dtype=uint8, shape=[{}])
      low = bitwise_and(packed, 15)
      high = bitwise_right_shift(packed, 4)
      values = stack(low, high, dim=-1)
      output(values))",
                     bytes);
}

std::string built_in(std::string_view op, std::string_view dtype, int count,
                     std::string_view attributes) {
  return fmt::format("x = input(dtype={}, shape=[{}])\ny = {}(x, {})\noutput(y)", dtype, count, op,
                     attributes);
}

std::vector<std::string> forms(int bits, int count) {
  const std::string width = fmt::format("bits={}", bits);
  std::vector<std::string> scripts = {
      weighted_sum(bits, count, bits % 2 == 0, true),
      weighted_sum(bits, count, bits % 2 == 1, false),
      built_in("unpack_bits", "uint8", count, width),
      built_in("unpack_bits", "int32", count, width + ", signed=true"),
      built_in("pack_bits", "uint8", 8 * count, width)};
  if (8 % bits == 0) scripts.push_back(shifted("uint8", 8, bits, count));
  if (bits == 4) scripts.insert(scripts.end(), {shifted("int32", 32, bits, count), stacked(count)});
  return scripts;
}

using FieldWidth = testing::TestWithParam<int>;

TEST_P(FieldWidth, NeedsNoWorkForEachBitAndNoDivision) {
  const int bits = GetParam();
  for (const std::string& script : forms(bits, 1024 * 3 * 5 * 7 * 16)) {
    const bool packs = script.find("= pack_bits") != std::string::npos;
    const Instructions code(compile_for(80, script, {{"unroll", 1}}).ptx);
    int bytes_written = 0;
    for (const auto& [width, count] : code.widths("st.global")) bytes_written += width * count;
    const int fields = packs ? 8 * bytes_written / bits : bytes_written;
    // A thread spends some 25 instructions on its addresses. Each bit on its own would take 3.
    // Dealing out a warp's words takes 8 for each shuffle, of which 3 test and select.
    const int shuffles = code.starting_with("shfl");
    EXPECT_LE(code.starting_with(""), 25 + 8 * shuffles + 5 * fields) << script;
    EXPECT_EQ(code.starting_with("div") + code.starting_with("rem"), 0) << script;
    EXPECT_LE(code.starting_with("setp") + code.starting_with("selp"), 1 + 3 * shuffles) << script;
  }
}

INSTANTIATE_TEST_SUITE_P(Bits, FieldWidth, testing::Range(1, 9), testing::PrintToStringParamName());

using Fields = testing::TestWithParam<std::tuple<int, std::string>>;

TEST_P(Fields, MatchTheReferenceAtAnOddSizeAsOneKernel) {
  const auto& [bits, device] = GetParam();
  for (const std::string& script : forms(bits, 523)) {
    const Harness harness(from_script(script), device);
    EXPECT_EQ(harness.program().counters().kernels, 1) << script;
    EXPECT_TRUE(harness.check()) << script;
  }
}

INSTANTIATE_TEST_SUITE_P(Bits, Fields,
                         testing::Combine(testing::Range(1, 9), testing::ValuesIn(test_devices())),
                         [](const auto& entry) {
                           return test_name(fmt::format("{}_{}", std::get<0>(entry.param),
                                                        std::get<1>(entry.param)));
                         });

}  // namespace
}  // namespace ks::test
