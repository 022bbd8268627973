// The innermost steps of a packed product on CUDA.
#pragma once

#include "cuda/schedule/codes.h"

namespace ks {

constexpr bool kLoopsOverQuads = false;  // Registers cannot be indexed.

template <int N>
KS_INLINE void accumulate(const Vec<float32, N>& a, const Vec<float32, N>& b,
                          Vec<float32, N>& sum) {
  sum = multiply_add(a, b, sum);
}

// In each lane, the exact sum of the products of some quads of codes with bytes.
template <int Most, int N>
struct QuadDots {
  Vec<int32, N> dots;

  template <int Number>
  KS_INLINE void add(const Vec<uint8, 4 * N>& codes, const Vec<int8, 4 * N>& bytes) {
    dots = dot_bytes<Most>(codes, bytes, dots);
  }

  KS_INLINE Vec<int32, N> total() const { return dots; }
};

}  // namespace ks
