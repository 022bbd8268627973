// Adds to bytes, and saturates. One source serves every width, from uint8x1 to uint8x16.

#include <kernsmith/vec.h>

#include <cstdint>

template <int Width>
__global__ void brighten(const uint8_t* pixels, uint8_t* brighter, int64_t n, uint8_t amount) {
  const int64_t first = (blockIdx.x * int64_t{blockDim.x} + threadIdx.x) * Width;
  if (first >= n) return;
  const ks::Vec<uint8_t, Width> bytes = ks::load<Width, Width>(pixels + first);
  const auto capped = ks::minimum(bytes, ks::splat<uint8_t, Width>(255 - amount));
  ks::store<Width>(brighter + first, ks::add(capped, ks::splat<uint8_t, Width>(amount)));
}
