// Copies stored bytes to shared memory, 16 at a time and behind the threads' backs, and reads them.
#pragma once

#include "cuda/schedule/codes.h"
#include "cuda/schedule/shared_tile.h"

namespace ks {

// `Each` strips for each of `Owners`, of up to `Chunks`, and `Pitch` bytes apart from `Place` on.
// The owners' first strips come first. `Lanes` neighbouring threads copy a strip. Unless `Whole`,
// its ends may lie within chunks. With `Ragged`, so may the buffer's end.
template <int Place, int Pitch, int Owners, int Each, int Chunks, int Lanes, bool Whole,
          bool Ragged>
struct Box {};

// The elements from one owner's strips to the next one's, and from one of its strips to the next.
template <int Owner, int Strip>
struct Strides {};
using UnknownStrides = Strides<-1, -1>;

template <int Threads>
struct BoxCopier {
  uint32 shared;

  // A strip is `length` elements from first(owner, its number).
  template <int Place, int Pitch, int Owners, int Each, int Chunks, int Lanes, bool Whole,
            bool Ragged, int OwnerStride, int StripStride, class T, class F>
  KS_INLINE void operator()(Box<Place, Pitch, Owners, Each, Chunks, Lanes, Whole, Ragged>,
                            Strides<OwnerStride, StripStride>, const T* buffer, Index size,
                            int length, const F& first) const {
    constexpr int kStrips = Owners * Each, kAtOnce = Threads / Lanes;
    constexpr int kChunk = kChunkBytes / sizeof(T);
    const int strip = threadIdx.x % Threads / Lanes, chunk = threadIdx.x % Lanes;
    if ((Chunks < Lanes && chunk >= Chunks) || (kStrips < kAtOnce && strip >= kStrips)) return;
    const uint32 to = shared + strip * Pitch + chunk * kChunkBytes;
    const Index home = first(strip % Owners, strip / Owners);
    for_constants<(kStrips + kAtOnce - 1) / kAtOnce>([&](auto turn) KS_LAMBDA {
      constexpr int kTaken = decltype(turn)::kValue * kAtOnce;
      constexpr int kOwner = kTaken % Owners, kNumber = kTaken / Owners;
      if (kTaken > 0 && kTaken + kAtOnce > kStrips && kTaken + strip >= kStrips) return;
      // Whole chunks of a known distance go into the instruction.
      constexpr int kApart = OwnerStride < 0 ? 0 : kOwner * OwnerStride + kNumber * StripStride;
      const Index begin = OwnerStride < 0 ? first(strip % Owners + kOwner, strip / Owners + kNumber)
                                          : home + kApart % kChunk;
      const Index start = (Whole ? begin : begin & -kChunk) + chunk * kChunk;
      for_constants<(Chunks + Lanes - 1) / Lanes>([&](auto piece) KS_LAMBDA {
        constexpr int kFirst = decltype(piece)::kValue * Lanes;
        constexpr int kMoved = (kApart / kChunk + kFirst) * kChunk;
        const bool is_wanted = Whole ? kFirst == 0 || kFirst + chunk < Chunks
                                     : start + kFirst * kChunk < begin + length;
        if (!is_wanted) return;
        const int bytes = Ragged ? int(least(size - start - kMoved, kChunk) * sizeof(T)) : 16;
        asm volatile("cp.async.cg.shared.global [%0+%1], [%2+%3], 16, %4;" ::"r"(to),
                     "n"(Place + kTaken * Pitch + kFirst * kChunkBytes), "l"(buffer + start),
                     "n"(kMoved * int(sizeof(T))), "r"(bytes)
                     : "memory");
      });
    });
  }
};

// NVRTC narrows and splits plain loads, whose parts then meet in the banks.
template <int Size, int Offset>
KS_INLINE void load_shared(SharedAddress<Offset> from, uint32* words) {
  if constexpr (Size == 16) {
    asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4+%5];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(from.base), "n"(Offset));
  } else {
    asm volatile("ld.shared.v2.b32 {%0, %1}, [%2+%3];"
                 : "=r"(words[0]), "=r"(words[1])
                 : "r"(from.base), "n"(Offset));
  }
}

// read_pieces(), for a box.
template <int Size, int... Starts, class T>
KS_INLINE auto read_shared_pieces(const T* p) {
  if constexpr (Size < 8) {
    return read_pieces<Size, Starts...>(p);
  } else {
    Vec<uint32, Size / 4 * sizeof...(Starts)> words;
    int at = -Size / 4;
    (load_shared<Size>(SharedAddress<Starts>{shared_address(p).base},
                       words.regs + (at += Size / 4)),
     ...);
    return bitcast<uint8>(words);
  }
}

}  // namespace ks
