// mbarriers, bulk copies and warpgroups. Triton's kernels try more, in test_triton_descriptors.py.
#include <gmock/gmock.h>

#include <numeric>

#include "client/client.h"

namespace ks::sim {
namespace {

using testing::HasSubstr;

constexpr const char* kPrelude = R"(
    #define KS_EXACT_ARCHITECTURE
    #define ASM(...) asm volatile(__VA_ARGS__ : "memory")
    extern __shared__ __align__(1024) int s[];
    __device__ unsigned at(const void* p) { return __cvta_generic_to_shared(p); }
    __device__ unsigned bar() { return at(s + 1024); }
    __device__ void init(int count) {
      if (threadIdx.x == 0) ASM("mbarrier.init.shared.b64 [%0], %1;" :: "r"(bar()), "r"(count));
    }
    __device__ void arrive() { ASM("mbarrier.arrive.shared.b64 _, [%0];" :: "r"(bar())); }
    __device__ void expect(int bytes) {
      ASM("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" :: "r"(bar()), "r"(bytes));
    }
    __device__ bool passed(int parity) {
      int p;
      ASM("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
          : "=r"(p) : "r"(bar()), "r"(parity));
      return p;
    }
    __device__ void wait(int parity = 0) { while (!passed(parity)) {} }
    __device__ void load(int* to, const int* from, int bytes) {
      ASM("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
          :: "r"(at(to)), "l"(from), "r"(bytes), "r"(bar()));
    }
    __device__ void store(int* to, const int* from, int bytes) {
      ASM("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2; cp.async.bulk.commit_group;"
          :: "l"(to), "r"(at(from)), "r"(bytes));
    }
    template <int N> __device__ void stored() { ASM("cp.async.bulk.wait_group.read %0;" :: "n"(N)); }
    __device__ void proxy() { ASM("fence.proxy.async;" ::); }
    __device__ void fence() { ASM("wgmma.fence.sync.aligned;" ::); }
    __device__ void commit() { ASM("wgmma.commit_group.sync.aligned;" ::); }
    __device__ void finish() { ASM("wgmma.wait_group.sync.aligned 0;" ::); }
    __device__ void multiply(int (&d)[4], int a) {
      ASM("wgmma.mma_async.sync.aligned.m64n8k32.s32.s8.s8 {%0, %1, %2, %3}, {%4, %4, %4, %4}, %5, 1;"
          : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3]) : "r"(a), "l"(8ull << 16 | at(s) >> 4));
    }
    struct alignas(64) Map { char opaque[128]; };
)";
constexpr Shape kTwoWarpgroups{1, 256, 4096 + 8};

// A body sees `x` and `s`, 1,024 ints each in global and shared memory, and one mbarrier.
struct AsyncFault {
  const char* name;
  const char* body;  // with BAD true, then false
  const char* cause;
};

constexpr AsyncFault kAsyncFaults[] = {
    {"InitNotPublished", "init(256); if (!BAD) __syncthreads(); arrive(); wait()", "race"},
    {"Overwritten", "init(1); if (t == 0) { s[1024 - !BAD] = 0; arrive(); }", "no mbarrier"},
    {"ArrivalMissing", "init(256); __syncthreads(); if (t != 9 || !BAD) arrive(); wait()",
     "phase 0 of the mbarrier at shared offset 4096 lacks 1 arrivals and 0 bytes"},
    {"ArrivalTooMany", "init(1); if (t == 0) { expect(16); if (BAD) arrive(); }", "too many"},
    {"WriteAfterArriving",
     "init(256); __syncthreads(); if (BAD) arrive(); s[t] = t; if (!BAD) arrive(); wait();"
     "x[t] = s[255 - t]",
     "race"},
    {"OneLaneArrivesForItsWarp",
     "init(8); __syncthreads(); s[t] = t; if (!BAD) __syncwarp(); if (t % 32 == 0) arrive();"
     "wait(); x[t] = s[255 - t]",
     "race"},
    {"WrongParity", "init(256); __syncthreads(); arrive(); wait(); wait(BAD)", "phase 1 of the"},
    {"FailedTestIsNoWait",
     "init(2); __syncthreads(); if (t == 0) { *s = 1; arrive(); } if (t == 32) { *x = passed(0);"
     "arrive(); if (!BAD) wait(); x[1] = *s; }",
     "race"},
    {"TooFewBytesExpected",
     "init(1); __syncthreads(); if (t == 0) { expect(BAD ? 512 : 1024); load(s, x, 512);"
     "load(s + 128, x, 512); } wait(); x[t] = s[t]",
     "missing wait: this reads shared offset 512"},
    {"BarrierIsNoWait",
     "init(1); if (t == 0) { expect(1024); load(s, x, 1024); if (!BAD) wait(); } __syncthreads();"
     "x[t] = s[t]",
     "missing wait: this reads"},
    {"LoadOverReaders",
     "init(1); x[t] = s[t]; if (!BAD) __syncthreads(); if (t == 0) {"
     "expect(1024); load(s, x, 1024); wait(); }",
     "writes offset 4, which thread (1,0,0) read"},
    {"LoadPastTheEnd",
     "init(1); if (t == 0) { expect(32); load(s, x + 1016 + 4 * BAD, 32); wait(); }",
     "16 bytes past the end"},
    {"MisalignedLoad", "init(1); if (t == 0) { expect(32); load(s, x + 4 - BAD, 32); wait(); }",
     "multiples of 16"},
    {"FenceBeforeTheWrite",
     "if (BAD) proxy(); s[t] = t; if (!BAD) proxy(); __syncthreads();"
     "if (t == 0) { store(x, s, 1024); stored<0>(); }",
     "missing fence.proxy.async"},
    {"FenceBeforeTheBarrierByOneThread",
     "s[t] = t; if (BAD && t == 0) proxy(); __syncthreads();"
     "if (t == 0) { if (!BAD) proxy(); store(x, s, 1024); stored<0>(); }",
     "which thread (1,0,0) wrote"},
    {"StoreStillReading",
     "if (t == 0) { store(x, s, 16); store(x + 4, s + 4, 16); stored<1>(); s[4 * BAD] = 0;"
     "stored<0>(); }",
     "may still read"},
    {"AccumulatorReadEarly",
     "int d[4] = {x[0], x[1], x[2], x[3]}, a = x[4]; fence(); multiply(d, a); commit();"
     "if (!BAD) finish(); x[8 + t] = d[0]; finish()",
     "unfinished wgmma"},
    {"WarpOutOfStep",
     "int d[4] = {x[0], x[1], x[2], x[3]}, a = x[4]; fence(); if (!BAD || t / 32 != 1) {"
     "multiply(d, a); commit(); finish(); } x[8 + t] = d[0]",
     "warp 1 of its warpgroup has not committed"},
    {"MoreRegistersThanWereGivenUp",
     R"(if (t < 128) ASM("setmaxnreg.dec.sync.aligned.u32 40;" ::);
        else ASM("setmaxnreg.inc.sync.aligned.u32 %0;" :: "n"(216 + 8 * BAD)))",
     "endless wait: its threads have 128 registers"},
};

using AsyncFaults = testing::TestWithParam<AsyncFault>;

TEST_P(AsyncFaults, IsReportedAndItsFixIsNot) {
  Client client(90);
  const auto run = [&](const std::string& bad) {
    CuHandle kernel = client.compile(
        kPrelude + ("constexpr int BAD = " + bad +
                    "; extern \"C\" __global__ void __launch_bounds__(256, 2) k(int* x) {"
                    "const int t = threadIdx.x;" +
                    GetParam().body + "; }"));
    check(client.launch(kernel, kTwoWarpgroups, client.upload(std::vector<int>(1024))));
    return cuCtxSynchronize();
  };
  ASSERT_EQ(run("0"), Success) << kernsmithSimLastError();
  ASSERT_NE(run("1"), Success);
  EXPECT_THAT(kernsmithSimLastError(),
              testing::AllOf(HasSubstr("PTX line "), HasSubstr(GetParam().cause)));
}

// NOLINTNEXTLINE(*-naming)
void PrintTo(const AsyncFault& fault, std::ostream* out) { *out << fault.name; }

INSTANTIATE_TEST_SUITE_P(, AsyncFaults, testing::ValuesIn(kAsyncFaults),
                         testing::PrintToStringParamName());

// A matrix of 6 x 40 ints, in boxes of 8 x 32.
struct MapArguments {
  int type = 3;
  unsigned rank = 2;
  CuPointer offset = 0;
  uint64_t sizes[2] = {40, 6};
  uint64_t stride = 160;
  uint32_t box[2] = {32, 8};
  uint32_t steps[2] = {1, 1};
  int swizzle = 3;
  int fill = 0;

  int encode(CuTensorMap& map, CuPointer x) const {
    return cuTensorMapEncodeTiled(&map, type, rank, x + offset, sizes, &stride, box, steps, 0,
                                  swizzle, 0, fill);
  }
};

TEST(TensorMaps, TheDriverChecksItsArguments) {
  Client client(90);
  const CuPointer x = client.allocate(960);
  CuTensorMap map;
  EXPECT_EQ(MapArguments().encode(map, x), Success);
  for (const MapArguments& bad : std::initializer_list<MapArguments>{{.type = 16},
                                                                     {.rank = 0},
                                                                     {.offset = 8},
                                                                     {.sizes = {40, 0}},
                                                                     {.stride = 168},
                                                                     {.box = {32, 257}},
                                                                     {.box = {64, 8}},
                                                                     {.box = {30, 8}, .swizzle = 0},
                                                                     {.steps = {1, 9}},
                                                                     {.fill = 1}}) {
    EXPECT_EQ(bad.encode(map, x), InvalidValue);
  }
}

TEST(TensorMaps, ABoxIsSwizzledAndFilledWithZerosOutsideTheTensor) {
  Client client(90);
  std::vector<int> values(6 * 40);
  std::iota(values.begin(), values.end(), 1);
  CuTensorMap map;
  check(MapArguments().encode(map, client.upload(values)));
  CuHandle kernel =
      client.compile(std::string(kPrelude) + R"(KERNEL(const __grid_constant__ Map map, int* out) {
      init(1);
      __syncthreads();
      if (threadIdx.x == 0) {
        expect(1024);
        ASM("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
            " [%0], [%1, {%2, %3}], [%4];" :: "r"(at(s)), "l"(&map), "r"(12), "r"(-1), "r"(bar()));
      }
      wait();
      out[threadIdx.x] = s[threadIdx.x];
    })");
  const CuPointer out = client.allocate(1024);
  check(client.launch(kernel, kTwoWarpgroups, map, out));
  // The programming guide's formula: chunk c of row r lies at position c ^ r.
  std::vector<int> wanted(256);
  for (int row = 1; row < 7; ++row) {
    for (int column = 0; column < 28; ++column)
      wanted[32 * row + (column / 4 ^ row) * 4 + column % 4] = values[40 * (row - 1) + 12 + column];
  }
  EXPECT_EQ(client.download<int>(out, 256), wanted);
}

}  // namespace
}  // namespace ks::sim
