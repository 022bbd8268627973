// Pointwise work with transposed inputs on the CPU. A task is a square tile, which stays in L1.
#pragma once

#include "cpu/schedule/map.h"
#include "cpu/schedule/tile_stream_writer.h"

#include "common/schedule/tile.h"

namespace ks {

// A tile of one input, read along its own contiguous axis and turned in registers.
template <class Config, class T, int Id>
class Staged {
  static constexpr int kWidth = Config::kWidth;
  static constexpr int kSide = Config::kSide;

 public:
  template <class F>
  KS_INLINE Staged(const Tile<Config>& tile, F read) {
    const Tile<Config> source = tile.transposed();
    const int lines = source.height(), columns = source.length();
    for (int line = 0; line < lines; line += kWidth) {
      for (int column = 0; column < columns; column += kWidth) {
        if (!Config::kTail || (line + kWidth <= lines && column + kWidth <= columns)) {
          turn_whole(source, line, column, read, Indices<kWidth>{});
        } else if constexpr (Config::kTail) {
          turn_edge(source, line, column, read);
        }
      }
    }
  }

  template <class At>
  KS_INLINE Vec<T, kWidth> operator[](const At& at) const {
    return load<kWidth>(cells_ + at.slot);
  }

 private:
  using Block = Vec<T, kWidth>[kWidth];

  template <class F, int... I>
  KS_INLINE void turn_whole(const Tile<Config>& source, int line, int column, F& read,
                            Sequence<I...>) {
    Block block = {read(source.at(line + I, column).as_whole())...};
    turn(block, line, column);
  }

  // A loop, since the code that reads a tail is long.
  template <class F>
  KS_INLINE void turn_edge(const Tile<Config>& source, int line, int column, F& read) {
    Block block;
    for (int i = 0; i < kWidth; ++i) {
      block[i] =
          source.contains(line + i, column) ? read(source.at(line + i, column)) : Vec<T, kWidth>{};
    }
    turn(block, line, column);
  }

  KS_INLINE void turn(Block& block, int line, int column) {
    transpose(block);
    KS_UNROLL
    for (int i = 0; i < kWidth; ++i) store(cells_ + (column + i) * kSide + line, block[i]);
  }

  alignas(64) T cells_[kSide * kSide];
};

template <class Config, class F>
KS_INLINE void for_each_packet(const Tile<Config>& tile, F f) {
  const int lines = tile.height(), columns = tile.length();
  for (int line = 0; line < lines; ++line) {
    int column = 0;
    for (; column + Config::kWidth <= columns; column += Config::kWidth)
      f(tile.at(line, column).as_whole());
    if (Config::kTail && column < columns) f(tile.at(line, column));
  }
}

template <class Config, class F>
KS_INLINE void for_each_tile(Tasks tasks, Index lines, Index columns, F f) {
  for (Index task = tasks.begin; task < tasks.end; ++task)
    f(Tile<Config>::number(task, lines, columns));
}

}  // namespace ks
