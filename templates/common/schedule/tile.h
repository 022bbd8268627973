// The geometry of a transpose. Results are written in packets along the columns; staged inputs are
// read in packets along the lines, where `line` and `packet` have changed places.
#pragma once

#include "common/schedule/packet.h"

namespace ks {

template <class Config>
struct Tile {
  static constexpr int kWidth = Config::kWidth;
  static constexpr int kSide = Config::kSide;

  Index segment, first_line, first_column;
  Index lines, columns;  // Of the whole domain.

  // Tiles are numbered along the columns, then down the lines, then through the segments.
  static KS_INLINE Tile number(Index task, Index lines, Index columns) {
    const Index across = ceil_quotient(columns, kSide);
    const Index down = ceil_quotient(lines, kSide);
    const Index band = quotient(task, across);
    return {quotient(band, down), residue(band, down) * kSide, residue(task, across) * kSide, lines,
            columns};
  }

  KS_INLINE Tile transposed() const { return {segment, first_column, first_line, columns, lines}; }

  // The lines and columns of this tile that lie in the domain.
  KS_INLINE int height() const {
    return Config::kRagged ? int(least(lines - first_line, kSide)) : kSide;
  }
  KS_INLINE int length() const {
    return Config::kRagged ? int(least(columns - first_column, kSide)) : kSide;
  }

  KS_INLINE bool contains(int line, int column) const {
    return first_line + line < lines && first_column + column < columns;
  }

  // `line` and `column` count from the tile's corner.
  KS_INLINE Packet<kWidth, !Config::kTail> at(int line, int column) const {
    const int count = Config::kTail ? int(least(columns - first_column - column, kWidth)) : kWidth;
    return {first_line + line, segment, quotient(first_column + column, kWidth), count,
            line * kSide + column};
  }

  // Calls f on the packet that has the same place in the transposed tile, which may lie outside.
  // An odd line reaches into one more cache line, so the packet after its last is included.
  template <class At, class F>
  KS_INLINE void mirror(const At& place, F f) const {
    const int line = uint32(place.slot) / kSide, column = uint32(place.slot) % kSide;
    f(transposed().at(line, column));
    if (Config::kTail && column + kWidth == kSide) f(transposed().at(line, kSide));
  }
};

}  // namespace ks
