// What default CUDA kernels ask of memory, by the simulator's count.

#include <fmt/core.h>

#include "runtime/program/profile.h"
#include "support/harness.h"

namespace ks::test {
namespace {

// Checks the results too. The least traffic is that of whole tensors, and so known from the shapes.
void expect_lean(const std::string& script, const std::vector<std::int64_t>& tensor_bytes) {
  SCOPED_TRACE(script);
  const Harness harness(from_script(script), "sim");
  ASSERT_TRUE(harness.check());
  const StepProfile step = profile(harness.program(), harness.dims_of({})).at(0);
  EXPECT_EQ(step.bank_conflicts, 0);
  std::vector<std::int64_t> least;
  for (const BufferTraffic& traffic : step.traffic) {
    if (!traffic.binding || traffic.is_broadcast) continue;
    least.push_back(kSectorBytes * traffic.least_sectors);
    EXPECT_EQ(traffic.counts.sectors, traffic.least_sectors);
  }
  EXPECT_EQ(least, tensor_bytes);
}

TEST(Counters, FieldsOfOddWidthsAreReadOnce) {
  for (const std::int64_t bits : {3, 5, 6, 7}) {
    const std::string codes = fmt::format(R"(
        packed = input(dtype=uint8, shape=[64, {}])
        codes = unpack_bits(packed, bits={}))",
                                          16 * bits, bits);
    expect_lean(codes + "\noutput(codes)", {1024 * bits, 8192});
    expect_lean(codes + R"(
        scale = input(dtype=float16, shape=[64, 1])
        weights = mul(codes, scale)
        output(weights))",
                {1024 * bits, 2L * 8192});
  }
}

TEST(Counters, TransposesOfEverySizeOfElementAreLean) {
  for (const auto& [dtype, size] :
       {std::pair{"uint8", 1L}, {"bfloat16", 2}, {"float32", 4}, {"int64", 8}}) {
    expect_lean(fmt::format(R"(
        x = input(dtype={}, shape=[160, 96])
        turned = permute(x, dims=[1, 0])
        y = contiguous(turned)
        output(y))",
                            dtype),
                {size * 160 * 96, size * 160 * 96});
  }
}

TEST(Counters, ColumnSumsOfEveryShapeAreLean) {
  for (const auto& [rows, columns] : {std::pair{256L, 256L}, {16, 8192}, {16384, 16}}) {
    expect_lean(fmt::format(R"(
        x = input(dtype=float32, shape=[{}, {}])
        y = sum(x, dim=0)
        output(y))",
                            rows, columns),
                {4 * rows * columns, 4 * columns});
  }
}

TEST(Counters, TheGeneralVariantOfAMapStaysLeanOnOddRows) {
  const Harness harness(from_script(R"(
      n = dim(min=1, opt=2048, max=8192)
      x = input(dtype=bfloat16, shape=[256, n])
      bias = input(dtype=bfloat16, shape=[n])
      y = add(x, bias)
      output(y))"),
                        "sim");
  for (const std::int64_t n : {1, 37, 255, 2047}) {
    ASSERT_TRUE(harness.check({.dims = {{"n", n}}})) << n;
    ASSERT_EQ(harness.program().report({n})[0].source, ConfigSource::General);
    const StepProfile step = profile(harness.program(), {n}).at(0);
    EXPECT_EQ(step.traffic.front().counts.sectors, 256 * n * 2 / kSectorBytes);
    EXPECT_EQ(step.traffic.back().counts.sectors, 256 * n * 2 / kSectorBytes);
  }
}

TEST(Counters, WasteShows) {
  const Harness harness(from_script(R"(
      x = input(dtype=float32, shape=[4096])
      y = neg(x)
      output(y))"),
                        "sim", forcing({{"width", 16}}));
  // Each of a thread's four loads takes half of a sector.
  const BufferTraffic read = profile(harness.program(), {}).at(0).traffic.at(0);
  EXPECT_EQ(read.least_sectors, 512);
  EXPECT_EQ(read.counts.sectors, 1024);
  EXPECT_EQ(read.counts.requests, 32);
}

}  // namespace
}  // namespace ks::test
