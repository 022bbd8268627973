#include "tuner/library_default.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "codegen/descriptor/descriptor.h"
#include "support/script.h"

namespace ks::test {
namespace {

Graph product(std::string_view dtype, int m, int n, int k) {
  return parse_descriptor(from_script(fmt::format(R"(
    x = input(dtype={0}, shape=[{1}, {3}])
    w = input(dtype={0}, shape=[{3}, {2}])
    y = mm(x, w)
    output(y))",
                                                  dtype, m, n, k)));
}

Graph attention(std::string_view dtype, int queries, int features = 64) {
  return parse_descriptor(from_script(fmt::format(R"(
    q = input(dtype={0}, shape=[1, 32, {1}, {2}])
    k = input(dtype={0}, shape=[1, 32, 4096, {2}])
    y = scaled_dot_product_attention(q, k, k)
    output(y))",
                                                  dtype, queries, features)));
}

TEST(LibraryDefault, IsOursWhereItWasMeasuredAheadOrTheWorkIsShort) {
  const Target avx2{.register_bytes = 32};
  const Target amx{.register_bytes = 64, .multiplies_bfloat16 = true, .has_amx = true};
  const Target gpu{.kind = Target::Kind::Cuda, .sm = 80};
  const struct {
    Graph work;
    Target target;
    bool for_speed, for_low_overhead;
  } cases[] = {
      {product("float32", 1, 1536, 576), avx2, true, true},
      {product("float32", 1, 4096, 4096), avx2, false, true},
      {product("float32", 4096, 8, 4096), avx2, true, true},
      {product("float32", 9, 512, 512), avx2, false, true},
      {product("float32", 512, 512, 512), avx2, false, false},
      {product("float64", 2, 64, 64), avx2, false, false},
      {product("bfloat16", 512, 512, 512), avx2, true, true},
      {product("bfloat16", 512, 512, 512), amx, false, false},
      {product("bfloat16", 1, 4096, 4096), amx, true, true},
      {product("float32", 2, 64, 64), Target(), false, true},
      {product("float16", 1, 4096, 4096), gpu, false, true},
      {product("float16", 64, 4096, 4096), gpu, false, true},
      {product("float16", 512, 4096, 4096), gpu, false, false},
      {attention("float32", 512), avx2, true, true},
      {attention("float32", 1, 264), avx2, false, false},
      {attention("bfloat16", 512), amx, false, false},
      {attention("bfloat16", 1), amx, true, true},
      {attention("float16", 1), gpu, false, true},
      {attention("float16", 512), gpu, false, false},
  };
  for (const auto& each : cases) {
    SCOPED_TRACE(&each - cases);
    EXPECT_EQ(is_ours_by_default(each.work, each.target, Goal::Speed), each.for_speed);
    EXPECT_EQ(is_ours_by_default(each.work, each.target, Goal::LowOverhead), each.for_low_overhead);
  }
}

}  // namespace
}  // namespace ks::test
