// A factor's way into shared memory.
#pragma once

#include "cuda/schedule/shared_tile.h"

namespace ks {

// What a factor's functor gives: packets, or the addresses of packets.
template <class Given>
struct Source {
  using Element = typename Given::Element;
  static constexpr bool kIsAddress = false;
};
template <class T>
struct Source<const T*> {
  using Element = T;
  static constexpr bool kIsAddress = true;
};
template <class T>
struct Source<T*> : Source<const T*> {};

// Which sizes may not divide: a line's length by the width, and the factor's by the tile's.
template <bool Tail, bool Lines, bool SizeK>
struct Ragged {
  static constexpr bool kTail = Tail, kLines = Lines, kSizeK = SizeK;
};

// One thread's share in filling a factor's tiles. Where the functor gives addresses, the packets
// are copied behind the thread's back. Computed ones wait in registers from fetch() until put().
// Past the end of K are zeros, and lines past the end repeat others.
template <int Block, int Lines, int SizeK, bool AlongK, int Width, class Edges, class F>
class TileLoader {
 public:
  using T = typename Source<Returned<F, Width>>::Element;
  using Tile = SharedTile<T, Lines, SizeK, AlongK>;
  static constexpr bool kCopies = Source<Returned<F, Width>>::kIsAddress;

  KS_INLINE TileLoader(const F& f, const char* tile, Index batch, Index lines, Index size_k)
      : f_(f),
        place_(tile, strip(), packet() * Width),
        batch_(batch),
        lines_(lines),
        size_k_(size_k) {}

  // The tile with the lines from `first` and the `step`-th stretch of K. Only a copy may be of
  // one that does not exist.
  KS_INLINE void fetch(Index first, Index step, int stage, bool exists = true) {
    if (!has_work()) return;
    for_constants<kTurns>([&](auto turn) KS_LAMBDA {
      constexpr int kTurn = decltype(turn)::kValue;
      const int own = strip() + kTurn * kStrips;
      const Index k = step * SizeK + (AlongK ? packet() * Width : own);
      const bool inside = !Edges::kSizeK || k < size_k_;
      const auto at = AlongK ? along(first + own, inside ? step * kAcross + packet() : 0)
                             : across(inside ? k : 0, quotient(first, Width) + packet());
      if constexpr (kCopies) {
        copy_async(place_.template moved<kTurn * kStrips, 0>(stage), f_(at),
                   inside ? at.count * sizeof(T) : 0, exists);
      } else {
        held_[kTurn] = inside ? padded(f_, at) : Vec<T, Width>{};
      }
    });
  }

  KS_INLINE void put(int stage) const {
    if constexpr (!kCopies) {
      if (!has_work()) return;
      constexpr int kChunks = Width / Tile::kChunk;
      for_constants<kTurns * kChunks>([&](auto i) KS_LAMBDA {
        constexpr int kTurn = decltype(i)::kValue / kChunks, kPart = decltype(i)::kValue % kChunks;
        store_shared(place_.template moved<kTurn * kStrips, kPart * Tile::kChunk>(stage),
                     part<kPart, Tile::kChunk>(held_[kTurn]));
      });
    }
  }

 private:
  static constexpr int kAcross = Tile::kLength / Width;
  static constexpr int kStrips = Block / kAcross;  // In a turn.
  static constexpr int kTurns = (Tile::kStrips + kStrips - 1) / kStrips;

  // Neighbouring threads that share a strip. Each stores one chunk of its packet at a time, so more
  // than 128 bytes of wide packets would meet in the banks.
  static constexpr int kNear = Width > Tile::kChunk&& Tile::kPitch > 128 ? 128 / sizeof(T) / Width
                                                                         : kAcross;

  static KS_INLINE int strip() { return threadIdx.x / kNear % kStrips; }
  static KS_INLINE int packet() {
    return threadIdx.x % kNear + (kNear < kAcross ? threadIdx.x / (kNear * kStrips) * kNear : 0);
  }
  static KS_INLINE bool has_work() { return Tile::kStrips >= kStrips || strip() < Tile::kStrips; }

  KS_INLINE auto along(Index line, Index packet) const {
    return packet_at<Width, Edges::kTail>(batch_, Edges::kLines ? least(line, lines_ - 1) : line,
                                          packet, size_k_);
  }

  KS_INLINE auto across(Index k, Index packet) const {
    return packet_at<Width, Edges::kTail>(
        batch_, k, Edges::kLines ? least(packet, quotient(lines_ - 1, Width)) : packet, lines_);
  }

  const F& f_;
  typename Tile::Place place_;
  Index batch_, lines_, size_k_;
  Vec<T, Width> held_[kCopies ? 1 : kTurns];
};

// The same, for bytes that are stored across their lines, which ldmatrix cannot transpose. A thread
// reads 4 lines at each of 16 places along K, and turns them into a chunk of each line.
template <int Block, int Lines, int SizeK, class Edges, class F>
class TurningLoader {
 public:
  using T = ElementOf<F, 4>;
  using Tile = SharedTile<T, Lines, SizeK, true>;
  static constexpr bool kCopies = false;
  static_assert(Tile::kPitch == 8 * kChunkBytes);

  KS_INLINE TurningLoader(const F& f, const char* tile, Index batch, Index lines, Index size_k)
      : f_(f),
        place_(tile, line(), chunk() * kChunkBytes),
        batch_(batch),
        lines_(lines),
        size_k_(size_k) {}

  KS_INLINE void fetch(Index first, Index step, int /*stage*/) {
    if (!has_work()) return;
    KS_UNROLL
    for (int i = 0; i < kTurns * kChunkBytes; ++i) {
      const Index k = step * SizeK + chunk() * kChunkBytes + i % kChunkBytes;
      const Index own = first + line() + i / kChunkBytes * kLinesInATurn;
      const Index packet = quotient(Edges::kLines ? least(own, lines_ - 1) : own, 4);
      held_[i] = !Edges::kSizeK || k < size_k_
                     ? padded(f_, packet_at<4, Edges::kTail>(batch_, k, packet, lines_)).regs[0]
                     : 0;
    }
  }

  KS_INLINE void put(int stage) const {
    if (!has_work()) return;
    for_constants<4 * kTurns>([&](auto i) KS_LAMBDA {
      constexpr int kTurn = decltype(i)::kValue / 4, kLine = decltype(i)::kValue % 4;
      constexpr int kPairs = kLine < 2 ? 0x5140 : 0x7362,
                    kHalves = kLine % 2 == 0 ? 0x5410 : 0x7632;
      const auto words = generate<uint32, 4>([&](int word) KS_LAMBDA {
        const int k = kTurn * kChunkBytes + 4 * word;
        return __byte_perm(__byte_perm(held_[k], held_[k + 1], kPairs),
                           __byte_perm(held_[k + 2], held_[k + 3], kPairs), kHalves);
      });
      store_shared(place_.template moved<kTurn * kLinesInATurn + kLine, 0>(stage), words);
    });
  }

 private:
  static constexpr int kLinesInATurn = Block / 2;
  static constexpr int kTurns = (Lines + kLinesInATurn - 1) / kLinesInATurn;

  // A warp reads whole sectors, and each 8 of its threads store to all the banks.
  static KS_INLINE int chunk() { return threadIdx.x % 4 + threadIdx.x / 32 % 2 * 4; }
  static KS_INLINE int line() { return (threadIdx.x / 4 % 8 + threadIdx.x / 64 * 8) * 4; }
  static KS_INLINE bool has_work() { return Lines >= kLinesInATurn || line() < Lines; }

  const F& f_;
  typename Tile::Place place_;
  Index batch_, lines_, size_k_;
  uint32 held_[kTurns * kChunkBytes];
};

template <int Block, int Lines, int SizeK, bool AlongK, int Width, class Edges, class F>
using LoaderOf = If<!AlongK && sizeof(typename Source<Returned<F, Width>>::Element) == 1,
                    TurningLoader<Block, Lines, SizeK, Edges, F>,
                    TileLoader<Block, Lines, SizeK, AlongK, Width, Edges, F>>;

}  // namespace ks
