// Pointwise work with transposed inputs on CUDA. A block turns a square tile in shared memory, so
// that both its reads and its writes coalesce.
#pragma once

#include "cuda/schedule/map.h"

#include "common/schedule/tile.h"

namespace ks {

// Calls f(line, down, column) on this thread's places, each of which is `Lines` lines of one packet
// from line + down. A warp covers `Columns` columns, and as many lines as that leaves it threads
// for.
template <int Lines, int Columns, class Config, class F>
KS_INLINE void for_each_place(const Tile<Config>& tile, F f) {
  constexpr int kAcross = Columns / Config::kWidth;
  constexpr int kWarpsAcross = Config::kSide / Columns;
  constexpr int kLinesAtOnce = Lines * Config::kBlock * Config::kWidth / Config::kSide;
  static_assert(Config::kSide % kLinesAtOnce == 0 && Config::kBlock >= kWarp * kWarpsAcross);
  // Cells of 8 bytes are served by half warps, each of which must then cover half the columns.
  constexpr int kRun = Config::kWidth == 2 && Columns == kWarp ? kAcross / 2 : kAcross;
  constexpr int kDown = kWarp / kAcross;
  const unsigned warp = threadIdx.x / kWarp, thread = threadIdx.x % kWarp;
  const int column = warp % kWarpsAcross * Columns +
                     (thread / (kRun * kDown) * kRun + thread % kRun) * Config::kWidth;
  const int line = (warp / kWarpsAcross * kDown + thread / kRun % kDown) * Lines;
  // A thread keeps to its column, so its addresses differ by constants.
  KS_UNROLL
  for (int down = 0; down < Config::kSide; down += kLinesAtOnce) {
    if (!Config::kRagged || tile.contains(line + down, column)) f(line, down, column);
  }
}

template <class Config>
constexpr int kCellsInLine = Config::kSide / Config::kInCell + 1;

// A cell is a bank, and holds Config::kInCell elements that are neighbours in the result. With a
// cell of padding a line, a warp's threads are on 32 banks both when they write and when they read.
template <class Config, class T, int Id>
class Staged {
  static constexpr int kWidth = Config::kWidth;
  static constexpr int kInCell = Config::kInCell;
  static constexpr int kPitch = kCellsInLine<Config>;
  using Bits = Unsigned<sizeof(T)>;
  using Cell = If<(sizeof(T) < 4), uint32, Bits>;

 public:
  template <class F>
  KS_INLINE Staged(const Tile<Config>& tile, F read) {
    const Tile<Config> source = tile.transposed();
    for_each_place<kInCell, kWarp>(source, [&](int top, int down, int column) KS_LAMBDA {
      const int line = top + down;
      Cell* const first = cells() + (column * kPitch + top / kInCell) + down / kInCell;
      const auto bits = bitcast<Bits>(read(source.at(line, column)));
      if constexpr (kInCell == 1) {
        KS_UNROLL
        for (int i = 0; i < kWidth; ++i) first[i * kPitch] = lane(bits, i);
      } else {
        const bool has_next = !Config::kRagged || source.contains(line + 1, column);
        const auto next = has_next ? bitcast<Bits>(read(source.at(line + 1, column))) : bits;
        const auto pairs =
            bitcast<Unsigned<2 * sizeof(T)>>(zip(join(bits, next), Indices<2 * kWidth>{}));
        KS_UNROLL
        for (int i = 0; i < kWidth; ++i) first[i * kPitch] = lane(pairs, i);
      }
    });
    __syncthreads();
  }

  template <bool Whole>
  KS_INLINE Vec<T, kWidth> operator[](const Packet<kWidth, Whole>& at) const {
    using Content = Unsigned<kInCell * sizeof(T)>;
    const Cell* const first = cells() + at.slot;
    return bitcast<T>(generate<Content, kWidth / kInCell>(
        [&](int i) KS_LAMBDA { return Content(Whole || i * kInCell < at.count ? first[i] : 0); }));
  }

 private:
  // Takes lanes from the two halves in turn.
  template <int... I>
  static KS_INLINE auto zip(const Vec<Bits, 2 * kWidth>& v, Sequence<I...>) {
    return shuffle<(I / 2 + I % 2 * kWidth)...>(v);
  }

  static KS_INLINE Cell* cells() {
    __shared__ Cell storage[Config::kSide * kPitch];
    return storage;
  }
};

template <class Config, class F>
KS_INLINE void for_each_packet(const Tile<Config>& tile, F f) {
  for_each_place<1, kWarp * Config::kInCell>(tile, [&](int top, int down, int column) KS_LAMBDA {
    auto at = tile.at(top + down, column);
    at.slot = (top + down) * kCellsInLine<Config> + column / Config::kInCell;  // Its first cell.
    visit(at, f);
  });
}

template <class Config, class F>
KS_INLINE void for_each_tile(Tasks tasks, Index lines, Index columns, F f) {
  f(Tile<Config>::number(tasks.block, lines, columns));
}

}  // namespace ks
