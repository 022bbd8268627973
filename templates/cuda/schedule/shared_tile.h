// Tiles in shared memory, and the instructions that fill and read them.
#pragma once

#include "cuda/schedule/product.h"

namespace ks {

constexpr int kChunkBytes = 16;

// An address in shared memory, as a register and the constant that an instruction adds to it.
template <int Offset>
struct SharedAddress {
  uint32 base;
};

KS_INLINE SharedAddress<0> shared_address(const void* pointer) {
  return {uint32(__cvta_generic_to_shared(pointer))};
}

// `Lines` x `SizeK` elements, in the order in which the factor is stored: strips along K,
// or else across the lines. A swizzle puts the same chunk of 8 neighbouring strips on all 32 banks.
// A tile starts at a multiple of 128 bytes.
template <class Element, int Lines, int SizeK, bool AlongK>
struct SharedTile {
  using T = Element;
  static constexpr int kSizeK = SizeK;
  static constexpr bool kAlongK = AlongK;
  static constexpr int kStrips = AlongK ? Lines : SizeK;
  static constexpr int kLength = AlongK ? SizeK : Lines;
  static constexpr int kPitch = kLength * sizeof(T);
  static constexpr int kBytes = kStrips * kPitch;
  static constexpr int kChunk = kChunkBytes / sizeof(T);

  static KS_INLINE constexpr uint32 offset(uint32 strip, uint32 element) {
    constexpr int kChunks = kPitch < 8 * kChunkBytes ? kPitch / kChunkBytes : 8;
    // Only single elements of a wide type are read across the lines, and they meet no conflict.
    constexpr bool kSwizzled = AlongK || sizeof(T) == 2;
    const uint32 swizzle = kSwizzled ? strip / (8 / kChunks) % kChunks * kChunkBytes : 0;
    return strip * kPitch + (uint32(element * sizeof(T)) ^ swizzle);
  }

  // A thread's own place, from which it reaches all its others for at most one instruction each.
  class Place {
   public:
    KS_INLINE Place(const char* tile, int strip, int element)
        : address_(shared_address(tile).base + offset(strip, element)) {
      asm("mov.b32 %0, %0;" : "+r"(address_));  // Or NVRTC computes it again in every loop.
    }

    // In the tile `stage` bytes on. The moves have no bit in common with the place's own numbers.
    template <int Strips, int Elements>
    KS_INLINE auto moved(int stage) const {
      constexpr int kFlips = offset(Strips, Elements) % (kPitch < 128 ? kPitch : 128);
      return SharedAddress<offset(Strips, Elements) - kFlips>{(address_ + stage) ^ kFlips};
    }

    // The same, for a move along the strip that is not a constant.
    KS_INLINE const T* advanced(int stage, uint32 elements) const {
      const uint32 bytes = elements * sizeof(T), flips = kPitch <= 128 ? bytes : bytes % 128;
      const uint32 address = ((address_ + stage) ^ flips) + (bytes - flips);
      return static_cast<const T*>(__cvta_shared_to_generic(address));
    }

   private:
    uint32 address_;
  };
};

// Copies `bytes` of a chunk, and zeros the rest. A predicate, unlike a branch, lets ptxas spread
// the copies among other work.
template <int Offset>
KS_INLINE void copy_async(SharedAddress<Offset> to, const void* from, int bytes,
                          bool wanted = true) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %4, 0;\n"
      "@p cp.async.cg.shared.global [%0+%1], [%2], 16, %3;\n}" ::"r"(to.base),
      "n"(Offset), "l"(from), "r"(bytes), "r"(int(wanted))
      : "memory");
}

KS_INLINE void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Until only the last `Pending` commits may be unfinished.
template <int Pending>
KS_INLINE void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
#endif
}

// Of 8 or 16 bytes. NVRTC splits some plain stores, whose parts then meet in the banks.
template <int Offset, class T, int N>
KS_INLINE void store_shared(SharedAddress<Offset> to, const Vec<T, N>& v) {
  const auto words = bitcast<uint32>(v);
  if constexpr (sizeof(v) == 8) {
    asm volatile("st.shared.v2.b32 [%0+%1], {%2, %3};" ::"r"(to.base), "n"(Offset),
                 "r"(words.regs[0]), "r"(words.regs[1])
                 : "memory");
  } else {
    asm volatile("st.shared.v4.b32 [%0+%1], {%2, %3, %4, %5};" ::"r"(to.base), "n"(Offset),
                 "r"(words.regs[0]), "r"(words.regs[1]), "r"(words.regs[2]), "r"(words.regs[3])
                 : "memory");
  }
}

// Four 8 x 8 matrices, with a row of one at each thread's address.
template <bool Transposed, int Offset>
KS_INLINE void load_matrices(SharedAddress<Offset> row, uint32 (&out)[4]) {
#define KS_LDMATRIX(form)                                                                    \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4+%5];" \
               : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])                      \
               : "r"(row.base), "n"(Offset)                                                  \
               : "memory")
  if constexpr (Transposed) {
    KS_LDMATRIX(".trans");
  } else {
    KS_LDMATRIX("");
  }
#undef KS_LDMATRIX
}

}  // namespace ks
