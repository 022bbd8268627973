// The layout of a packed matrix, which codegen/ir/packing.h describes. Included after a target's
// kernel.h.
#pragma once

#include "common/schedule/product.h"

namespace ks {

constexpr int kPanelColumns = 32, kChunkK = 32, kChunkQuads = kChunkK / 4;

// The plane that starts at bit `First` of a code.
template <int Bits, int First>
struct Plane {
  static constexpr int kLeft = Bits - First;
  static constexpr int kWidth = kLeft == 8 ? 8 : kLeft >= 4 ? 4 : kLeft >= 2 ? 2 : 1;
  static constexpr int kFields = 8 / kWidth;  // In a byte.
  static constexpr uint32 kMask = ((1U << kWidth) - 1) * 0x01010101;
  static constexpr int kNext = First + kWidth;
};

// The four codes of a quad in each lane, from a chunk's words.
template <int Quad, int First = 0, int Bits, int N>
KS_INLINE Vec<uint32, N> quad_of(const Vec<uint32, N> (&words)[Bits]) {
  using P = Plane<Bits, First>;
  constexpr int kAt = Quad % P::kFields * P::kWidth;
  auto codes = words[First + Quad / P::kFields];
  if constexpr (kAt > First) codes = bitwise_right_shift(codes, splat<uint32, N>(kAt - First));
  if constexpr (kAt < First) codes = bitwise_left_shift(codes, splat<uint32, N>(First - kAt));
  if constexpr (Bits < 8) codes = bitwise_and(codes, splat<uint32, N>(P::kMask << First));
  if constexpr (P::kNext < Bits) codes = bitwise_or(codes, quad_of<Quad, P::kNext>(words));
  return codes;
}

// One column's part of a chunk, as it is written. The columns that pad the last panel repeat the
// matrix's last.
template <class Config>
struct ChunkToPack {
  Index column, chunk;

  template <int Bits, class Codes>
  KS_INLINE void put_codes(uint32* words, Index pitch, const Codes& codes) const {
    const auto quads = bitcast<uint32>(codes(Packet<kChunkK, true>{source(), 0, chunk}));
    constexpr Index kChunks = Config::kSizeK / kChunkK;
    put_plane<Bits, 0>(words + place(kChunks, chunk), pitch, quads);
    // Nothing reads the gaps between streams, but they are saved with the rest.
    if (chunk + 1 < kChunks ||
        quotient(column, kPanelColumns) != (Config::kColumns - 1) / kPanelColumns)
      return;
    for (Index gap = place(kChunks, kChunks); gap < pitch; gap += kPanelColumns) {
      for (int i = 0; i < Bits; ++i) words[i * pitch + gap] = 0;
    }
  }

  // What each group that starts in the chunk shares.
  template <int Group, class T, class Shared>
  KS_INLINE void put_groups(T* values, const Shared& shared) const {
    for (int i = 0; i < kChunkK; i += Group) {
      const Index k = chunk * kChunkK + i;
      if (residue(k, Group) != 0) return;
      store<sizeof(T)>(values + place(ceil_quotient(Config::kSizeK, Group), quotient(k, Group)),
                       shared(Packet<1, true>{source(), 0, k}));
    }
  }

 private:
  KS_INLINE Index source() const { return least(column, Config::kColumns - 1); }

  KS_INLINE Index place(Index rows, Index row) const {
    return (quotient(column, kPanelColumns) * rows + row) * kPanelColumns +
           residue(column, kPanelColumns);
  }

  template <int Bits, int First>
  static KS_INLINE void put_plane(uint32* words, Index pitch,
                                  const Vec<uint32, kChunkQuads>& quads) {
    using P = Plane<Bits, First>;
    KS_UNROLL
    for (int i = 0; i < P::kWidth; ++i) {
      uint32 word = 0;
      KS_UNROLL
      for (int field = 0; field < P::kFields; ++field)
        word |= (lane(quads, i * P::kFields + field) >> First & P::kMask) << field * P::kWidth;
      words[(First + i) * pitch] = word;
    }
    if constexpr (P::kNext < Bits) put_plane<Bits, P::kNext>(words, pitch, quads);
  }
};

}  // namespace ks
