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
template <bool Tail, bool Lines, bool Depth>
struct Ragged {
  static constexpr bool kTail = Tail, kLines = Lines, kDepth = Depth;
};

// One thread's share in filling a factor's tiles. Where the functor gives addresses, the packets
// are copied behind the thread's back. Computed ones wait in registers from fetch() until put().
// Depth past the end is zeros, and lines past the end repeat others.
template <int Block, int Lines, int Depth, bool AlongDepth, int Width, class Edges, class F>
class TileLoader {
 public:
  using T = typename Source<Returned<F, Width>>::Element;
  using Tile = SharedTile<T, Lines, Depth, AlongDepth>;
  static constexpr bool kCopies = Source<Returned<F, Width>>::kIsAddress;

  KS_INLINE TileLoader(const F& f, const char* tile, Index batch, Index lines, Index depth)
      : f_(f),
        place_(tile, strip(), packet() * Width),
        batch_(batch),
        lines_(lines),
        depth_(depth) {}

  // The tile with the lines from `first` and the `step`-th stretch of depth.
  KS_INLINE void fetch(Index first, Index step, int stage) {
    if (!has_work()) return;
    for_constants<kTurns>([&](auto turn) KS_LAMBDA {
      constexpr int kTurn = decltype(turn)::kValue;
      const int own = strip() + kTurn * kStrips;
      const Index k = step * Depth + (AlongDepth ? packet() * Width : own);
      const bool inside = !Edges::kDepth || k < depth_;
      const auto at = AlongDepth ? along(first + own, inside ? step * kAcross + packet() : 0)
                                 : across(inside ? k : 0, quotient(first, Width) + packet());
      if constexpr (kCopies) {
        copy_async(place_.template moved<kTurn * kStrips, 0>(stage), f_(at),
                   inside ? at.count * sizeof(T) : 0);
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

  static KS_INLINE int strip() { return threadIdx.x / kAcross; }
  static KS_INLINE int packet() { return threadIdx.x % kAcross; }
  static KS_INLINE bool has_work() { return Tile::kStrips >= kStrips || strip() < Tile::kStrips; }

  KS_INLINE auto along(Index line, Index packet) const {
    return packet_at<Width, Edges::kTail>(batch_, Edges::kLines ? least(line, lines_ - 1) : line,
                                          packet, depth_);
  }

  KS_INLINE auto across(Index k, Index packet) const {
    return packet_at<Width, Edges::kTail>(
        batch_, k, Edges::kLines ? least(packet, quotient(lines_ - 1, Width)) : packet, lines_);
  }

  const F& f_;
  typename Tile::Place place_;
  Index batch_, lines_, depth_;
  Vec<T, Width> held_[kCopies ? 1 : kTurns];
};

}  // namespace ks
