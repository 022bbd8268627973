// What NVRTC makes of the templates.

#include <gmock/gmock.h>

#include "catalogue.h"
#include "ptx.h"

namespace ks::test {
namespace {

using testing::ElementsAre;
using testing::Key;
using testing::Pair;

using Architecture = testing::TestWithParam<int>;

TEST_P(Architecture, GetsACubinOfEveryTemplateWithoutSpills) {
  for (const Specimen& specimen : catalogue()) {
    const Binary binary = compile_for(GetParam(), specimen.script);
    EXPECT_TRUE(binary.code.starts_with("\177ELF")) << specimen;
    const Resources resources = resources_of(binary);
    EXPECT_GT(resources.registers, 0) << specimen;
    EXPECT_EQ(resources.spill_bytes + resources.stack_bytes, 0) << specimen;
  }
}

INSTANTIATE_TEST_SUITE_P(Sm, Architecture, testing::Values(75, 80, 86, 89, 90, 100, 120),
                         testing::PrintToStringParamName());

TEST(Ptx, LoadsAreAsWideAsTheVectorType) {
  const std::string script = R"(
      packed = input(dtype=uint8x4, shape=[4096])
      bytes = flatten(packed)
      codes = unpack_bits(bytes, bits=4)
      output(codes))";
  for (const int bytes : {1, 2, 4, 8, 16}) {
    const Instructions code(compile_for(80, script, {{"width", 2 * bytes}, {"unroll", 1}}).ptx);
    EXPECT_THAT(code.widths("ld.global"), ElementsAre(Pair(bytes, 1))) << "uint8x" << bytes;
  }
}

TEST(Ptx, AResidentRowIsReadOnceAndReducedByShuffles) {
  const std::string script = R"(
      x = input(dtype=float32, shape=[4096, 4096])
      y = softmax(x, dim=1)
      output(y))";
  const Instructions code(compile_for(80, script).ptx);
  EXPECT_THAT(code.widths("ld.global"), ElementsAre(Key(16)));
  EXPECT_EQ(code.widths("ld.global"), code.widths("st.global"));
  EXPECT_GT(code.starting_with("shfl.sync"), 0);
  EXPECT_EQ(code.starting_with("ld.local"), 0);
}

TEST(Ptx, OddRowsKeepTheirWideAccesses) {
  const std::string script = R"(
      x = input(dtype=float32, shape=[4096, 4095])
      bias = input(dtype=float32, shape=[4095])
      y = add(x, bias)
      output(y))";
  EXPECT_THAT(Instructions(compile_for(80, script).ptx).widths("st.global"), ElementsAre(Key(16)));
}

}  // namespace
}  // namespace ks::test
