// Any count of rows times packed matrices, on the CPU. A first launch stages the rows in tiles. In
// the second, a task is a block of tiles times a panel of each matrix.
#pragma once

#include "cpu/schedule/quad_dots.h"
#include "cpu/schedule/staged_rows.h"

#include "common/schedule/packed_chunk.h"

namespace ks {

template <class Format>
using PanelGroup = Group<float32, kPanelColumns, Format::kShared>;
using PanelSums = Vec<float32, kPanelColumns>;

// Adds some chunks of a panel times a tile. It is not inlined, so that it has all the registers to
// itself, and is compiled once however many matrices there are.
template <class Format, int Rows, int Prefetch>
__attribute__((noinline)) void multiply_panel(const uint32* words, Index pitch,
                                              const PanelGroup<Format>* groups,
                                              const StagedChunk<Format>* inputs, int chunks,
                                              const Levels<Format>& levels, bool starts,
                                              PanelSums* totals) {
  // Each broadcast of an input serves two registers of columns, or else loads would be the limit.
  constexpr int kLanes = Format::kLanes, kCount = 2, kParts = kPanelColumns / (kCount * kLanes);
  Vec<float32, kLanes> sums[kParts][Rows][kCount] = {};
  for (int chunk = 0; chunk < chunks; ++chunk) {
    KS_UNROLL
    for (int i = 0; Prefetch > 0 && i < Format::kBits; ++i)
      prefetch<kPanelColumns>(words + i * pitch + Prefetch / 4);
#pragma GCC unroll 1
    for (int p = 0; p < kParts; ++p) {
      ChunkWords<Format, kCount> own;
      KS_UNROLL
      for (int i = 0; i < kCount * Format::kBits; ++i) {
        own[i % kCount][i / kCount] =
            load<kLanes>(words + i / kCount * pitch + (p * kCount + i % kCount) * kLanes);
      }
      const auto shared = [&](int c, int g) KS_LAMBDA {
        const auto* const values = reinterpret_cast<const float32*>(groups + g);
        Group<float32, kLanes, Format::kShared> group;
        KS_UNROLL
        for (int i = 0; i < Format::kShared; ++i)
          group.values[i] = load<kLanes>(values + i * kPanelColumns + (p * kCount + c) * kLanes);
        return group;
      };
      add_chunk<Format, Rows, kCount>(own, levels, shared, StagedRows<Format>{inputs}, sums[p]);
    }
    words += kPanelColumns;
    groups += Format::kGroups;
    inputs += Rows;
  }
  for (int i = 0; i < Rows * kParts * kCount; ++i) {
    float32* const total = reinterpret_cast<float32*>(totals) + i * kLanes;
    const auto sum = sums[i / kCount % kParts][i / kCount / kParts][i % kCount];
    store(total, starts ? sum : add(sum, load<kLanes>(total)));
  }
}

// Rows are cut into tiles of Config::kVectors, and what is left into tiles of 4, the last of which
// may be padded. A row that is left alone is a tile too.
template <class Config, class Format>
struct RowTiles {
  static constexpr int kChunks = Config::kSizeK / kChunkK, kSmall = 4;

  Index rows;
  void* scratch;

  KS_INLINE Index end_of_large() const { return rows - residue(rows, Config::kVectors); }
  KS_INLINE Index top_of(Index row) const {
    return row - (row < end_of_large() ? residue(row, Config::kVectors)
                                       : residue(row - end_of_large(), kSmall));
  }
  KS_INLINE int height(Index top) const {
    return top < end_of_large() ? Config::kVectors : top + 1 == rows ? 1 : kSmall;
  }
  KS_INLINE StagedChunk<Format>* at(Index top, int chunk) const {
    return static_cast<StagedChunk<Format>*>(scratch) + top * kChunks + chunk * height(top);
  }

  template <class Rows, class Scales>
  KS_INLINE void stage(Index row, const Rows& packets, const Scales& scales) const {
    const Index top = top_of(row);
    const int pitch = height(top), padding = row + 1 == rows ? int(top + pitch - rows) : 0;
    StagedChunk<Format>* to = at(top, 0) + (row - top);
    for (int chunk = 0; chunk < kChunks; ++chunk, to += pitch) {
      to->stage(packets, scales, row, chunk);
      for (int i = 1; i <= padding; ++i) to[i] = {};
    }
  }

  // Sets the totals of the rows [first, end) with a panel.
  template <class Matrix>
  KS_INLINE void multiply(Index first, Index end, const Matrix& matrix,
                          const Levels<Format>& levels, Index panel, PanelSums* totals) const {
    for (int chunk = 0; chunk < kChunks; chunk += Config::kStretch) {
      const int count = int(least(kChunks - chunk, Config::kStretch));
      alignas(64) PanelGroup<Format> groups[Config::kStretch * Format::kGroups];
      for (int g = 0; g < count * Format::kGroups; ++g) {
        groups[g] = matrix.groups(
            Packet<kPanelColumns, true>{chunk * kChunkK + g * Format::kGroup, 0, panel});
      }
      const uint32* const words = matrix.words + (panel * kChunks + chunk) * kPanelColumns;
      for (Index top = first; top < end; top += height(top)) {
        multiplier(height(top))(words, matrix.pitch, groups, at(top, chunk), count, levels,
                                chunk == 0, totals + (top - first));
      }
    }
  }

 private:
  // Only the heights that the bounds on the rows allow are compiled.
  static KS_INLINE auto multiplier(int height) {
    constexpr int kMost = Config::kMostRows, kAhead = Config::kPrefetch;
    constexpr int kSeveral = kMost > 1 ? kSmall : 1;
    constexpr int kLarge = kMost == Config::kVectors ? kMost : kSeveral;
    return height == 1        ? multiply_panel<Format, 1, kAhead>
           : height == kSmall ? multiply_panel<Format, kSeveral, kAhead>
                              : multiply_panel<Format, kLarge, kAhead>;
  }
};

template <class Config, class Format, class Rows, class Scales, class Plain, class Results,
          class... Matrices>
KS_INLINE void packed(Tasks tasks, Phase phase, const Extents& extents, Format, const Rows& rows,
                      const Scales& scales, const Plain& plain_rows, const Results& results,
                      const Matrices&... matrices) {
  const RowTiles<Config, Format> tiles{extents.rows, phase.scratch};
  if (phase.number == 0) {
    for (Index row = tasks.begin; row < tasks.end; ++row) tiles.stage(row, rows, scales);
    return;
  }

  constexpr int kCount = sizeof...(Matrices);
  const auto for_each_matrix = [&](const auto& f) KS_LAMBDA {
    int i = 0;
    (f(matrices, i++), ...);
  };
  Levels<Format> levels[kCount];
  if constexpr (Format::kTable > 0) {
    for_each_matrix([&](const auto& matrix, int i) KS_LAMBDA {
      levels[i] = {};
      for (int code = 0; code < Format::kTable; ++code)
        levels[i].table[code] = matrix.template table_entry<Format>(code);
    });
  }

  const Index panels = ceil_quotient(extents.columns, kPanelColumns);
  for (Index task = tasks.begin; task < tasks.end; ++task) {
    const Index panel = residue(task, panels), first = quotient(task, panels) * Config::kRows;
    const Index end = least(first + Config::kRows, extents.rows);
    alignas(64) PanelSums sums[kCount][Config::kRows];
    for_each_matrix([&](const auto& matrix, int i) KS_LAMBDA {
      tiles.multiply(first, end, matrix, levels[i], panel, sums[i]);
    });
    for (Index row = first; row < end; ++row) {
      const auto at = packet_at<kPanelColumns, Config::kTail>(0, row, panel, extents.columns);
      PanelSums totals[kCount];
      for_each_matrix([&](const auto& matrix, int i) KS_LAMBDA {
        totals[i] = checked_totals(at, sums[i][row - first], kPackedExcess<Format>, extents.size_k,
                                   plain_rows, matrix.plain);
      });
      results(at, totals);
    }
  }
}

}  // namespace ks
