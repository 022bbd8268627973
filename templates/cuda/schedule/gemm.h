// A matrix product on CUDA. A block computes a tile of the results. Tiles of the factors pass
// through a ring of stages in shared memory, so that later ones load while one is multiplied.
#pragma once

#include "cuda/schedule/tile_loader.h"
#include "cuda/schedule/warp_product.h"

namespace ks {

// The part of the product that a block computes.
template <class Config>
struct BlockTile {
  Index batch, top, left;
  int split;
  Index begin, end;  // Tiles of depth.

  // Blocks go down a band of a few tiles before they move across, so that those that run together
  // share rows and columns in the cache.
  KS_INLINE BlockTile(Tasks tasks, const Extents& extents) {
    constexpr int kBand = 8;
    const Index across = ceil_quotient(extents.columns, Config::kColumns);
    const Index down = ceil_quotient(extents.rows, Config::kRows);
    const Index number = tasks.block / Config::kSplits;
    batch = quotient(number, across * down);
    const Index in_batch = number - batch * across * down;
    const Index band = quotient(in_batch, kBand * across) * kBand;
    const Index in_band = in_batch - band * across, height = least(down - band, kBand);
    top = (band + residue(in_band, height)) * Config::kRows;
    left = quotient(in_band, height) * Config::kColumns;

    const Index steps = ceil_quotient(extents.depth, Config::kDepth);
    split = tasks.block % Config::kSplits;
    begin = split * ceil_quotient(steps, Config::kSplits);
    end = least(begin + ceil_quotient(steps, Config::kSplits), steps);
  }
};

template <class Config, class Rows, class Columns, class Results>
KS_INLINE void gemm(Tasks tasks, Phase phase, const Extents& extents, const Rows& row_packets,
                    const Columns& column_packets, const Results& results) {
  using RowLoader =
      TileLoader<Config::kBlock, Config::kRows, Config::kDepth, Config::kRowsAlongDepth,
                 Config::kRowWidth, Ragged<Config::kRowTail, true, Config::kRaggedDepth>, Rows>;
  using ColumnLoader = TileLoader<Config::kBlock, Config::kColumns, Config::kDepth,
                                  Config::kColumnsAlongDepth, Config::kColumnWidth,
                                  Ragged<Config::kColumnTail, true, Config::kRaggedDepth>, Columns>;
  using RowTile = typename RowLoader::Tile;
  using ColumnTile = typename ColumnLoader::Tile;
  using Warp = WarpProduct<typename RowTile::T, Config::kWarpRows, Config::kWarpColumns>;
  constexpr int kStages = Config::kStages, kStageBytes = RowTile::kBytes + ColumnTile::kBytes;

  const Outlet<Config, typename Warp::Total, Config::kWidth, Config::kTail, Results> outlet{
      extents, phase.scratch, results};
  if constexpr (Config::kSplits > 1) {
    if (phase.number > 0) return outlet.add_splits(tasks);
  }
  char* const shared = shared_memory;
  const BlockTile<Config> tile(tasks, extents);
  RowLoader rows(row_packets, shared, tile.batch, extents.rows, extents.depth);
  ColumnLoader columns(column_packets, shared + RowTile::kBytes, tile.batch, extents.columns,
                       extents.depth);

  // Past the end, a computed factor takes the last tile again: without a branch, its arithmetic can
  // wait for its loads behind the multiplication.
  const auto fetch = [&](Index step, int stage) KS_LAMBDA {
    const Index last = least(step, tile.end - 1);
    if constexpr (!RowLoader::kCopies) rows.fetch(tile.top, last, stage);
    if constexpr (!ColumnLoader::kCopies) columns.fetch(tile.left, last, stage);
    if (step < tile.end) {
      if constexpr (RowLoader::kCopies) rows.fetch(tile.top, step, stage);
      if constexpr (ColumnLoader::kCopies) columns.fetch(tile.left, step, stage);
    }
    commit_copies();
  };
  const auto put = [&](int stage) KS_LAMBDA {
    rows.put(stage);
    columns.put(stage);
  };

  const int number = tasks.thread / kWarp;
  const int top = number / (Config::kColumns / Config::kWarpColumns) * Config::kWarpRows;
  const int left = number % (Config::kColumns / Config::kWarpColumns) * Config::kWarpColumns;
  const TileReader<RowTile, true> row_reader(shared, top);
  const TileReader<ColumnTile, false> column_reader(shared + RowTile::kBytes, left);
  Warp warp;
  if (tile.begin < tile.end) {
#pragma unroll 1
    for (int stage = 0; stage < kStages - 1; ++stage) {
      fetch(tile.begin + stage, stage * kStageBytes);
      put(stage * kStageBytes);
    }
    int ready = 0, spent = (kStages - 1) * kStageBytes;
#pragma unroll 1
    for (Index step = tile.begin; step < tile.end; ++step) {
      await_copies<kStages - 2>();
      __syncthreads();
      fetch(step + kStages - 1, spent);
      warp.add_tiles(row_reader, column_reader, ready);
      put(spent);
      spent = ready;
      ready = ready == (kStages - 1) * kStageBytes ? 0 : ready + kStageBytes;
    }
    __syncthreads();
  }

  warp.for_each_packet(shared, [&](int row, int column, const auto& sum) KS_LAMBDA {
    const Index m = tile.top + top + row, n = tile.left + left + column;
    if (m >= extents.rows || n >= extents.columns) return;
    outlet.give(tile.split, tile.batch, m, quotient(n, Config::kWidth), sum);
  });
}

}  // namespace ks
