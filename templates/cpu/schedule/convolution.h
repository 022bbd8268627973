// A convolution on the CPU. A task is a tile of pixels by filters. Its windows exist only on its
// stack, a stretch of K at a time, from where each element is broadcast to a panel of filters.
#pragma once

#include "cpu/schedule/codes.h"
#include "cpu/schedule/panel.h"

#include "common/schedule/panels.h"

namespace ks {

// Adds `Lines` windows times a panel to their totals, or else starts those. Meanwhile it asks for
// memory from `ahead` on. It is not inlined, so that it has all the registers to itself.
template <class Config, int Lines, int WindowPitch, int TotalPitch, class T>
__attribute__((noinline)) void multiply_windows(const T* windows, const T* panel, int words,
                                                const char* ahead, Index step, bool starts,
                                                T* totals) {
  constexpr int kLanes = Config::kLanes, kRegisters = Config::kRegisters;
  using Sums = Vec<T, kLanes>;
  Sums sums[Lines][kRegisters] = {};
#pragma GCC unroll 2
  for (int k = 0; k < words; ++k, ahead += step) {
    prefetch<1>(ahead);
    Sums filters[kRegisters];
    KS_UNROLL
    for (int r = 0; r < kRegisters; ++r)
      filters[r] = load<kLanes>(panel + k * kPanelColumns + r * kLanes);
    KS_UNROLL
    for (int i = 0; i < Lines; ++i) {
      const Sums input = splat<T, kLanes>(windows[i * WindowPitch + k]);
      KS_UNROLL
      for (int r = 0; r < kRegisters; ++r) {
        if constexpr (Config::kQuad > 1) {
          sums[i][r] = dot_bytes<255>(bitcast<uint8>(input), bitcast<int8>(filters[r]), sums[i][r]);
        } else {
          sums[i][r] = multiply_add(input, filters[r], sums[i][r]);
        }
      }
    }
  }
  KS_UNROLL
  for (int i = 0; i < Lines * kRegisters; ++i) {
    T* const total = totals + i / kRegisters * TotalPitch + i % kRegisters * kLanes;
    const Sums sum = sums[i / kRegisters][i % kRegisters];
    store(total, starts ? sum : add(sum, load<kLanes>(total)));
  }
}

template <class Config, class Windows, class Filters, class Requests, class Results>
class Convolution {
  static constexpr int kWidth = Config::kWidth, kLanes = Config::kLanes, kQuad = Config::kQuad;
  static constexpr int kLines = Config::kLines, kRows = Config::kRows, kColumns = Config::kColumns;
  static constexpr int kSizeK = Config::kSizeK, kBlockColumns = Config::kRegisters * kLanes;
  // An odd number of cache lines, with room for a last packet's spare lanes.
  static constexpr int kWindowPitch =
      ((kSizeK - kWidth + lanes_for(kWidth)) / kQuad / 16 + 1 | 1) * 16;
  static constexpr int kTotalPitch = Config::kOneStretch ? kBlockColumns : kColumns + 16;

  using Element = ElementOf<Windows, kWidth>;
  using T = If<(kQuad > 1), int32, Element>;

  struct Tile {
    Index batch, top, left;
    int rows, columns;
  };

 public:
  const Extents& extents;
  const Windows& windows;
  const Filters& filters;
  const Requests& requests;
  const Results& results;

  KS_INLINE void run(Index task) const {
    const Index across = ceil_quotient(extents.columns, kColumns);
    const Index down = ceil_quotient(extents.rows, kRows);
    const Index top = residue(quotient(task, across), down) * kRows;
    const Index left = residue(task, across) * kColumns;
    const Tile tile{quotient(task, across * down), top, left, int(least(extents.rows - top, kRows)),
                    int(least(extents.columns - left, kColumns))};
    alignas(64) T copies[kRows * kWindowPitch];
    alignas(64) T totals[(Config::kOneStretch ? kLines : kRows) * kTotalPitch];
    Index begin = 0;
    do {
      const int length = int(least(extents.size_k - begin, kSizeK));
      copy_windows(tile, begin, length, copies);
      for (int column = 0; column < tile.columns; column += kBlockColumns)
        multiply(tile, column, begin, length, copies, totals);
      begin += kSizeK;
    } while (begin < extents.size_k);
  }

 private:
  // The rows that fill up the last block repeat the last pixel.
  KS_INLINE void copy_windows(const Tile& tile, Index begin, int length, T* to) const {
    constexpr int kHalf = kLines / 2;
    for (int row = 0; row < (tile.rows + kHalf - 1) / kHalf * kHalf; ++row, to += kWindowPitch) {
      const Index pixel = least(tile.top + row, extents.rows - 1);
      for (int packet = 0; packet * kWidth < length; ++packet) {
        const auto at = packet_at<kWidth, Config::kWindowTail>(
            tile.batch, pixel, quotient(begin, kWidth) + packet, extents.size_k);
        store(reinterpret_cast<Element*>(to) + packet * kWidth, padded(windows, at));
      }
    }
  }

  KS_INLINE void multiply(const Tile& tile, int column, Index begin, int length, const T* copies,
                          T* all_totals) const {
    const int words = (length + kQuad - 1) / kQuad;
    alignas(64) T computed[Config::kInPanels ? 1 : kSizeK * kPanelColumns];
    const T* panel = computed;
    const T* next = computed;
    if constexpr (Config::kInPanels) {
      panel = stored_panel(tile.batch, tile.left + column, begin);
      next = column + kBlockColumns < tile.columns
                 ? stored_panel(tile.batch, tile.left + column + kBlockColumns, begin)
             : begin + kSizeK < extents.size_k ? stored_panel(tile.batch, tile.left, begin + kSizeK)
                                               : stored_panel(tile.batch, tile.left + kColumns, 0);
    } else {
      compute_panel(tile.batch, tile.left + column, begin, length, computed);
    }
    // The blocks share the asking for the next panel.
    const int blocks = (tile.rows + kLines - 1) / kLines;
    const Index step = Config::kInPanels ? (kPanelColumns * sizeof(T) + blocks - 1) / blocks : 0;
    for (int row = 0; row < tile.rows; row += kLines) {
      const auto block = tile.rows - row > kLines / 2
                             ? multiply_windows<Config, kLines, kWindowPitch, kTotalPitch, T>
                             : multiply_windows<Config, kLines / 2, kWindowPitch, kTotalPitch, T>;
      T* const totals = all_totals + (Config::kOneStretch ? 0 : row * kTotalPitch + column);
      block(copies + row * kWindowPitch, panel, words,
            reinterpret_cast<const char*>(next) + row / kLines * words * step, step, begin == 0,
            totals);
      if (begin + kSizeK >= extents.size_k) finish(tile, row, column, totals);
    }
  }

  // What the next block's results will touch arrives while that is multiplied.
  KS_INLINE void finish(const Tile& tile, int row, int column, const T* totals) const {
    const bool is_last = row + kLines >= tile.rows;
    const Index packet = quotient(tile.left + column, kBlockColumns);
    for (int i = 0; i < kLines; ++i, totals += kTotalPitch) {
      requests(Packet<kBlockColumns, true>{tile.top + i + (is_last ? 0 : row + kLines), tile.batch,
                                           packet + is_last});
      if (row + i >= tile.rows) continue;
      const auto give = [&](auto at) KS_LAMBDA { results(at, load<kBlockColumns>(totals)); };
      visit(packet_at<kBlockColumns, Config::kResultTail>(tile.batch, tile.top + row + i, packet,
                                                          extents.columns),
            give);
    }
  }

  KS_INLINE const T* stored_panel(Index batch, Index column, Index k) const {
    const Index row =
        quotient(column, kPanelColumns) * ceil_quotient(extents.size_k, kQuad) + quotient(k, kQuad);
    return reinterpret_cast<const T*>(filters(Packet<1, true>{0, batch, 0})) + row * kPanelColumns +
           residue(column, kPanelColumns);
  }

  KS_INLINE void compute_panel(Index batch, Index left, Index begin, int length, T* to) const {
    for (int first = 0; first < kBlockColumns; first += kLanes) {
      for (int k = 0; k < length; k += Config::kFiltersAlongK ? kLanes : 1) {
        if constexpr (Config::kFiltersAlongK) {
          T square[kLanes][kLanes];
          for (int i = 0; i < kLanes; ++i) {
            store(square[i],
                  padded(filters, packet_at<kLanes, Config::kFilterTail>(
                                      batch, least(left + first + i, extents.columns - 1),
                                      quotient(begin + k, kLanes), extents.size_k)));
          }
          Panel<Config, T>::turn(square[0], kLanes, to + k * kPanelColumns + first, kPanelColumns);
        } else {
          const Index packet = quotient(least(left + first, extents.columns - 1), kLanes);
          store(to + k * kPanelColumns + first,
                padded(filters, packet_at<kLanes, Config::kFilterTail>(batch, begin + k, packet,
                                                                       extents.columns)));
        }
      }
    }
  }
};

template <class Config, class... Functors>
KS_INLINE void convolution(Tasks tasks, Phase, const Extents& extents,
                           const Functors&... functors) {
  const Convolution<Config, Functors...> work{extents, functors...};
  for (Index task = tasks.begin; task < tasks.end; ++task) work.run(task);
}

}  // namespace ks
