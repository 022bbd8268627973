// Packets of codes on CUDA: how they are read, turned into floats, and multiplied as integers.
#pragma once

#include "cuda/schedule/kernel.h"

#include "common/schedule/product.h"

namespace ks {

// `Size` bytes from each of the `Starts`, which count bytes and are aligned, side by side.
template <int Size, int... Starts, class T>
KS_INLINE auto read_pieces(const T* p) {
  constexpr int kBytes = Size * sizeof...(Starts);
  Vec<uint32, (kBytes + 3) / 4> words{};
  int at = -Size;
  ((at += Size,
    detail::read_piece<Size>(reinterpret_cast<const char*>(p) + (Starts - at), at, words.regs)),
   ...);
  return detail::from_words<uint8, kBytes>(words, Registers<uint8, kBytes>{});
}

// Turns a packet of 16 codes into four slices of floats.
template <class Config>
struct Levels {
  static constexpr float32 kExcess = 1;
  static constexpr bool kFitsARegister = false;

  const float32* table;  // In shared memory, where up to 32 entries meet in no bank.

  template <class Code>
  KS_INLINE Vec<float32, 16> operator()(const Vec<Code, 16>& codes) const {
    const auto in_slices = [](const Vec<float32, 16>& levels) KS_LAMBDA {
      return shuffle<0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15>(levels);
    };
    if constexpr (Config::kTable > 0) {
      auto bytes = bitcast<uint8>(codes);
      if constexpr (Config::kZero != 0) bytes = sub(bytes, splat<uint8, 16>(uint8(Config::kZero)));
      return in_slices(
          generate<float32, 16>([&](int i) KS_LAMBDA { return entry(bytes.regs[i / 4], i % 4); }));
    } else if constexpr (kIsStorage<Code>) {
      return in_slices(cast<float32>(codes));
    } else {
      // A code goes into the mantissa of 2^23, and one subtraction takes off that and the zero
      // point.
      constexpr uint32 kBias = kIsSignedInteger<Code> ? 0x80 : 0;
      return in_slices(generate<float32, 16>([&](int i) KS_LAMBDA {
        const uint32 bits =
            __byte_perm(codes.regs[i / 4] ^ kBias * 0x01010101, 0x4b000000, 0x7440 + i % 4);
        return __uint_as_float(bits) - float32(0x800000 + int(kBias) + Config::kZero);
      }));
    }
  }

  template <int Place, class Code>
  KS_INLINE Vec<float32, 4> slice(const Vec<Code, 16>& codes) const {
    return part<Place, 4>((*this)(codes));
  }

 private:
  KS_INLINE float32 entry(uint32 word, int place) const {
    // Small codes become offsets in bytes four at a time.
    constexpr int kEarly = Config::kTable <= 64 ? 4 : 1;
    const uint32 offset = __byte_perm(word * kEarly, 0, 0x4440 + place) * (4 / kEarly);
    return *reinterpret_cast<const float32*>(reinterpret_cast<const char*>(table) + offset);
  }
};

// Adds the four products of each word's bytes to its sum.
template <int Most, class A, class B, int N>
KS_INLINE Vec<int32, N / 4> dot_bytes(const Vec<A, N>& a, const Vec<B, N>& b,
                                      Vec<int32, N / 4> sums) {
#define KS_DP4A(First, Second, types)                    \
  if constexpr (kIsSame<A, First> && kIsSame<B, Second>) \
  asm("dp4a." types " %0, %1, %2, %0;" : "+r"(sums.regs[i]) : "r"(a.regs[i]), "r"(b.regs[i]))
  KS_UNROLL
  for (int i = 0; i < N / 4; ++i) {
    KS_DP4A(uint8, uint8, "u32.u32");
    KS_DP4A(uint8, int8, "u32.s32");
    KS_DP4A(int8, uint8, "s32.u32");
    KS_DP4A(int8, int8, "s32.s32");
  }
#undef KS_DP4A
  return sums;
}

}  // namespace ks
