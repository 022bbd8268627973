// What packet code becomes on CUDA.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <string>
#include <string_view>

#include "runtime/compile/compiler.h"

namespace ks {
namespace {

class Ptx {
 public:
  explicit Ptx(std::string_view body, int sm = 80)
      : text_(cuda_compiler(sm)
                  ->compile(fmt::format(
                      "#include \"cuda/vec.h\"\nusing namespace ks;\n"
                      "extern \"C\" __global__ void k(const uint8* in, uint8* out, int n) {{ {} }}",
                      body))
                  .ptx) {}

  int count(std::string_view part) const {
    int found = 0;
    for (auto at = text_.find(part); at != std::string::npos; at = text_.find(part, at + 1))
      ++found;
    return found;
  }

 private:
  std::string text_;
};

TEST(PacketPtx, ALoadIsAsWideAsItsAlignmentAllows) {
  struct Load {
    int lanes, align, loads;
    const char *prefix, *bits;
  };
  for (const Load& load : {Load{1, 1, 1, "", "8"},
                           {4, 4, 1, "", "32"},
                           {16, 16, 1, "v4.", "32"},
                           {16, 4, 4, "", "32"},
                           {32, 32, 2, "v4.", "32"}}) {
    const Ptx ptx(fmt::format("store<{1}>(out, load<{0}, {1}>(in));", load.lanes, load.align));
    EXPECT_EQ(ptx.count("ld.global"), load.loads) << load.lanes;
    EXPECT_EQ(ptx.count(fmt::format("ld.global.{}u{}", load.prefix, load.bits)) +
                  ptx.count(fmt::format("ld.global.{}b{}", load.prefix, load.bits)),
              load.loads)
        << load.lanes;
    EXPECT_EQ(ptx.count("st.global"), load.loads) << load.lanes;
  }
}

// NVRTC splits some ways of writing a wide load once its lanes are used apart.
TEST(PacketPtx, ALoadStaysWideWhenItFeedsArithmetic) {
  const Ptx ptx("store<16>((float32*)out, cast<float32>(load<8, 16>((const float16*)in)));");
  EXPECT_EQ(ptx.count("ld.global"), 1);
  EXPECT_EQ(ptx.count("st.global.v4"), 2);
}

TEST(PacketPtx, UnpackingWorksOnWords) {
  const Ptx ptx(R"(
    const auto bytes = shuffle<0, 0, 1, 1, 2, 2, 3, 3>(load<4, 4>(in));
    const auto words = bitwise_right_shift(bitcast<uint32>(bytes), vec_of<uint32>(1, 4));
    const auto fields = bitwise_right_shift(bitcast<uint8>(words), splat<uint8, 8>(3));
    store<16>((float32*)out, cast<float32>(fields));)");
  EXPECT_EQ(ptx.count("prmt"), 2 + 8);
  EXPECT_LE(ptx.count("shr"), 4);
  EXPECT_EQ(ptx.count("setp"), 0);
  EXPECT_EQ(ptx.count("cvt.rn.f32"), 0);
}

TEST(PacketPtx, TailsUseNoLocalMemory) {
  for (const int sm : {75, 90}) {
    const Ptx ptx(
        "store_first(out, load_lanes<32>(in, 1, n), n);"
        "store_first((float64*)out, load_lanes<4>((const float64*)in, 1, n), n);",
        sm);
    EXPECT_GT(ptx.count("ld.global"), 0);
    EXPECT_EQ(ptx.count(".local"), 0);
  }
}

}  // namespace
}  // namespace ks
