// A matrix product on the CPU.
//
// A first launch lays the rows out in panels, a few registers wide and as long as K. In the
// second, a task is a tile of the results. It computes its columns a stretch of K at a time, in
// whichever order they are stored, so weights never exist whole, and only AMX has them transposed.
#pragma once

#include "cpu/schedule/amx.h"
#include "cpu/schedule/panel.h"

namespace ks {

template <class Config, class Rows, class Columns>
class Gemm {
  static constexpr int kLanes = Config::kLanes, kWidth = Config::kWidth;
  static constexpr int kLines = Config::kLines, kPanel = Config::kRegisters * kLanes;
  static constexpr int kRows = Config::kRows, kColumns = Config::kColumns, kSizeK = Config::kSizeK;
  static constexpr bool kAlongK = Config::kColumnsAlongK;
  // A cache line of padding keeps neighbouring lines out of each other's cache sets.
  static constexpr int kPitch = kAlongK ? kSizeK + 16 : kColumns;
  static constexpr bool kTurned = Config::kAmx && !kAlongK;
  static constexpr int kColumnStride = kAlongK || kTurned ? kSizeK + 16 : 1;
  static constexpr int kStrideK = kAlongK || kTurned ? 1 : kColumns;

  using T = ElementOf<Rows, kLanes>;
  using Panels = Panel<Config, T, Config::kPairs>;
  using Sums = typename Panels::Sums;
  using Totals = typename Panels::Line[kRows / kPanel][kColumns];

  struct Tile {
    Index batch, top, left;
    int rows, columns;
  };

 public:
  const Extents& extents;
  void* scratch;
  const Rows& rows;
  const Columns& columns;

  KS_INLINE void stage(Index task) const {
    const Index batch = quotient(task, panels());
    const Index top = residue(task, panels()) * kPanel;
    T* const to = panel(batch, top, 0);
    if constexpr (Config::kRowsAlongK) {
      for (Index packet = 0; packet < ceil_quotient(extents.size_k, kLanes); ++packet) {
        Panels::fill(to + packet * kLanes * kPanel, [&](int i) KS_LAMBDA {
          const Index row = least(top + i, extents.rows - 1);
          return padded(rows,
                        packet_at<kLanes, Config::kRowTail>(batch, row, packet, extents.size_k));
        });
      }
    } else {
      for (Index k = 0; k < extents.size_k; ++k) {
        for (int first = 0; first < kPanel; first += kLanes) {
          const auto at = packet_at<kLanes, Config::kRowTail>(
              batch, k, quotient(top + first, kLanes), extents.rows);
          store(to + k * kPanel + first, top + first < extents.rows ? padded(rows, at) : Sums{});
        }
      }
      if constexpr (Config::kAmx) {
        for (Index i = extents.size_k * kPanel; i < padded_k() * kPanel; i += kLanes)
          store(to + i, Sums{});
      }
    }
  }

  template <class Results>
  KS_INLINE void multiply(Index task, const Results& results) const {
    const Index across = ceil_quotient(extents.columns, kColumns);
    const Index down = ceil_quotient(extents.rows, kRows);
    const Index top = residue(quotient(task, across), down) * kRows;
    const Index left = residue(task, across) * kColumns;
    const Tile tile{quotient(task, across * down), top, left, int(least(extents.rows - top, kRows)),
                    int(least(extents.columns - left, kColumns))};
    alignas(64) Totals totals;
    alignas(64) T stretch[kColumns * (kSizeK + 16)];
    Index begin = 0;
    do {
      const int length = int(least(extents.size_k - begin, kSizeK));
      if constexpr (kTurned) {
        turn_columns(tile, begin, length, stretch);
      } else {
        compute_columns(tile, begin, length, stretch);
      }
      for (int row = 0; row < tile.rows; row += kPanel) {
        for (int column = 0; column < tile.columns; column += kLines) {
          multiply_block(panel(tile.batch, top + row, begin), stretch + column * kColumnStride,
                         length, begin == 0, totals[row / kPanel] + column);
        }
      }
      begin += kSizeK;
    } while (begin < extents.size_k);
    finish(tile, totals, results);
  }

 private:
  KS_INLINE Index panels() const { return ceil_quotient(extents.rows, kPanel); }
  KS_INLINE Index padded_k() const { return ceil_quotient(extents.size_k, kLanes) * kLanes; }

  KS_INLINE T* panel(Index batch, Index top, Index k) const {
    return static_cast<T*>(scratch) +
           ((batch * panels() + quotient(top, kPanel)) * padded_k() + k) * kPanel;
  }

  static KS_INLINE void multiply_block(const T* panel, const T* lines, int size_k, bool starts,
                                       typename Panels::Line* totals) {
    if constexpr (Config::kAmx) {
      Amx::multiply<kPanel, kColumnStride>(panel, lines, size_k, starts,
                                           reinterpret_cast<T*>(totals));
    } else {
      Panels::template multiply<kColumnStride, kStrideK>(panel, lines, size_k, starts, totals);
    }
  }

  // Columns past the last, up to a multiple of kLines, are given values that no result depends on.
  KS_INLINE void compute_columns(const Tile& tile, Index begin, int length, T* to) const {
    const int filled = (tile.columns + kLines - 1) / kLines * kLines;
    const Index start = quotient(kAlongK ? begin : tile.left, kWidth);
    const int packets = ((kAlongK ? length : tile.columns) + kWidth - 1) / kWidth;
    for (int i = 0; i < (kAlongK ? filled : length); ++i, to += kPitch) {
      const Index line = kAlongK ? least(tile.left + i, extents.columns - 1) : begin + i;
      for (int packet = 0; packet < packets; ++packet) {
        const auto at = packet_at<kWidth, Config::kColumnTail>(
            tile.batch, line, start + packet, kAlongK ? extents.size_k : extents.columns);
        store(to + packet * kWidth, padded(columns, at));
      }
      if constexpr (!kAlongK) {
        for (int spare = packets * kWidth; spare < filled; ++spare) to[spare] = 0;
      }
    }
  }

  // Lays columns that are stored across K along it, and pads them with zeros.
  KS_INLINE void turn_columns(const Tile& tile, Index begin, int length, T* to) const {
    for (int k = 0; k < length; k += kLanes) {
      alignas(64) T band[kLanes * kColumns];
      const int lines = int(least(length - k, kLanes));
      compute_columns(tile, begin + k, lines, band);
      for (int i = lines * kColumns; i < kLanes * kColumns; i += kLanes) store(band + i, Sums{});
      for (int column = 0; column < tile.columns; column += kLanes)
        Panels::turn(band + column, kColumns, to + column * kColumnStride + k, kColumnStride);
    }
  }

  template <class Results>
  KS_INLINE void finish(const Tile& tile, const Totals& totals, const Results& results) const {
    const auto give = [&](Index line, Index first, Index length, const Sums& total) KS_LAMBDA {
      const auto f = [&](auto at) KS_LAMBDA { results(at, total); };
      visit(
          packet_at<kLanes, Config::kResultTail>(tile.batch, line, quotient(first, kLanes), length),
          f);
    };
    if constexpr (Config::kResultsAlongRows) {
      for (int column = 0; column < tile.columns; ++column) {
        for (int row = 0; row < tile.rows; row += kLanes) {
          give(tile.left + column, tile.top + row, extents.rows,
               totals[row / kPanel][column][row % kPanel / kLanes]);
        }
      }
    } else {
      for (int first = 0; first < tile.rows; first += kPanel) {
        Panels::template for_each_row<kColumns>(
            totals[first / kPanel], int(least(tile.rows - first, kPanel)), tile.columns,
            [&](int row, int column, const Sums& total) KS_LAMBDA {
              give(tile.top + first + row, tile.left + column, extents.columns, total);
            });
      }
    }
  }
};

template <class Config, class Rows, class Columns, class Results>
KS_INLINE void run_gemm(Tasks tasks, Phase phase, const Extents& extents, const Rows& rows,
                        const Columns& columns, const Results& results) {
  const Gemm<Config, Rows, Columns> work{extents, phase.scratch, rows, columns};
  [[maybe_unused]] const If<Config::kAmx, Amx, Sequence<>> unit{};
  for (Index task = tasks.begin; task < tasks.end; ++task) {
    phase.number == 0 ? work.stage(task) : work.multiply(task, results);
  }
}

template <class Config, class Rows, class Columns, class Results>
KS_INLINE void gemm(Tasks tasks, Phase phase, const Extents& extents, const Rows& rows,
                    const Columns& columns, const Results& results) {
  if constexpr (Config::kPairs) {
    const Extents halved{extents.batches, extents.rows, extents.columns, extents.size_k / 2};
    run_gemm<Config>(tasks, phase, halved, in_pairs<Config::kRowsAlongK>(rows),
                     in_pairs<Config::kColumnsAlongK>(columns), results);
  } else {
    run_gemm<Config>(tasks, phase, extents, rows, columns, results);
  }
}

}  // namespace ks
