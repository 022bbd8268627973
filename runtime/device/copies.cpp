#include "runtime/device/copies.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <stdexcept>

#include "runtime/device/parallel_for.h"

namespace ks {
namespace {

constexpr std::int64_t kPage = 4096;  // What a task copies.
constexpr std::int64_t kPagesInTile = 16;

constexpr const char* kCudaCopy = R"(
struct Args { const uint4* from; uint4* to; };
extern "C" __global__ void kernsmith_kernel(Args args) {
  const size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  args.to[i] = args.from[i];
})";

struct Buffers {
  Memory from;
  Memory to;
};

// A tile is too small for memcpy to start streaming by itself.
void plain_copy(const void* context, std::int64_t begin, std::int64_t end) {
  const auto& [from, to] = *static_cast<const Buffers*>(context);
  for (std::int64_t page = begin; page < end; page += kPagesInTile) {
    std::memcpy(to.get() + page * kPage, from.get() + page * kPage,
                std::min(kPagesInTile, end - page) * kPage);
  }
}

#ifdef __SSE2__
void streaming_copy(const void* context, std::int64_t begin, std::int64_t end) {
  const auto& buffers = *static_cast<const Buffers*>(context);
  const auto* from = reinterpret_cast<const __m128i*>(buffers.from.get());
  auto* to = reinterpret_cast<__m128i*>(buffers.to.get());
#pragma GCC unroll 4
  for (std::int64_t i = begin * kPage / 16; i < end * kPage / 16; ++i) {
    _mm_stream_si128(to + i, _mm_load_si128(from + i));
  }
  _mm_sfence();
}
constexpr std::array kCpuCopies = {plain_copy, streaming_copy};
#else
constexpr std::array kCpuCopies = {plain_copy};
#endif

}  // namespace

std::vector<std::function<void()>> copies(Device& device, std::int64_t traffic) {
  const std::int64_t pages = std::max<std::int64_t>(traffic / 2 / kPage, 1);
  const std::size_t bytes = pages * kPage;
  const Buffers buffers{device.allocate(bytes), device.allocate(bytes)};

  std::vector<std::function<void()>> ways;
  if (device.target().is_cuda()) {
    ways.emplace_back([=, module = device.load(device.compiler().compile(kCudaCopy))] {
      const std::array arguments = {reinterpret_cast<std::uint64_t>(buffers.from.get()),
                                    reinterpret_cast<std::uint64_t>(buffers.to.get())};
      module->launch({.tasks = pages, .threads = kPage / 16}, arguments, nullptr);
    });
  } else {
    for (RangeFunction* copy : kCpuCopies) {
      ways.emplace_back([=, team = device.target().processors] {
        parallel_for({.tasks = pages, .threads = 0, .tile = kPagesInTile}, team, copy, &buffers);
      });
    }
  }

  std::vector<std::uint32_t> pattern(bytes / sizeof(std::uint32_t));
  std::vector<std::uint32_t> copied(pattern.size());
  std::iota(pattern.begin(), pattern.end(), 1);
  device.upload(buffers.from.get(), pattern.data(), bytes);
  for (const auto& copy : ways) {
    device.fill(buffers.to.get(), 0, bytes);
    copy();
    device.download(copied.data(), buffers.to.get(), bytes);
    if (copied != pattern) throw std::runtime_error("a copy is wrong");
  }
  return ways;
}

}  // namespace ks
