// Reads a small table through byte shuffles, which are several times faster than a gather.
#pragma once

#include "cpu/packet/memory.h"
#include "cpu/packet/transpose.h"

namespace ks {
namespace detail {

template <int Size, class R, int... I>
KS_INLINE R group_bytes(R entries, Sequence<I...>) {
  constexpr int kEntries = 16 / Size;
  return __builtin_shufflevector(entries, entries,
                                 (I / 16 * 16 + I % kEntries * Size + I % 16 / kEntries)...);
}

// Interleaving works within 16-byte blocks, so the codes first go where their entries will be made.
template <int Size, class R, int... I>
KS_INLINE R deal_to_blocks(R codes, Sequence<I...>) {
  const auto pieces = reg::as<Unsigned<16 / Size>>(codes);
  return (R)__builtin_shufflevector(pieces, pieces, (I % Size * (sizeof(R) / 16) + I / Size)...);
}

// The lanes of a and b in turn, from the first or the second half of each block.
template <class Lane, int Half, class R>
KS_INLINE R weave(R a, R b) {
  constexpr int kBlock = 16 / sizeof(Lane);
  return (R)reg::interleave<Half * kBlock / 2, kBlock>(reg::as<Lane>(a), reg::as<Lane>(b),
                                                       Indices<sizeof(R) / sizeof(Lane)>{});
}

template <int N, int M>
KS_INLINE Vec<uint8, N> repeat_block(const Vec<uint8, M>& block) {
  if constexpr (N == M) {
    return block;
  } else {
    return repeat_block<N>(join(block, block));
  }
}

// For one register of codes. Each byte of the entries is looked up in a table of its own.
template <int Size, int N>
KS_INLINE Vec<uint8, Size * N> look_up_bytes(const uint8* table, const Vec<uint8, N>& codes) {
  using Bytes = Vec<uint8, N>;
  if constexpr (Size == 1) {
    return {x86::look_up(repeat_block<N>(load<16>(table)).reg(), codes.reg())};
  } else {
    using Piece = Unsigned<16 / Size>;
    Vec<Piece, N / sizeof(Piece)> planes[Size];
    KS_UNROLL
    for (int i = 0; i < Size; ++i) {
      const Bytes entries = repeat_block<N>(load<16>(table + 16 * i));
      planes[i] = bitcast<Piece>(Bytes{group_bytes<Size>(entries.reg(), Indices<N>{})});
    }
    transpose_within_blocks<Size>(planes);

    const auto dealt = deal_to_blocks<Size>(codes.reg(), Indices<N / sizeof(Piece)>{});
    const auto byte = [&](int i) KS_LAMBDA {
      return x86::look_up(bitcast<uint8>(planes[i]).reg(), dealt);
    };
    const auto first = weave<uint8, 0>(byte(0), byte(1)),
               second = weave<uint8, 1>(byte(0), byte(1));
    if constexpr (Size == 2) {
      return join(Bytes{first}, Bytes{second});
    } else {
      const auto both = [](auto low, auto high) KS_LAMBDA {
        return join(Bytes{weave<uint16, 0>(low, high)}, Bytes{weave<uint16, 1>(low, high)});
      };
      return join(both(first, weave<uint8, 0>(byte(2), byte(3))),
                  both(second, weave<uint8, 1>(byte(2), byte(3))));
    }
  }
}

}  // namespace detail

// Lane i is table[codes[i]], or unspecified if that is not among the table's `Count` entries.
// There are at most 16, of at most 4 bytes, and at least 16 lanes.
template <int Count, class T, int N>
KS_INLINE Vec<T, N> look_up(const T* table, const Vec<uint8, N>& codes) {
  if constexpr (x86::kBytes == 0) {
    return gather(table, minimum(codes, splat<uint8, N>(Count - 1)));
  } else if constexpr (Vec<uint8, N>::kSplit) {
    return join(look_up<Count>(table, codes.low), look_up<Count>(table, codes.high));
  } else {
    T entries[16];
    if constexpr (Count < 16) store(entries, load_prefix<16, Count>(table));
    const auto* bytes = reinterpret_cast<const uint8*>(Count < 16 ? entries : table);
    return bitcast<T>(detail::look_up_bytes<sizeof(T)>(bytes, codes));
  }
}

}  // namespace ks
