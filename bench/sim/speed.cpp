// How fast the simulator itself runs, on one host thread, with race checks off (/0) and on (/1).
#include <benchmark/benchmark.h>

#include "client/client.h"

namespace ks::sim {
namespace {

// Each kernel takes an input and an output of `words` 32-bit words.
struct Workload {
  const char* source;
  Shape shape;
  size_t words;
};

constexpr Workload kScale{R"(KERNEL(const float* x, float* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = 2 * x[i] + 1;
})",
                          {16384, 256},
                          1 << 22};

constexpr Workload kDequantise{R"(KERNEL(const unsigned* x, uint4* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const unsigned word = x[i];
  const float scale = __uint_as_float(x[i / 16]);
  unsigned pairs[4];
  for (int j = 0; j < 4; ++j) {
    const float low = (int(word >> 8 * j & 15) - 8) * scale;
    const float high = (int(word >> (8 * j + 4) & 15) - 8) * scale;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pairs[j]) : "f"(high), "f"(low));
  }
  y[i] = {pairs[0], pairs[1], pairs[2], pairs[3]};
})",
                               {8192, 256},
                               1 << 23};

constexpr Workload kSoftmax{R"(
template <typename Combine>
__device__ float reduce(float v, float* partials, Combine combine) {
  for (int d = 16; d > 0; d /= 2) v = combine(v, __shfl_xor_sync(~0u, v, d));
  if (threadIdx.x % 32 == 0) partials[threadIdx.x / 32] = v;
  __syncthreads();
  v = partials[threadIdx.x % 8];
  for (int d = 4; d > 0; d /= 2) v = combine(v, __shfl_xor_sync(~0u, v, d));
  return v;
}
KERNEL(const float4* x, float4* y) {
  __shared__ float peaks[8], sums[8];
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  float4 v = x[i];
  const float peak = reduce(fmaxf(fmaxf(v.x, v.y), fmaxf(v.z, v.w)), peaks,
                            [](float a, float b) { return fmaxf(a, b); });
  v = {expf(v.x - peak), expf(v.y - peak), expf(v.z - peak), expf(v.w - peak)};
  const float sum = reduce(v.x + v.y + v.z + v.w, sums, [](float a, float b) { return a + b; });
  y[i] = {v.x / sum, v.y / sum, v.z / sum, v.w / sum};
})",
                            {2048, 256},
                            1 << 21};

constexpr Workload kTranspose{R"(KERNEL(const float* x, float* y) {
  __shared__ float tile[32][33];
  const int row = blockIdx.x / 64 * 32, column = blockIdx.x % 64 * 32;
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  for (int i = 0; i < 32; i += 8) tile[warp + i][lane] = x[(row + warp + i) * 2048 + column + lane];
  __syncthreads();
  for (int i = 0; i < 32; i += 8) y[(column + warp + i) * 2048 + row + lane] = tile[lane][warp + i];
})",
                              {4096, 256},
                              1 << 22};

// 512 x 512 x 512 in f16: tiles of 64 x 64 x 32, of which each warp takes 16 rows.
constexpr Workload kMatmul{R"(KERNEL(const short* x, float2* y) {
  __shared__ __align__(16) short tiles[2][64][40];
  const auto shared = [](const short* p) { return unsigned(__cvta_generic_to_shared(p)); };
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const int first[2] = {int(blockIdx.x / 8 * 64), int(512 + blockIdx.x % 8 * 64)};
  float c[8][4] = {};
#pragma unroll 1
  for (int k = 0; k < 512; k += 32) {
    for (int i = 0; i < 4; ++i) {
      const int row = i % 2 * 32 + threadIdx.x / 4, column = threadIdx.x % 4 * 8;
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
          :: "r"(shared(&tiles[i / 2][row][column])), "l"(x + (first[i / 2] + row) * 512 + k + column));
    }
    asm volatile("cp.async.wait_all;");
    __syncthreads();
    for (int inner = 0; inner < 32; inner += 16) {
      unsigned a[4], b[2];
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
          : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3])
          : "r"(shared(&tiles[0][warp * 16 + lane % 16][inner + lane / 16 * 8])));
      for (int n = 0; n < 8; ++n) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0,%1}, [%2];" : "=r"(b[0]), "=r"(b[1])
            : "r"(shared(&tiles[1][n * 8 + lane % 8][inner + lane / 8 % 2 * 8])));
        asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
            " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
            : "+f"(c[n][0]), "+f"(c[n][1]), "+f"(c[n][2]), "+f"(c[n][3])
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
      }
    }
    __syncthreads();
  }
  float2* out = y + (first[0] + warp * 16 + lane / 4) * 256 + (first[1] - 512) / 2 + lane % 4;
  for (int n = 0; n < 8; ++n) {
    out[4 * n] = {c[n][0], c[n][1]};
    out[4 * n + 8 * 256] = {c[n][2], c[n][3]};
  }
})",
                           {64, 128},
                           1 << 18};

void simulate(benchmark::State& state, const Workload& workload) {
  Client client;
  check(kernsmithSimSetOption("threads", 1));
  check(kernsmithSimSetOption("races", state.range(0)));
  CuHandle kernel = client.compile(workload.source);
  // An ordinary number as a float, and as two halves.
  const CuPointer x = client.upload(std::vector<uint32_t>(workload.words, 0x3c003c00));
  const CuPointer y = client.allocate(4 * workload.words);
  for ([[maybe_unused]] auto iteration : state) {
    check(client.launch(kernel, workload.shape, x, y));
    check(cuCtxSynchronize());
  }
  state.counters["lane_instructions"] = {static_cast<double>(client.counters().lane_instructions),
                                         benchmark::Counter::kIsIterationInvariantRate};
}

void with_and_without_races(benchmark::internal::Benchmark* family) {
  family->Arg(0)->Arg(1)->Unit(benchmark::kMillisecond);
}

BENCHMARK_CAPTURE(simulate, scale_4M, kScale)->Apply(with_and_without_races);
BENCHMARK_CAPTURE(simulate, dequantise_16M, kDequantise)->Apply(with_and_without_races);
BENCHMARK_CAPTURE(simulate, softmax_2048x1024, kSoftmax)->Apply(with_and_without_races);
BENCHMARK_CAPTURE(simulate, transpose_2048x2048, kTranspose)->Apply(with_and_without_races);
BENCHMARK_CAPTURE(simulate, mma_matmul_512, kMatmul)->Apply(with_and_without_races);

}  // namespace
}  // namespace ks::sim
