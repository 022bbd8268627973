// A matrix product on CUDA. A block computes a tile of the results. Tiles of the factors pass
// through a ring of stages in shared memory, so that later ones load while one is multiplied, and
// from there through two sets of registers, a slice at a time.
#pragma once

#include "cuda/schedule/dequantize.h"
#include "cuda/schedule/tile_loader.h"
#include "cuda/schedule/warp_product.h"

namespace ks {

// The part of the product that a block computes.
template <class Config>
struct BlockTile {
  Index batch, top, left;
  int split;
  Index begin, end;  // Tiles of K.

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

    const Index steps = ceil_quotient(extents.size_k, Config::kSizeK);
    split = tasks.block % Config::kSplits;
    begin = split * ceil_quotient(steps, Config::kSplits);
    end = least(begin + ceil_quotient(steps, Config::kSplits), steps);
  }

  // Where this warp's part starts within the tile.
  static KS_INLINE int warp_top() {
    return threadIdx.x / kWarp / warps_across() * Config::kWarpRows;
  }
  static KS_INLINE int warp_left() {
    return threadIdx.x / kWarp % warps_across() * Config::kWarpColumns;
  }

 private:
  static KS_INLINE constexpr int warps_across() { return Config::kColumns / Config::kWarpColumns; }
};

// The two factors' tiles, from global memory to a warp's fragments. A stage is named by its offset.
template <class Config, class Rows, class Columns>
class FactorTiles {
  using RowLoader = LoaderOf<Config::kBlock, Config::kRows, Config::kSizeK, Config::kRowsAlongK,
                             Config::kRowWidth,
                             Ragged<Config::kRowTail, Config::kRaggedRows, Config::kRaggedK>, Rows>;
  using ColumnLoader =
      LoaderOf<Config::kBlock, Config::kColumns, Config::kSizeK, Config::kColumnsAlongK,
               Config::kColumnWidth,
               Ragged<Config::kColumnTail, Config::kRaggedColumns, Config::kRaggedK>, Columns>;
  using RowTile = typename RowLoader::Tile;
  using ColumnTile = typename ColumnLoader::Tile;

 public:
  using A = typename RowTile::T;
  using B = typename ColumnTile::T;
  using Warp = WarpProduct<A, Config::kWarpRows, Config::kWarpColumns>;
  static constexpr int kBytes = RowTile::kBytes + ColumnTile::kBytes;
  // Plain arithmetic reads shared memory as it goes, so it does all in the first of two slices.
  static constexpr int kSlices = kOnTensorCores<A> ? Config::kSizeK * sizeof(A) / kSliceBytes : 2;

  KS_INLINE FactorTiles(const BlockTile<Config>& tile, const Extents& extents, const Rows& rows,
                        const Columns& columns)
      : tile_(tile),
        rows_(rows, shared_memory, tile.batch, extents.rows, extents.size_k),
        columns_(columns, shared_memory + RowTile::kBytes, tile.batch, extents.columns,
                 extents.size_k),
        row_reader_(shared_memory, tile.warp_top()),
        column_reader_(shared_memory + RowTile::kBytes, tile.warp_left()) {}

  // Past the end, a computed factor takes the last tile again. With no branch, the loads and their
  // arithmetic can mingle with the multiplication.
  KS_INLINE void fetch(Index step, int stage) {
    const Index last = least(step, tile_.end - 1);
    if constexpr (!RowLoader::kCopies) rows_.fetch(tile_.top, last, stage);
    if constexpr (!ColumnLoader::kCopies) columns_.fetch(tile_.left, last, stage);
    if constexpr (RowLoader::kCopies) rows_.fetch(tile_.top, step, stage, step < tile_.end);
    if constexpr (ColumnLoader::kCopies) columns_.fetch(tile_.left, step, stage, step < tile_.end);
    commit_copies();
  }

  KS_INLINE void put(int stage) const {
    rows_.put(stage);
    columns_.put(stage);
  }

  template <int Slice>
  KS_INLINE auto read(int stage) const {
    if constexpr (kOnTensorCores<A>) {
      constexpr int kSizeK = Slice * kSliceBytes / sizeof(A);
      return Fragments{row_reader_.template fragments<Config::kWarpRows, kSizeK>(stage),
                       column_reader_.template fragments<Config::kWarpColumns, kSizeK>(stage)};
    } else {
      return stage;
    }
  }

  template <int Slice, class Read>
  KS_INLINE void add(const Read& slice, Warp& warp) const {
    if constexpr (kOnTensorCores<A>) {
      warp.template add_slice<B>(slice.rows, slice.columns);
    } else if constexpr (Slice == 0) {
      warp.add_tiles(row_reader_, column_reader_, slice, slice);
    }
  }

  struct Fragments {
    SliceOf<Config::kWarpRows> rows;
    SliceOf<Config::kWarpColumns> columns;
  };

 private:
  const BlockTile<Config>& tile_;
  RowLoader rows_;
  ColumnLoader columns_;
  TileReader<RowTile, true> row_reader_;
  TileReader<ColumnTile, false> column_reader_;
};

// The main loop. A warp reads each slice while it multiplies the one before, so it has work in hand
// when it leaves the barrier between two stages.
template <class Config, class Tiles>
KS_INLINE void multiply_stages(const BlockTile<Config>& tile, Tiles& tiles,
                               typename Tiles::Warp& warp) {
  constexpr int kStages = Config::kStages, kLastStage = (kStages - 1) * Config::kStageBytes;
  static_assert(Tiles::kBytes <= Config::kStageBytes);
  const auto await_stage = []() KS_LAMBDA {
    await_copies<kStages - 2>();
    __syncthreads();  // All threads' parts of it.
  };
#pragma unroll 1
  for (int stage = 0; stage < kStages - 1; ++stage) {
    tiles.fetch(tile.begin + stage, stage * Config::kStageBytes);
    tiles.put(stage * Config::kStageBytes);
  }
  await_stage();
  int ready = 0, spent = kLastStage;
  auto next = tiles.template read<0>(ready);
#pragma unroll 1
  for (Index step = tile.begin; step < tile.end; ++step) {
    for_constants<Tiles::kSlices>([&](auto i) KS_LAMBDA {
      constexpr int kSlice = decltype(i)::kValue, kNext = (kSlice + 1) % Tiles::kSlices;
      const auto slice = next;
      if constexpr (kNext > 0) next = tiles.template read<kNext>(ready);
      if constexpr (kSlice == 0) tiles.fetch(step + kStages - 1, spent);
      if constexpr (kNext == 0) {
        tiles.put(spent);
        await_stage();
        spent = ready;
        ready = ready == kLastStage ? 0 : ready + Config::kStageBytes;
        next = tiles.template read<0>(ready);
      }
      tiles.template add<kSlice>(slice, warp);
    });
  }
  __syncthreads();  // The sums leave through the stages.
}

// A block's whole work, with `Tiles` made of these functors.
template <class Config, class Tiles, class Results, class... Functors>
KS_INLINE void multiply_tiles(Tasks tasks, Phase phase, const Extents& extents,
                              const Results& results, const Functors&... functors) {
  using Warp = typename Tiles::Warp;
  const SplitKEpilogue<Config, typename Warp::Total, Config::kWidth, Config::kTail, Results>
      epilogue{extents, phase.scratch, results};
  if constexpr (Config::kSplits > 1) {
    if (phase.number > 0) return epilogue.add_splits(tasks);
  }
  const BlockTile<Config> tile(tasks, extents);
  Tiles tiles(tile, extents, functors...);
  Warp warp;
  if (tile.begin < tile.end) multiply_stages(tile, tiles, warp);

  warp.for_each_packet(shared_memory, [&](int row, int column, const auto& sum) KS_LAMBDA {
    const Index m = tile.top + tile.warp_top() + row, n = tile.left + tile.warp_left() + column;
    if ((Config::kRaggedRows && m >= extents.rows) ||
        (Config::kRaggedColumns && n >= extents.columns))
      return;
    epilogue.give(tile.split, tile.batch, m, quotient(n, Config::kWidth), sum);
  });
}

template <class Config, class Rows, class Columns, class Results>
KS_INLINE void gemm(Tasks tasks, Phase phase, const Extents& extents, const Rows& rows,
                    const Columns& columns, const Results& results) {
  multiply_tiles<Config, FactorTiles<Config, Rows, Columns>>(tasks, phase, extents, results, rows,
                                                             columns);
}

}  // namespace ks
