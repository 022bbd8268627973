// Pointwise work with transposed inputs on CUDA. A block turns a square tile in shared memory, so
// that both its reads and its writes coalesce.
#pragma once

#include "cuda/schedule/map.h"

#include "common/schedule/tile.h"

namespace ks {

// Calls f(line, column) on this thread's packets. A warp covers 32 columns of Config::kWidth lines,
// which with one cell of padding a line puts its threads on 32 banks in either orientation.
template <class Config, class F>
KS_INLINE void for_each_place(const Tile<Config>& tile, F f) {
  constexpr int kSide = Config::kSide;
  constexpr int kAcross = kWarp / Config::kWidth;
  constexpr int kPackets = kSide * kSide / Config::kWidth;
  static_assert(kPackets % Config::kBlock == 0);
  KS_UNROLL
  for (int first = 0; first < kPackets; first += Config::kBlock) {
    const unsigned i = first + threadIdx.x;
    const int line = i / kAcross % kSide;
    const int column = i / (kAcross * kSide) * kWarp + i % kAcross * Config::kWidth;
    if (!Config::kRagged || tile.contains(line, column)) f(line, column);
  }
}

template <class Config, class T, int Id>
class Staged {
  static constexpr int kWidth = Config::kWidth;
  static constexpr int kPitch = Config::kSide + 1;
  using Bits = Unsigned<sizeof(T)>;
  using Cell = If<(sizeof(T) < 4), uint32, Bits>;  // A bank each.

 public:
  template <class F>
  KS_INLINE Staged(const Tile<Config>& tile, F read) {
    const Tile<Config> source = tile.transposed();
    for_each_place(source, [&](int line, int column) KS_LAMBDA {
      const auto bits = bitcast<Bits>(read(source.at(line, column)));
      KS_UNROLL
      for (int i = 0; i < kWidth; ++i) cells()[(column + i) * kPitch + line] = lane(bits, i);
    });
    __syncthreads();
  }

  template <bool Whole>
  KS_INLINE Vec<T, kWidth> operator[](const Packet<kWidth, Whole>& at) const {
    const Cell* const first = cells() + at.slot + quotient(at.slot, Config::kSide);
    return bitcast<T>(generate<Bits, kWidth>(
        [&](int i) KS_LAMBDA { return Bits(Whole || i < at.count ? first[i] : 0); }));
  }

 private:
  static KS_INLINE Cell* cells() {
    __shared__ Cell storage[Config::kSide * kPitch];
    return storage;
  }
};

template <class Config, class F>
KS_INLINE void for_each_packet(const Tile<Config>& tile, F f) {
  for_each_place(tile, [&](int line, int column) KS_LAMBDA { visit(tile.at(line, column), f); });
}

template <class Config, class F>
KS_INLINE void for_each_tile(Tasks tasks, Index lines, Index columns, F f) {
  f(Tile<Config>::number(tasks.block, lines, columns));
}

}  // namespace ks
