// The innermost loop of the CPU's matrix products. A panel holds a few registers of rows for each
// element of K. The other factor's elements are broadcast one by one, and so may lie any way.
#pragma once

#include "cpu/schedule/pairs.h"

namespace ks {

template <class Config, class T, bool Pairs = false>
struct Panel {
  static constexpr int kLanes = Config::kLanes, kRegisters = Config::kRegisters;
  static constexpr int kLines = Config::kLines, kRows = kRegisters * kLanes;
  using Sums = Vec<T, kLanes>;
  using Line = Sums[kRegisters];

  // Transposes a square of kLanes.
  static KS_INLINE void turn(const T* from, int from_pitch, T* to, int to_pitch) {
    Sums square[kLanes];
    KS_UNROLL
    for (int i = 0; i < kLanes; ++i) square[i] = load<kLanes>(from + i * from_pitch);
    transpose(square);
    KS_UNROLL
    for (int i = 0; i < kLanes; ++i) store(to + i * to_pitch, square[i]);
  }

  // Fills kLanes places along a panel's K with `packet_in(row)` for each of its rows.
  template <class F>
  static KS_INLINE void fill(T* panel, F packet_in) {
    for (int first = 0; first < kRows; first += kLanes) {
      T square[kLanes][kLanes];
      for (int i = 0; i < kLanes; ++i) store(square[i], packet_in(first + i));
      turn(square[0], kLanes, panel + first, kRows);
    }
  }

  // Calls f(row, column, packet) for the first `rows` rows of at most `Columns` lines.
  template <int Columns, class F>
  static KS_INLINE void for_each_row(const Line* lines, int rows, int columns, F f) {
    for (int first = 0; first < rows; first += kLanes) {
      T turned[kLanes][Columns];
      for (int column = 0; column < columns; column += kLanes) {
        turn(reinterpret_cast<const T*>(lines[column]) + first, kRows, turned[0] + column, Columns);
      }
      for (int i = 0; i < least(rows - first, kLanes); ++i) {
        for (int column = 0; column < columns; column += kLanes) {
          f(first + i, column, load<kLanes>(turned[i] + column));
        }
      }
    }
  }

  // Adds the panel times kLines lines to `totals`, or else starts them with that. It is not
  // inlined, so that it has all the registers to itself.
  template <int LineStride, int StrideK>
  __attribute__((noinline)) static void multiply(const T* panel, const T* lines, Index size_k,
                                                 bool starts, Line* totals) {
    Line sums[kLines] = {};
#pragma GCC unroll 4
    for (Index k = 0; k < size_k; ++k) {
      Line inputs;
      KS_UNROLL
      for (int r = 0; r < kRegisters; ++r) inputs[r] = load<kLanes>(panel + k * kRows + r * kLanes);
      KS_UNROLL
      for (int i = 0; i < kLines; ++i) {
        const Sums weight = splat<T, kLanes>(lines[i * LineStride + k * StrideK]);
        KS_UNROLL
        for (int r = 0; r < kRegisters; ++r) {
          if constexpr (Pairs) {
            sums[i][r] = multiply_add_pairs(inputs[r], weight, sums[i][r]);
          } else {
            sums[i][r] = multiply_add(inputs[r], weight, sums[i][r]);
          }
        }
      }
    }
    KS_UNROLL
    for (int i = 0; i < kLines * kRegisters; ++i) {
      Sums& total = totals[i / kRegisters][i % kRegisters];
      const Sums sum = sums[i / kRegisters][i % kRegisters];
      total = starts ? sum : add(sum, total);
    }
  }
};

}  // namespace ks
