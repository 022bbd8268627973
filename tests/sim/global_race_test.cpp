// Races between the blocks of a launch are reported with both places, and sound handovers are not.
#include <gmock/gmock.h>

#include "client/client.h"

namespace ks::sim {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

constexpr unsigned kGridBlocks = 4;
constexpr unsigned kGridThreads = 64;

// A body sees `x`, with an int for each thread of the grid, and `flags`. Both start as zeros.
int run_on_zeros(Client& client, const std::string& body, std::vector<int>* result = nullptr) {
  const CuPointer x = client.upload(std::vector<int>(kGridBlocks * kGridThreads));
  CuHandle kernel = client.compile(R"(
      #define ASM(...) asm volatile(__VA_ARGS__ : "memory")
      #define ADD(order, p) [&] { \
        int old; ASM("atom." order ".add.s32 %0, [%1], 1;" : "=r"(old) : "l"(p)); return old; }()
      #define LOAD(order, p) [&] { \
        int value; ASM("ld." order ".s32 %0, [%1];" : "=r"(value) : "l"(p)); return value; }()
      #define STORE(order, p) ASM("st." order ".s32 [%0], 1;" :: "l"(p))
      KERNEL(int* x, int* flags) { const int t = threadIdx.x, b = blockIdx.x, i = 64 * b + t;)" +
                                   body + "; }");
  check(client.launch(kernel, {kGridBlocks, kGridThreads}, x, client.upload(std::vector<int>(8))));
  const int status = cuCtxSynchronize();
  if (result != nullptr && status == Success) *result = client.download<int>(x, kGridThreads);
  return status;
}

// The last block to finish adds up what all have written, and leaves the counter at zero.
struct LastBlock {
  const char* name;
  const char* ticket;
  const char* before = "__syncthreads()";
  const char* read = "x[64 * k + t]";
  bool is_sound = false;
};

const LastBlock kLastBlocks[] = {
    {.name = "Fences",
     .ticket = "__threadfence(); n = atomicAdd(flags, 1); __threadfence()",
     .is_sound = true},
    {.name = "AcquireRelease", .ticket = R"(n = ADD("acq_rel.gpu", flags))", .is_sound = true},
    {.name = "EveryThreadFences",
     .ticket = "n = atomicAdd(flags, 1)",
     .before = "__threadfence(); __syncthreads()",
     .read = "(__threadfence(), x[64 * k + t])",
     .is_sound = true},
    {"NoRelease", "n = atomicAdd(flags, 1); __threadfence()"},
    {"NoAcquire", "__threadfence(); n = atomicAdd(flags, 1)"},
    {"ReleaseOnly", R"(n = ADD("release.gpu", flags))"},
    {"AcquireOnly", R"(n = ADD("acquire.gpu", flags))"},
    {"FenceOfTheBlock", "__threadfence_block(); n = atomicAdd(flags, 1); __threadfence()"},
    {"AtomicOfTheBlock", R"(n = ADD("acq_rel.cta", flags))"},
    {"NoBarrierBefore", R"(n = ADD("acq_rel.gpu", flags))", ""},
    {"WarpBarrierBefore", R"(n = ADD("acq_rel.gpu", flags))", "__syncwarp()"},
    {"ReadOnlyCache", R"(n = ADD("acq_rel.gpu", flags))", "__syncthreads()",
     "__ldg(x + 64 * k + t)"},
};

using LastBlockDone = testing::TestWithParam<LastBlock>;

TEST_P(LastBlockDone, NeedsTheWholeChain) {
  const LastBlock& pattern = GetParam();
  Client client;
  std::vector<int> sums;
  const int status = run_on_zeros(client,
                                  std::string("__shared__ int n; x[i] = i;") + pattern.before +
                                      "; if (t == 0) {" + pattern.ticket + R"(; }
      __syncthreads();
      if (n != 3) return;
      int sum = 0;
      for (int k = 0; k < 4; ++k) sum += )" +
                                      pattern.read + R"(;
      x[t] = sum;
      if (t == 0) *flags = 0)",
                                  &sums);
  ASSERT_EQ(status, pattern.is_sound ? Success : LaunchFailed) << kernsmithSimLastError();
  if (!pattern.is_sound) {
    EXPECT_THAT(kernsmithSimLastError(),
                ContainsRegex("PTX line [0-9]+ .*global-memory race.* wrote on PTX line [0-9]+"));
    return;
  }
  for (int t = 0; t < int{kGridThreads}; ++t) EXPECT_EQ(sums[t], 4 * t + 6 * 64);
}

// NOLINTNEXTLINE(*-naming)
void PrintTo(const LastBlock& pattern, std::ostream* out) { *out << pattern.name; }

INSTANTIATE_TEST_SUITE_P(, LastBlockDone, testing::ValuesIn(kLastBlocks),
                         testing::PrintToStringParamName());

struct BlockRace {
  const char* name;
  const char* body;  // with BAD true, then false
  const char* cause;
};

constexpr BlockRace kBlockRaces[] = {
    {"ReadAfterWrite", "x[i] = x[BAD ? t : i] + 1", "reads offset 0 of the 1024-byte"},
    {"WriteAfterRead", "x[i] = x[BAD ? 192 + t : i] + 1", "which block (0,0,0) read on"},
    {"OneByteInCommon", "((char*)x)[i - BAD * b] = b", "writes offset 63 "},
    {"DifferentValues", "x[t] = t + BAD * (b == 2 && t == 9)", "writes offset 36 "},
    {"RepeatedIndexOfAScatter", "x[BAD ? t : flags[0] + t] = b", "wrote on"},
    {"FaultWord", "if (BAD) *flags = b; else *(volatile int*)flags = b", "wrote on"},
    {"PlainBesideAtomics", "if (BAD && b == 3) x[t] = *flags; else atomicAdd(flags, 1)", "reads"},
    {"NoBarrierAfterTheAcquire", R"(
        if (t == 0 && b > 0) while (LOAD("acquire.gpu", flags + b - 1) == 0) {}
        if (!BAD) __syncthreads();
        x[i] = x[b > 0 ? i - 64 : i] + 1;
        __syncthreads();
        if (t == 0) STORE("release.gpu", flags + b))",
     "reads"},
    {"ChainsPassThroughBlocks", R"(
        if (t > 0) return;
        if (b > 0) { while (LOAD("volatile", flags + b - 1) == 0) {} flags[b - 1] = 0; }
        if (!BAD || b != 2) __threadfence();
        if (b == 0 || b == 3) *x += 1;
        if (b == 0) __threadfence();
        STORE("volatile", flags + b))",
     "which block (0,0,0) wrote"},
    {"WriteAfterTheRelease", R"(
        if (t > 0) return;
        while (atomicCAS(flags, 0, 1) != 0) {}
        __threadfence();
        if (!BAD) *x += 1;
        __threadfence();
        if (BAD) *x += 1;
        atomicExch(flags, 0))",
     "reads"},
};

using BlockRaces = testing::TestWithParam<BlockRace>;

TEST_P(BlockRaces, IsReportedAndItsFixIsNot) {
  Client client;
  const std::string body = GetParam().body;
  ASSERT_EQ(run_on_zeros(client, "constexpr bool BAD = false;" + body), Success)
      << kernsmithSimLastError();
  ASSERT_EQ(run_on_zeros(client, "constexpr bool BAD = true;" + body), LaunchFailed);
  EXPECT_THAT(kernsmithSimLastError(),
              testing::AllOf(HasSubstr("global-memory race"), HasSubstr(GetParam().cause)));
}

void PrintTo(const BlockRace& race, std::ostream* out) { *out << race.name; }  // NOLINT(*-naming)

INSTANTIATE_TEST_SUITE_P(, BlockRaces, testing::ValuesIn(kBlockRaces),
                         testing::PrintToStringParamName());

TEST(GlobalRaces, HostThreadsDoNotChangeTheRaceReported) {
  for (const int threads : {1, 4}) {
    Client client;
    check(kernsmithSimSetOption("threads", threads));
    CuHandle kernel = client.compile(
        "KERNEL(int* x) { x[blockIdx.x % 5000 * 256 + threadIdx.x] = blockIdx.x % 5000 + "
        "(blockIdx.x >= 9000); }");
    check(client.launch(kernel, {16384, 256}, client.allocate(5000 * 1024)));
    EXPECT_EQ(cuCtxSynchronize(), LaunchFailed);
    EXPECT_THAT(kernsmithSimLastError(),
                ContainsRegex(R"(k, block \(9000,0,0\).*which block \(4000,0,0\) wrote)"));
  }
}

}  // namespace
}  // namespace ks::sim
