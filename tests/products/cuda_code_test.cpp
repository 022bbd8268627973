// What the CUDA schedules cost, by the simulator's counters and ptxas's reports.

#include <dlfcn.h>
#include <gmock/gmock.h>

#include <numeric>

#include "../kernels/ptx.h"
#include "codegen/descriptor/descriptor.h"
#include "kernsmith_sim.h"
#include "programs.h"
#include "support/harness.h"

namespace ks::test {
namespace {

KernsmithSimCounters count(const std::string& script, const Config& settings) {
  Harness(from_script(script), "sim", forcing(settings)).run();
  const std::unique_ptr<void, int (*)(void*)> library(dlopen(simulator_path().c_str(), RTLD_NOW),
                                                      dlclose);
  const auto last_launch = reinterpret_cast<decltype(&kernsmithSimLastLaunch)>(
      dlsym(library.get(), "kernsmithSimLastLaunch"));
  KernsmithSimCounters counters{};
  EXPECT_EQ(last_launch(0, &counters), 0);
  return counters;
}

const std::string kAttention = R"(
    q = input(dtype=$0, shape=[$1, 256, $2])
    k = input(dtype=$0, shape=[$1, 256, $2])
    v = input(dtype=$0, shape=[$1, 256, $2])
    y = scaled_dot_product_attention(q, k, v, is_causal=true)
    output(y))";

const std::string kMaskedAttention = R"(
    x = input(dtype=float16, shape=[64, 512, 128])
    mask = input(dtype=bool, shape=[512, 512])
    y = scaled_dot_product_attention(x, x, x, mask)
    output(y))";

const std::string kDecoding = R"(
    q = input(dtype=float16, shape=[1, $0, 1, 128])
    k = input(dtype=float16, shape=[1, $1, $2, 128])
    v = input(dtype=float16, shape=[1, $1, $2, 128])
    y = scaled_dot_product_attention(q, k, v, enable_gqa=true)
    output(y))";

TEST(ProductCounters, DecodingReadsItsCacheOnceForAGroupOfHeads) {
  const KernsmithSimCounters counters = count(with(kDecoding, {"4", "1", "256"}), {{"splits", 1}});
  constexpr int kBytes = 256 * 128 * 2;
  std::uint64_t sectors = 0;
  for (const auto& buffer : std::span(counters.buffers, counters.buffer_count))
    sectors += buffer.bytes >= kBytes ? buffer.read_sectors : 0;
  EXPECT_EQ(sectors, 2 * kBytes / 32);
  EXPECT_EQ(counters.bank_conflicts, 0);
}

TEST(ProductLaunches, DecodingSharesItsKeysOutAmongAllProcessors) {
  const Pipeline pipeline =
      fuse(parse_descriptor(from_script(with(kDecoding, {"32", "8", "8192"}))));
  const Problem problem{*pipeline.steps[0].kernel, typical_cuda_target(80), {}};
  EXPECT_GE(render(problem, default_config(problem)).launches[0].tasks.x.constant(),
            problem.target.processors);
}

TEST(ProductLaunches, AMatrixIsDequantizedFirstOnlyIfManyTilesOfRowsShareIt) {
  const auto schedule = [](const std::string& format, const Layer& layer) {
    const Pipeline pipeline = fuse(parse_descriptor(from_script(linear_layer(format, layer))));
    const Problem problem{*pipeline.steps[0].kernel, typical_cuda_target(80), {}};
    return render(problem, default_config(problem)).schedule;
  };
  EXPECT_EQ(schedule("int4", {"256", 14336, 4096, "float16"}), "gemm");
  EXPECT_EQ(schedule("int4", {"512", 13824, 4096, "float16"}), "gemm");
  EXPECT_EQ(schedule("int4_in_listed_groups", {"512", 13824, 4096, "float16"}), "dequantize_first");
  EXPECT_EQ(schedule("int4", {"4096", 14336, 4096, "float16"}), "dequantize_first");
  EXPECT_EQ(schedule("int4", {"4096", 131072, 4096, "float16"}), "gemm") << "the copy is 1 GB";
}

TEST(ProductCounters, AGemvRequestsEachSectorOfItsPackedWeightsOnce) {
  for (const char* rows : {"1", "4"}) {
    const std::string script = linear_layer("int4_with_zeros", {rows, 256, 4608});
    const KernsmithSimCounters counters = count(script, {{"splits", 1}});
    const auto weights =
        std::max_element(counters.buffers, counters.buffers + counters.buffer_count,
                         [](const auto& a, const auto& b) { return a.bytes < b.bytes; });
    constexpr int kSectors = 256 * 4608 / 2 / 32;
    EXPECT_EQ(weights->read_sectors, kSectors) << rows;
    // A request of 16 bytes a thread is 16 sectors, unless some threads have finished.
    EXPECT_LE(weights->read_requests, kSectors / 12) << rows;
  }
}

TEST(ProductCounters, AFourBitLayerTakesFewInstructionsForAWeight) {
  constexpr double kWeights = 128 * 4096;
  for (const auto& [rows, most] : {std::pair("1", 2.5), {"16", 2.5}, {"32", 3.5}}) {
    // One tile of a large layer.
    const KernsmithSimCounters counters =
        count(linear_layer("int4_with_zeros", {rows, 128, 4096, "float16"}), {{"splits", 1}});
    const std::span classes(counters.warp_instructions);
    const std::uint64_t instructions =
        std::reduce(classes.begin(), classes.end()) - classes[KERNSMITH_SIM_MOVE];
    EXPECT_LE(static_cast<double>(kWarp * instructions) / kWeights, most) << rows;
    EXPECT_EQ(counters.bank_conflicts, 0) << rows;
  }
}

TEST(ProductCounters, TilesMeetNoBankConflicts) {
  const Config large{
      {"rows", 128}, {"columns", 128}, {"warp_rows", 64}, {"splits", 1}, {"depth", 32}};
  for (const char* format : {"dense", "transposed", "int4"}) {
    const KernsmithSimCounters counters = count(linear_layer(format, {"128", 128, 256}), large);
    EXPECT_GT(counters.warp_instructions[KERNSMITH_SIM_MATRIX], 0) << format;
    EXPECT_EQ(counters.bank_conflicts, 0) << format;
  }
  EXPECT_EQ(
      count(linear_layer("dense", {"64", 64, 128, "float32"}), {{"splits", 1}}).bank_conflicts, 0);
  EXPECT_EQ(count(with(kAttention, {"float16", "1", "64"}), {}).bank_conflicts, 0);
}

TEST(SlowProductCounters, BytesAndWideTilesMeetNoBankConflicts) {
  const std::string row_major = R"(
      a = input(dtype=int8, shape=[128, 256])
      b = input(dtype=int8, shape=[256, 128])
      y = _int_mm(a, b)
      output(y))";
  const Config large{
      {"rows", 128}, {"columns", 128}, {"warp_rows", 64}, {"warp_columns", 32}, {"splits", 1}};
  for (const std::string& script : {row_major, integer_layer("int4_with_zeros", {"128", 128, 256}),
                                    integer_layer("int8", {"128", 128, 256}),
                                    linear_layer("int4_down_columns", {"128", 128, 256})}) {
    const KernsmithSimCounters counters = count(script, large);
    EXPECT_GT(counters.warp_instructions[KERNSMITH_SIM_MATRIX], 0) << script;
    EXPECT_EQ(counters.bank_conflicts, 0) << script;
  }
  for (const char* features : {"96", "128", "256"})
    EXPECT_EQ(count(with(kAttention, {"float16", "1", features}), {{"rows", 128}}).bank_conflicts,
              0)
        << features;
}

TEST(ProductPtx, AGemmPipelinesItsCopiesAndKeepsFloat32Whole) {
  const Instructions half(compile_for(80, linear_layer("dense", {"2048", 4096, 4096})).ptx);
  for (const char* name : {"cp.async.cg", "cp.async.wait_group", "ldmatrix", "mma.sync"}) {
    EXPECT_GT(half.starting_with(name), 0) << name;
  }
  const Instructions single(
      compile_for(80, linear_layer("dense", {"2048", 4096, 4096, "float32"})).ptx);
  EXPECT_EQ(single.starting_with("mma"), 0);
  EXPECT_GT(single.starting_with("fma.rn.f32"), 0);
}

using SlowProductArchitecture = testing::TestWithParam<int>;

TEST_P(SlowProductArchitecture, SpillsNothing) {
  for (const std::string& script :
       {linear_layer("int4_with_zeros", {"1", 3584, 4608}),
        linear_layer("int4_with_zeros", {"8", 3584, 4608}),
        linear_layer("int4_in_blocks", {"64", 4096, 4096, "float16"}),
        linear_layer("int4_down_columns", {"64", 4096, 4096, "float16"}),
        linear_layer("dense", {"2048", 4096, 4096, "float16"}),
        linear_layer("dense", {"2048", 4096, 4096, "float32"}),
        linear_layer("int4", {"2048", 4096, 4096, "float16"}),
        linear_layer("int4", {"256", 13824, 4096, "float16"}),
        linear_layer("nf4", {"256", 13824, 4096, "float16"}),
        with(kAttention, {"float16", "32", "64"}), with(kAttention, {"float16", "32", "128"}),
        with(kAttention, {"float16", "128", "64"}), with(kAttention, {"float16", "128", "128"}),
        with(kAttention, {"float16", "128", "256"}), kMaskedAttention,
        integer_layer("int8", {"2048", 4096, 4096}),
        integer_layer("int4_with_zeros", {"2048", 4096, 4096}),
        with(kDecoding, {"32", "8", "8192"})}) {
    const Resources resources = resources_of(compile_for(GetParam(), script));
    EXPECT_GT(resources.registers, 0) << script;
    EXPECT_EQ(resources.spill_bytes + resources.stack_bytes, 0) << script;
  }
}

INSTANTIATE_TEST_SUITE_P(Sm, SlowProductArchitecture, testing::Values(75, 80, 90, 120),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace ks::test
