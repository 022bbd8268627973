// Whole kernels from NVRTC: divergence, cooperation between threads, calls and counters.
#include <gmock/gmock.h>

#include <cmath>

#include "client/client.h"

namespace ks::sim {
namespace {

// Runs `body`, which sets `r` from the thread index `t`, and expects `expected(t)` of each thread.
void expect_threads(const std::string& body, unsigned threads, unsigned (*expected)(unsigned),
                    const std::string& prelude = "") {
  SCOPED_TRACE(body);
  Client client;
  CuHandle kernel = client.compile(
      prelude + "KERNEL(unsigned* out) { const unsigned t = threadIdx.x; unsigned r = 0;" + body +
      "; out[t] = r; }");
  const CuPointer out = client.allocate(4 * threads);
  check(client.launch(kernel, {1, threads}, out));
  std::vector<unsigned> wanted;
  for (unsigned t = 0; t < threads; ++t) wanted.push_back(expected(t));
  EXPECT_EQ(client.download<unsigned>(out, threads), wanted);
}

TEST(SimExecution, ShufflesKeepToTheirSegments) {
  expect_threads("r = __shfl_up_sync(~0u, t, 3, 8)", 64,
                 [](unsigned t) { return t % 8 < 3 ? t : t - 3; });
  expect_threads("r = __shfl_down_sync(~0u, t, 5, 16)", 64,
                 [](unsigned t) { return t % 16 > 10 ? t : t + 5; });
  expect_threads("r = __shfl_xor_sync(~0u, t, 17)", 64, [](unsigned t) { return t ^ 17; });
  expect_threads("r = __shfl_sync(~0u, t, 6, 4)", 64, [](unsigned t) { return t / 4 * 4 + 2; });
  // Reading a lane that takes no part is undefined, and gives poison.
  expect_threads("if (t < 16) r = __shfl_down_sync(0xffff, t, 1)", 32, [](unsigned t) {
    return t < 15 ? t + 1 : t == 15 ? ~0U : 0;
  });
}

TEST(SimExecution, VotesAndReductionsKeepToTheirMasks) {
  expect_threads("r = __ballot_sync(t < 16 ? 0xffff : 0xffff0000, t % 2)", 32,
                 [](unsigned t) { return t < 16 ? 0xaaaa : 0xaaaa0000; });
  expect_threads("r = __all_sync(~0u, t < 40) + 2 * __any_sync(~0u, t < 40)", 96, [](unsigned t) {
    return t < 32 ? 3U : t < 64 ? 2U : 0U;
  });
  expect_threads("r = __match_any_sync(~0u, t / 8)", 32,
                 [](unsigned t) { return 0xffU << (t / 8 * 8); });
  expect_threads("r = __reduce_min_sync(~0u, 3 - (int)t)", 32, [](unsigned) { return 3U - 31; });
  expect_threads("r = __syncthreads_count(t % 3 == 0) + 100 * __syncthreads_and(t < 70)", 70,
                 [](unsigned) { return 124U; });
}

TEST(SimExecution, DivergedLanesComeBackTogether) {
  expect_threads(R"(
      for (unsigned n = t + 1; n != 1; ++r) n = n % 2 ? 3 * n + 1 : n / 2;
      r += __activemask())",
                 32, [](unsigned t) {
                   unsigned steps = 0;
                   for (unsigned n = t + 1; n != 1; ++steps) n = n % 2 != 0 ? 3 * n + 1 : n / 2;
                   return steps + ~0U;
                 });
}

TEST(SimExecution, LanesReconvergeWhateverTheLayoutOfTheCode) {
  Client client;
  CuHandle kernel = client.load(R"(.version 8.0
    .target sm_80
    .address_size 64
    .entry k(.param .u64 out) {
      .reg .b32 t, r; .reg .b64 at; .reg .pred p;
      mov.u32 t, %tid.x;
      bra LOOP;
    AFTER:
      activemask.b32 r; ld.param.u64 at, [out]; red.and.b32 [at], r; ret;
    LOOP:
      setp.eq.u32 p, t, 0; @p bra AFTER;
      sub.u32 t, t, 1; bra LOOP;
    })");
  const CuPointer out = client.upload<unsigned>({~0U});
  check(client.launch(kernel, {}, out));
  EXPECT_EQ(client.download<unsigned>(out, 1)[0], ~0U);
}

TEST(SimExecution, JumpTablesSendEachLaneItsOwnWay) {
  expect_threads(R"(asm("{ TABLE: .branchtargets A, B, A; brx.idx %1, TABLE;"
                        "A: add.u32 %0, %0, 1; B: add.u32 %0, %0, 10; }" : "+r"(r) : "r"(t % 3)))",
                 32, [](unsigned t) { return t % 3 == 1 ? 10U : 11U; });
}

TEST(SimExecution, ALockInsideAWarpMakesProgress) {
  Client client;
  CuHandle kernel = client.compile(R"(KERNEL(int* lock, volatile int* count) {
      while (atomicCAS(lock, 0, 1) != 0) {}
      *count += 1;
      atomicExch(lock, 0);
    })");
  const CuPointer state = client.upload<int>({0, 0});
  check(client.launch(kernel, {2, 40}, state, state + 4));
  EXPECT_EQ(client.download<int>(state, 2), (std::vector{0, 80}));
}

TEST(SimExecution, BarriersOfEveryKindOrderSharedMemory) {
  expect_threads(R"(__shared__ unsigned s[32];
      s[t] = t;
      if (t % 2) { asm volatile("bar.warp.sync -1; // odd" ::: "memory"); r = s[t - 1]; }
      else { asm volatile("bar.warp.sync -1; // even" ::: "memory"); r = s[t + 1]; })",
                 32, [](unsigned t) { return t ^ 1; });
  expect_threads(R"(__shared__ unsigned s[32];
      if (t >= 64) { s[t - 64] = t; asm volatile("bar.arrive 1, 64;" ::: "memory"); }
      else if (t < 32) { asm volatile("bar.sync 1, 64;" ::: "memory"); r = s[t]; })",
                 96, [](unsigned t) { return t < 32 ? t + 64 : 0; });
}

TEST(SimExecution, CallsPassStructuresAndGenericPointers) {
  expect_threads(
      R"(__shared__ unsigned s[32];
      unsigned own[4] = {t, t, t, t};
      s[t] = 100 + t;
      const Pair p = read(t % 3 == 0 ? s + t : t % 3 == 1 ? own + t % 4 : kTable + t % 4, {1, 2.5});
      r = p.a + 2 * p.b)",
      32, [](unsigned t) { return 6 + (t % 3 == 0   ? 100 + t
                                       : t % 3 == 1 ? t
                                                    : 7 + t % 4); },
      R"(struct Pair { unsigned a; double b; };
      __constant__ unsigned kTable[4] = {7, 8, 9, 10};
      __noinline__ __device__ Pair read(const unsigned* p, Pair to) { to.a += *p; return to; })");
}

TEST(SimExecution, AsyncCopiesLandByGroupAndFillWithZeros) {
  expect_threads(R"(__shared__ unsigned s[2];
      *out = 0x44332211;
      const unsigned to = __cvta_generic_to_shared(s);
      asm volatile("cp.async.ca.shared.global [%0], [%1], 4, 3; cp.async.commit_group;"
                   "cp.async.ca.shared.global [%0+4], [%1], 4; cp.async.commit_group;"
                   "cp.async.wait_group 1;" :: "r"(to), "l"(out) : "memory");
      r = s[0])",
                 1, [](unsigned) { return 0x332211U; });
}

// The ISA's figures: A(row, k) is in lane 4 * (row % 8) + k / 2 of register row / 8, B(k, column)
// in lane 4 * column + k / 2, and D(row, column) in lane 4 * (row % 8) + column / 2.
TEST(SimExecution, TuringMmaFollowsTheFragmentLayouts) {
  expect_threads(
      R"(
      const unsigned g = t / 4, k = t % 4 * 2;
      float d0, d1, d2, d3;
      asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%7,%7,%7,%7};"
          : "=f"(d0), "=f"(d1), "=f"(d2), "=f"(d3)
          : "r"(pack(g + k, g + k + 1)), "r"(pack(g + 8 + k, g + 9 + k)), "r"(pack(k * g, (k + 1) * g)), "f"(1.f));
      r = (unsigned)d1 * 65536 + (unsigned)d2)",
      32,
      [](unsigned t) {
        const auto d = [](unsigned row, unsigned column) {
          unsigned sum = 1;
          for (unsigned k = 0; k < 8; ++k) sum += (row + k) * k * column;
          return sum;
        };
        return d(t / 4, t % 4 * 2 + 1) * 65536 + d(t / 4 + 8, t % 4 * 2);
      },
      R"(__device__ unsigned pack(float low, float high) {
        unsigned r; asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(r) : "f"(high), "f"(low)); return r; })");
}

TEST(SimExecution, EveryArchitectureRunsItsOwnPtx) {
  struct Arguments {
    CuPointer x;
    float table[1000];
  };
  for (const int sm : {75, 80, 86, 89, 90, 100, 120}) {
    Client client(sm);
    CuHandle kernel = client.compile(R"(struct Arguments { float* x; float table[1000]; };
        KERNEL(const Arguments a) { a.x[threadIdx.x] = sinf(a.table[threadIdx.x * 333]); })");
    Arguments arguments{client.allocate(16)};
    arguments.table[333] = 1;
    arguments.table[999] = 1e20F;
    check(client.launch(kernel, {1, 4}, arguments));
    EXPECT_THAT(client.download<float>(arguments.x, 4),
                testing::Pointwise(testing::FloatEq(), {0.F, std::sin(1.F), 0.F, std::sin(1e20F)}))
        << sm;
  }
}

TEST(SimExecution, KernelsPrint) {
  Client client;
  check(client.launch(
      client.compile(
          R"(KERNEL() { printf("%d%% %s %.1f %llx\n", threadIdx.x, "of", 2.5f, 1ull << 40); })"),
      {1, 2}));
  testing::internal::CaptureStdout();
  EXPECT_EQ(cuCtxSynchronize(), Success);
  EXPECT_EQ(testing::internal::GetCapturedStdout(),
            "0% of 2.5 10000000000\n1% of 2.5 10000000000\n");
}

TEST(SimCounters, SectorsFollowTheAccessPattern) {
  const std::pair<const char*, uint64_t> cases[] = {{"x[t]", 4},
                                                    {"x[t + 1]", 5},
                                                    {"x[0]", 1},
                                                    {"x[8 * t]", 32},
                                                    {"x[31 - t]", 4},
                                                    {"x[t % 2 * 64 + t / 2]", 4},
                                                    {"t % 16 < 3 ? x[t] : 0", 2},
                                                    {"((double*)x)[t]", 8}};
  for (const auto& [read, sectors] : cases) {
    Client client;
    const CuPointer x = client.allocate(1024);
    CuHandle kernel = client.compile(
        std::string("KERNEL(float* x, float* y) { int t = threadIdx.x; y[t] = ") + read + "; }");
    check(client.launch(kernel, {3}, x, client.allocate(128)));
    const KernsmithSimCounters counters = client.counters();
    ASSERT_EQ(counters.buffer_count, 2U);
    EXPECT_THAT(counters.buffers[0], testing::FieldsAre(x, 1024, 3, 3 * sectors, 0, 0)) << read;
    EXPECT_EQ(counters.buffers[1].write_sectors, 3U * 4);
    EXPECT_EQ(counters.warp_instructions[KERNSMITH_SIM_GLOBAL], 3U * 2);
  }
}

TEST(SimCounters, BankConflictsFollowTheAccessPattern) {
  const std::tuple<const char*, const char*, uint64_t> cases[] = {
      {"float", "t", 0},       {"float", "0", 0},          {"float", "2 * t", 1},
      {"float", "32 * t", 31}, {"float", "33 * t", 0},     {"char", "t", 0},
      {"double", "t", 0},      {"double", "2 * t", 2},     {"float4", "t", 0},
      {"float4", "8 * t", 28}, {"float", "t / 16 * 32", 1}};
  for (const auto& [type, index, conflicts] : cases) {
    Client client;
    CuHandle kernel =
        client.compile(std::string("using T = ") + type + "; extern __shared__ T s[];" +
                       "KERNEL(T* y) { int t = threadIdx.x; y[t] = s[" + index + "]; }");
    check(client.launch(kernel, {1, 32, 8192}, client.allocate(512)));
    EXPECT_EQ(client.counters().bank_conflicts, conflicts) << type << " " << index;
  }
}

TEST(SimCounters, OccupancyIsLimitedBySharedMemory) {
  Client client(86);
  check(client.launch(client.compile("KERNEL() {}"), {1, 128, 32 * 1024}));
  // Three blocks of 33 KiB fit in 100 KiB.
  EXPECT_EQ(client.counters().blocks_per_sm, 3U);
  EXPECT_DOUBLE_EQ(client.counters().occupancy, 3.0 * 128 / 1536);
}

TEST(SimCounters, HostThreadsChangeNeitherCountsNorTheFaultReported) {
  constexpr unsigned kBlocks = 16384;
  std::vector<std::pair<uint64_t, double>> results;
  for (const int threads : {1, 4}) {
    Client client;
    check(kernsmithSimSetOption("threads", threads));
    CuHandle kernel = client.compile("KERNEL(int* x) { x[blockIdx.x * 256 + threadIdx.x] = 1; }");
    check(client.launch(kernel, {kBlocks, 256}, client.allocate(kBlocks * 1024)));
    const KernsmithSimCounters counters = client.counters();
    EXPECT_EQ(counters.buffers[0].write_sectors, kBlocks * 32);
    results.emplace_back(counters.lane_instructions, counters.estimated_seconds);
    check(client.launch(kernel, {kBlocks, 256}, client.allocate(5000 * 1024)));
    EXPECT_EQ(cuCtxSynchronize(), IllegalAddress);
    EXPECT_THAT(kernsmithSimLastError(), testing::HasSubstr("block (5000,0,0)"));
  }
  EXPECT_EQ(results[0], results[1]);
}

}  // namespace
}  // namespace ks::sim
