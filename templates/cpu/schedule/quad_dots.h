// The innermost steps of a packed product on the CPU.
//
// Their assembly is volatile to keep its order. Left alone, g++ would finish one sum before it
// starts the next, and spill the weights that they all need.
#pragma once

#include "cpu/schedule/codes.h"

namespace ks {

constexpr bool kLoopsOverQuads = true;

template <int N>
KS_INLINE void accumulate(const Vec<float32, N>& a, const Vec<float32, N>& b,
                          Vec<float32, N>& sum) {
#if KS_X86_BYTES
  auto out = sum.reg();
  __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(out) : "v"(a.reg()), "v"(b.reg()));
  sum = {out};
#else
  sum = multiply_add(a, b, sum);
#endif
}

// In each lane, the exact sum of the products of some quads of codes, up to `Most`, with bytes.
#if defined(__AVX512VNNI__) || !KS_X86_BYTES

template <int Most, int N>
struct QuadDots {
  Vec<int32, N> dots;

  template <int Number>
  KS_INLINE void add(const Vec<uint8, 4 * N>& codes, const Vec<int8, 4 * N>& bytes) {
#if KS_X86_BYTES
    auto out = dots.reg();
    __asm__ volatile("vpdpbusd %2, %1, %0" : "+v"(out) : "v"(codes.reg()), "v"(bytes.reg()));
    dots = {out};
#else
    dots = dot_bytes<Most>(codes, bytes, dots);
#endif
  }

  KS_INLINE Vec<int32, N> total() const { return dots; }
};

#else

// Without VNNI, sums stay in 16 bits for as many quads as they cannot overflow in. Codes that are
// too large for even one are taken as two nibbles.
template <int Most, int N>
struct QuadDots {
  using Bytes = Vec<uint8, 4 * N>;
  using Pairs = Vec<int16, 2 * N>;
  static constexpr bool kInNibbles = Most >= 128;
  static constexpr int kRun = kInNibbles ? 8 : 128 / (Most + 1);

  Vec<int32, N> dots;
  Pairs low{}, high{};

  template <int Number>
  KS_INLINE void add(const Bytes& codes, const Vec<int8, 4 * N>& bytes) {
    if constexpr (Number > 0 && Number % kRun == 0) dots = total();
    const auto add_to = [&](Pairs& sums, const Bytes& factors) KS_LAMBDA {
      auto out = sums.reg(), products = out;
      if constexpr (Number % kRun == 0) {
        __asm__ volatile("vpmaddubsw %2, %1, %0"
                         : "=v"(out)
                         : "v"(factors.reg()), "v"(bytes.reg()));
      } else {
        __asm__ volatile("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
                         : "+v"(out), "=&v"(products)
                         : "v"(factors.reg()), "v"(bytes.reg()));
      }
      sums = {out};
    };
    if constexpr (kInNibbles) {
      const auto moved = bitwise_right_shift(bitcast<uint32>(codes), splat<uint32, N>(4));
      add_to(low, bitwise_and(codes, splat<uint8, 4 * N>(15)));
      add_to(high, bitwise_and(bitcast<uint8>(moved), splat<uint8, 4 * N>(15)));
    } else {
      add_to(low, codes);
    }
  }

  KS_INLINE Vec<int32, N> total() const {
    const auto sum = ks::add(dots, widened(low, 1));
    return kInNibbles ? ks::add(sum, widened(high, 16)) : sum;
  }

 private:
  static KS_INLINE Vec<int32, N> widened(const Pairs& pairs, int16 factor) {
    RegisterOf<int32, N> out;
    KS_X86("vpmaddwd %2, %1, %0" : "=v"(out) : "v"(pairs.reg()),
           KS_X86_SOURCE(splat<int16, 2 * N>(factor).reg()));
    return {out};
  }
};

#endif

}  // namespace ks
