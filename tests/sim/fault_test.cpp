// Each kind of faulty kernel is reported with its place, and its mended twin is not.
#include <gmock/gmock.h>

#include "client/client.h"

namespace ks::sim {
namespace {

using testing::HasSubstr;

// A body sees `x` and `s`, 64 ints each in global and shared memory, and runs in 64 threads.
struct Fault {
  const char* name;
  const char* body;  // with BAD true, then false
  CuResult status;
  const char* thread;
  const char* cause;
};

std::string source_of(const Fault& fault, bool bad) {
  return std::string("#define BAD ") + (bad ? "1" : "0") + R"(
      __device__ void copy_async(int* to, const int* from) {
        asm volatile("cp.async.ca.shared.global [%0], [%1], 4;"
                     :: "r"((unsigned)__cvta_generic_to_shared(to)), "l"(from) : "memory");
      }
      __device__ void commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }
      __device__ void wait() { asm volatile("cp.async.wait_group 0;" ::: "memory"); }
      __device__ void keep() { asm volatile("" ::: "memory"); }
      extern __shared__ int s[];
      KERNEL(int* x) { const int t = threadIdx.x;)" +
         fault.body + "; }";
}

constexpr Fault kFaults[] = {
    {"GlobalOverrun", "x[t + BAD] = 0", IllegalAddress, "63",
     "0 bytes past the end of the 256-byte"},
    {"GlobalUnderrun", "x[t] = x[t - BAD] + 1", IllegalAddress, "0", "4 bytes before"},
    {"NullPointer", "*(int*)(BAD && t == 9 ? x[0] : size_t(x + t)) = 0", IllegalAddress, "9",
     "no allocation"},
    {"SharedOverrun", "s[t + BAD] = 0", IllegalAddress, "63", "256 bytes of shared memory"},
    {"LocalOverrun", "int own[8]; own[x[t]] = t; x[t] = own[x[0] + BAD * t % 9]", IllegalAddress,
     "8", "local memory"},
    {"MisalignedVector", "if (t == 0) x[9] = __ldg((int4*)(x + BAD)).w", MisalignedAddress, "0",
     "misaligned"},
    {"ReadAfterWrite", "s[t] = t; if (!BAD) __syncthreads(); x[t] = s[t % 32]", LaunchFailed, "32",
     "race"},
    {"WriteAfterRead", "x[t] = s[t | 32]; if (!BAD) __syncthreads(); s[t] = t", LaunchFailed, "32",
     "read on PTX line"},
    {"WriteAfterWrite", "s[0] = BAD * (t / 32)", LaunchFailed, "32", "wrote on PTX line"},
    {"RaceInsideAWarp", "s[t] = t; if (!BAD) __syncwarp(); x[t] = s[t ^ 1]", LaunchFailed, "0",
     "race"},
    {"WarpBarrierForABlock", "s[t] = t; BAD ? __syncwarp() : __syncthreads(); x[t] = s[t ^ 32]",
     LaunchFailed, "32", "race"},
    {"RaceOnAByte", "((char*)s)[t] = t; keep(); x[t] = BAD ? s[t / 4] : ((char*)s)[t]",
     LaunchFailed, "0", "race"},
    {"PlainAccessBesideAtomics", "atomicAdd(s, 1); if (!BAD) __syncthreads(); x[t] = s[0]",
     LaunchFailed, "0", "race"},
    {"CopyNotAwaited",
     "copy_async(s + t, x + t); commit(); if (!BAD) wait(); __syncthreads(); x[t] = s[t]",
     LaunchFailed, "32", "unfinished cp.async"},
    {"CopyNotCommitted", "copy_async(s + t, x + t); if (!BAD) commit(); wait(); x[t] = s[t]",
     LaunchFailed, "0", "unfinished cp.async"},
    {"CopiesToOnePlace", "x[t] = BAD * t; if (t < 32) copy_async(s, x + t); commit(); wait()",
     LaunchFailed, "1", "writes shared offset 0"},
    {"CopyAwaitedByAnother",
     "copy_async(s + t, x + t); commit(); wait(); if (!BAD) __syncthreads(); x[t] = s[t % 32]",
     LaunchFailed, "32", "race"},
    {"ExitBeforeBarrier", "if (BAD && t == 40) return; __syncthreads(); x[t] = 0", LaunchFailed,
     "0", "thread (40,0,0) has exited"},
    {"BarrierInBothArms",
     R"(if (t < 32 - BAD) asm volatile("bar.sync 0; // a"); else asm volatile("bar.sync 0; // b"))",
     LaunchFailed, "", "not all threads reach"},
    {"ShuffleWithoutItsLanes",
     "if (t < 8) x[t] = __shfl_sync(BAD ? ~0u : 0xff, t, 0); __syncthreads()", LaunchFailed, "",
     "not all"},
    {"LaneOutsideItsMask", "x[t] = __ballot_sync(~0u << BAD, t)", IllegalInstruction, "0",
     "own member mask"},
    {"EndlessLoop", "while (((volatile int*)x)[0] != BAD) {}", LaunchTimeout, "", "endless loop"},
    {"Trap", "if (BAD && t == 5) __trap()", LaunchFailed, "5", "trapped"},
    {"Assertion", "assert(t < 64 - BAD)", AssertFailed, "63", "assertion `t < 64"},
};

class SimFaults : public testing::TestWithParam<Fault> {
 protected:
  int run(bool bad) {
    check(kernsmithSimSetOption("max_instructions", 100000));
    CuHandle kernel = client_.compile(source_of(GetParam(), bad));
    check(client_.launch(kernel, {1, 64, 256}, client_.upload(std::vector<int>(64))));
    return cuCtxSynchronize();
  }

 private:
  Client client_;
};

TEST_P(SimFaults, IsReportedAndItsFixIsNot) {
  ASSERT_EQ(run(false), Success) << kernsmithSimLastError();
  ASSERT_EQ(run(true), GetParam().status) << kernsmithSimLastError();
  EXPECT_THAT(kernsmithSimLastError(),
              testing::AllOf(
                  HasSubstr(std::string("kernel k, block (0,0,0), thread (") + GetParam().thread),
                  HasSubstr("PTX line "), HasSubstr(GetParam().cause)));
}

void PrintTo(const Fault& fault, std::ostream* out) { *out << fault.name; }  // NOLINT(*-naming)

INSTANTIATE_TEST_SUITE_P(, SimFaults, testing::ValuesIn(kFaults),
                         testing::PrintToStringParamName());

TEST(SimStrictness, UseAfterFreeIsNamed) {
  Client client;
  const CuPointer stale = client.allocate(64);
  check(cuMemFree_v2(stale));
  client.allocate(64);
  check(client.launch(client.compile("KERNEL(int* x) { *x = 1; }"), {}, stale));
  EXPECT_EQ(cuCtxSynchronize(), IllegalAddress);
  EXPECT_THAT(kernsmithSimLastError(), HasSubstr("use after free"));
}

TEST(SimStrictness, OnlyAnUnreadFourthWordMayLiePastTheEnd) {
  for (const bool reads_it : {false, true}) {
    Client client;
    const CuPointer x = client.upload(std::vector<int>{1, 2, 3});
    const std::string source = R"(KERNEL(int* x) {
      int a, b, c, d;
      asm("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];" : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "l"(x));
      *x = a + b + c)";
    check(client.launch(client.compile(source + (reads_it ? " + d; }" : "; }")), {}, x));
    ASSERT_EQ(cuCtxSynchronize(), reads_it ? IllegalAddress : Success);
    if (reads_it) continue;
    EXPECT_EQ(client.download<int>(x, 1)[0], 6);
  }
}

TEST(SimStrictness, FreshMemoryIsPoisonedForEveryBlock) {
  Client client;
  CuHandle kernel = client.compile(R"(KERNEL(unsigned* x, int i) {
      __shared__ volatile unsigned s[2];
      volatile unsigned own[64];
      x[2 * blockIdx.x] = s[i];
      x[2 * blockIdx.x + 1] = own[i];
      s[i] = own[i] = 0;
    })");
  const CuPointer x = client.upload(std::vector<unsigned>(4));
  check(client.launch(kernel, {2, 1}, x, 1));
  EXPECT_THAT(client.download<unsigned>(x, 4), testing::Each(~0U));
  EXPECT_THAT(client.download<float>(client.allocate(64), 16), testing::Each(testing::IsNan()));
}

TEST(SimStrictness, WithRaceChecksOffAnUnfinishedCopyStillReadsAsPoison) {
  Client client;
  check(kernsmithSimSetOption("races", 0));
  const CuPointer x = client.upload(std::vector<int>(64));
  const Fault fault{.body = "copy_async(s + t, x + t); commit(); x[t] = s[t]"};
  check(client.launch(client.compile(source_of(fault, true)), {1, 64, 256}, x));
  EXPECT_THAT(client.download<int>(x, 64), testing::Each(-1));
}

}  // namespace
}  // namespace ks::sim
