// Pointwise work with transposed inputs on the CPU. A task is a square tile, which stays in L1.
#pragma once

#include "cpu/schedule/map.h"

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
    const int lines = int(least(source.lines - source.first_line, kSide));
    const int columns = int(least(source.columns - source.first_column, kSide));
    for (int line = 0; line < lines; line += kWidth) {
      for (int column = 0; column < columns; column += kWidth) {
        if (!Config::kTail || (line + kWidth <= lines && column + kWidth <= columns)) {
          turn_block(source, line, column, read, Indices<kWidth>{});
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
  template <class F, int... I>
  KS_INLINE void turn_block(const Tile<Config>& source, int line, int column, F& read,
                            Sequence<I...>) {
    Vec<T, kWidth> block[] = {read(source.at(line + I, column).as_whole())...};
    transpose(block);
    (store(cells_ + (column + I) * kSide + line, block[I]), ...);
  }

  template <class F>
  KS_INLINE void turn_edge(const Tile<Config>& source, int line, int column, F& read) {
    for (int i = line; i < line + kWidth; ++i) {
      T lanes[kWidth] = {};
      if (source.contains(i, column)) store(lanes, read(source.at(i, column)));
      for (int j = 0; j < kWidth; ++j) cells_[(column + j) * kSide + i] = lanes[j];
    }
  }

  alignas(64) T cells_[kSide * kSide];
};

template <class Config, class F>
KS_INLINE void for_each_packet(const Tile<Config>& tile, F f) {
  for (int line = 0; line < Config::kSide && tile.contains(line, 0); ++line) {
    for (int column = 0; column < Config::kSide && tile.contains(0, column);
         column += Config::kWidth) {
      visit(tile.at(line, column), f);
    }
  }
}

template <class Config, class F>
KS_INLINE void for_each_tile(Tasks tasks, Index lines, Index columns, F f) {
  for (Index task = tasks.begin; task < tasks.end; ++task)
    f(Tile<Config>::number(task, lines, columns));
}

}  // namespace ks
