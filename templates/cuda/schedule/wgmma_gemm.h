// A matrix product for sm_90. A block stays on its multiprocessor, and takes tile after tile of the
// results. Its producer warpgroups fill a ring of stages in shared memory, by TMA or by computing a
// factor, and run on into the next tile while its consumers multiply and do the epilogue.
#pragma once

#include "cuda/schedule/gemm.h"
#include "cuda/schedule/tma.h"
#include "cuda/schedule/wgmma.h"

#include "common/schedule/quantized.h"

namespace ks {

// In place of a functor, for a factor that TMA copies.
template <class T, bool Batched>
struct Mapped {
  const TensorMap* map;
};

// A factor's tile, which the threads of a producer compute panel by panel.
template <int Lines, bool AlongK, int Width, class Edges, class F>
class PanelFiller {
  static constexpr int kPanels = Lines / kPanelLines;
  using Loader = TileLoader<kWarpgroup, kPanelLines, kStripBytes / 2, AlongK, Width, Edges, F>;

 public:
  using Operand = Panels<typename Loader::T, AlongK>;
  static constexpr int kCopiedBytes = 0;

  const F& f;
  Index lines, size_k;

  KS_INLINE void start_copies(char*, Index, Index, Index, Mbarrier) const {}

  // All the loads come before the first store, so that they are in flight together.
  template <int Panel = 0>
  KS_INLINE void compute(char* tile, Index batch, Index first, Index step) const {
    Loader loader(f, tile, batch, lines, size_k);
    loader.fetch(first + Panel * kPanelLines, step, 0);
    if constexpr (Panel + 1 < kPanels) compute<Panel + 1>(tile, batch, first, step);
    loader.put(Panel * kPanelBytes);
  }
};

template <int Lines, bool AlongK, int Width, class Edges, class T, bool Batched>
class PanelFiller<Lines, AlongK, Width, Edges, Mapped<T, Batched>> {
 public:
  using Operand = Panels<T, AlongK>;
  static constexpr int kCopiedBytes = Lines * kStripBytes;

  Mapped<T, Batched> factor;
  Index lines, size_k;

  // Along K, one box has all the panels.
  KS_INLINE void start_copies(char* tile, Index batch, Index first, Index step,
                              Mbarrier full) const {
    const int k = step * (kStripBytes / sizeof(T));
    KS_UNROLL
    for (int panel = 0; panel < (AlongK ? 1 : Lines / kPanelLines); ++panel) {
      const int line = first + panel * kPanelLines;
      copy_box(shared_address(tile).base + panel * kPanelBytes, factor.map, AlongK ? k : line,
               AlongK ? line : k, Batched ? batch : 0, full);
    }
  }

  KS_INLINE void compute(char*, Index, Index, Index) const {}
};

// A place in the ring. Shared memory has the stages, then two barriers for each, and then room for
// the epilogue.
template <class Config>
class Stage {
  static constexpr int kRowBytes = Config::kRows * kStripBytes;
  static constexpr int kBytes = kRowBytes + Config::kColumns * kStripBytes;
  static constexpr int kBarrierBytes = 2 * Mbarrier::kBytes;

 public:
  KS_INLINE explicit Stage(int number = 0) : number_(number) {}

  KS_INLINE char* rows() const { return ring() + number_ * kBytes; }
  KS_INLINE char* columns() const { return rows() + kRowBytes; }
  static KS_INLINE char* after_all() { return ring() + Config::kStages * (kBytes + kBarrierBytes); }

  KS_INLINE Mbarrier full() const {
    return {shared_address(ring()).base + Config::kStages * kBytes + number_ * kBarrierBytes};
  }
  KS_INLINE Mbarrier empty() const { return {full().address + Mbarrier::kBytes}; }
  KS_INLINE void await_full() const { full().await(lap_); }
  KS_INLINE void await_empty() const { empty().await(lap_ ^ 1); }

  // By every consumer warp, once its products of this stage have finished.
  KS_INLINE void release() const {
    if (threadIdx.x % kWarp == 0) empty().arrive();
  }

  KS_INLINE void advance() {
    const bool wraps = number_ == Config::kStages - 1;
    number_ = wraps ? 0 : number_ + 1;
    lap_ ^= int{wraps};
  }

 private:
  static KS_INLINE char* ring() {
    return shared_memory + -shared_address(shared_memory).base % kPanelAlignment;
  }

  int number_;
  int lap_ = 0;  // Its parity.
};

template <class Config, class F>
KS_INLINE void for_each_tile(Tasks tasks, const Extents& extents, F f) {
  const Index tiles = extents.batches * ceil_quotient(extents.rows, Config::kRows) *
                      ceil_quotient(extents.columns, Config::kColumns) * Config::kSplits;
#pragma unroll 1
  for (; tasks.block < tiles; tasks.block += Config::kBlocks) f(BlockTile<Config>(tasks, extents));
}

// The producers take the stages in turn, so that one dequantises while another waits for its loads.
template <class Config, class RowFiller, class ColumnFiller>
struct Producers {
  static constexpr int kCopiedBytes = RowFiller::kCopiedBytes + ColumnFiller::kCopiedBytes;
  static constexpr bool kComputes = RowFiller::kCopiedBytes == 0 || ColumnFiller::kCopiedBytes == 0;
  static constexpr int kArrivals =
      (kCopiedBytes > 0 ? 1 : 0) + (kComputes ? kWarpgroup / kWarp : 0);

  RowFiller rows;
  ColumnFiller columns;

  KS_INLINE void run(Tasks tasks, const Extents& extents, int own) const {
    if (!kComputes && tasks.thread > 0) return;
    Stage<Config> stage;
    unsigned turn = 0;
    for_each_tile<Config>(tasks, extents, [&](const BlockTile<Config>& tile) KS_LAMBDA {
#pragma unroll 1
      for (Index step = tile.begin; step < tile.end; ++step, stage.advance()) {
        if (Config::kProducers == 1 || turn++ % Config::kProducers == own) fill(stage, tile, step);
      }
    });
  }

 private:
  KS_INLINE void fill(const Stage<Config>& stage, const BlockTile<Config>& tile, Index step) const {
    stage.await_empty();
    if (kCopiedBytes > 0 && threadIdx.x % kWarpgroup == 0) {
      stage.full().arrive_expecting(kCopiedBytes);
      rows.start_copies(stage.rows(), tile.batch, tile.top, step, stage.full());
      columns.start_copies(stage.columns(), tile.batch, tile.left, step, stage.full());
    }
    if constexpr (kComputes) {
      rows.compute(stage.rows(), tile.batch, tile.top, step);
      columns.compute(stage.columns(), tile.batch, tile.left, step);
      fence_async_proxy();  // The tensor cores are to read it.
      __syncwarp();         // One lane arrives for all.
      if (threadIdx.x % kWarp == 0) stage.full().arrive();
    }
  }
};

// One consumer's rows of a tile of results.
template <class Config, class A, class B>
class Consumer {
  static constexpr int kRows = Config::kRows / Config::kConsumers, kDown = kRows / kPanelLines;
  static constexpr int kCount = Config::kColumns / 2;
  using Sums = float32[kDown][kCount];

 public:
  KS_INLINE explicit Consumer(int number) : top_(number * kRows) {}

  // The tensor cores always have the next stage's work in hand when they finish one.
  KS_INLINE void multiply(const BlockTile<Config>& tile, Stage<Config>& stage, None) {
    pin(sums_);
    Stage<Config> spent = stage;
#pragma unroll 1
    for (Index step = tile.begin; step < tile.end; ++step) {
      start_products<true>(stage, sums_);
      await_products<1>();
      if (step > tile.begin) spent.release();
      spent = stage;
      stage.advance();
    }
    await_products<0>();  // The last stage's.
    pin(sums_);
    if (tile.begin < tile.end) spent.release();
  }

  // Tensor cores keep few bits of a sum of float8 products. So each stage's sums are promoted: they
  // are multiplied by `scales(row, column, k)`, and added in float32.
  template <class Scales>
  KS_INLINE void multiply(const BlockTile<Config>& tile, Stage<Config>& stage,
                          const Scales& scales) {
    static_assert(kDown == 1);
    const Index row = tile.top + warp_top() + threadIdx.x % kWarp / 4;
    const Index column = tile.left + threadIdx.x % 4 * 2;
    Sums partial = {};
#pragma unroll 1
    for (Index step = tile.begin; step < tile.end; ++step, stage.advance()) {
      const Index k = step * Config::kSizeK;
      const float32 shared = Config::kColumnsAlike ? scales.of_column(tile.batch, tile.left, k) : 1;
      const float32 by_row[2] = {shared * scales.of_row(tile.batch, row, k),
                                 shared * scales.of_row(tile.batch, row + 8, k)};
      pin(partial);
      start_products<false>(stage, partial);
      await_products<0>();
      pin(partial);
      stage.release();
      KS_UNROLL
      for (int i = 0; i < kCount; ++i) {
        float32 scale = by_row[i / 2 % 2];
        if constexpr (!Config::kColumnsAlike)
          scale *= scales.of_column(tile.batch, column + i / 4 * 8 + i % 2, k);
        sums_[0][i] = fmaf(partial[0][i], scale, sums_[0][i]);
      }
    }
  }

  // Calls f(row, column, packet), with places in the tile.
  template <class F>
  KS_INLINE void for_each_packet(F f) const {
    constexpr int kLength = 32, kAcross = Config::kColumns / kLength;
    // Each warp's buffer lies by its number, which counts the producers' too.
    char* const buffers =
        Stage<Config>::after_all() - Config::kProducers * 4 * Config::kWarpBufferBytes;
    KS_UNROLL
    for (int piece = 0; piece < kDown * kAcross; ++piece) {
      const int down = piece / kAcross, left = piece % kAcross * kLength;
      WarpProduct<float32, 16, kLength> part;
      KS_UNROLL
      for (int i = 0; i < kLength / 2; ++i)
        part.sums[0][i / 4].regs[i % 4] = sums_[down][left / 2 + i];
      part.for_each_packet(buffers, [&](int row, int column, const auto& sum) KS_LAMBDA {
        f(warp_top() + down * kPanelLines + row, left + column, sum);
      });
    }
  }

 private:
  KS_INLINE int warp_top() const { return top_ + threadIdx.x % kWarpgroup / kWarp * 16; }

  template <bool Adds>
  KS_INLINE void start_products(const Stage<Config>& stage, Sums& sums) const {
    stage.await_full();
    fence_products();
    const uint32 rows = shared_address(stage.rows()).base + top_ * kStripBytes;
    const B columns{shared_address(stage.columns()).base};
    for_constants<kPanelSlices * kDown>([&](auto i) KS_LAMBDA {
      constexpr int kSlice = decltype(i)::kValue / kDown, kPanel = decltype(i)::kValue % kDown;
      wgmma<(Adds || kSlice > 0)>(A{rows + kPanel * kPanelBytes}, columns, kSlice, sums[kPanel]);
    });
    commit_products();
  }

  int top_;
  Sums sums_ = {};
};

template <class Config, class Rows, class Columns, class Results, class Scales = None>
KS_INLINE void wgmma_gemm(Tasks tasks, Phase phase, const Extents& extents, const Rows& rows,
                          const Columns& columns, const Results& results,
                          const Scales& scales = {}) {
  using RowFiller = PanelFiller<Config::kRows, Config::kRowsAlongK, Config::kRowWidth,
                                Ragged<Config::kRowTail, true, Config::kRaggedK>, Rows>;
  using ColumnFiller = PanelFiller<Config::kColumns, Config::kColumnsAlongK, Config::kColumnWidth,
                                   Ragged<Config::kColumnTail, true, Config::kRaggedK>, Columns>;
  const SplitKEpilogue<Config, float32, Config::kWidth, Config::kTail, Results> epilogue{
      extents, phase.scratch, results};
  if constexpr (Config::kSplits > 1) {
    if (phase.number > 0) return epilogue.add_splits(tasks);
  }
  const Producers<Config, RowFiller, ColumnFiller> producers{
      {rows, extents.rows, extents.size_k}, {columns, extents.columns, extents.size_k}};
  if (tasks.thread < Config::kStages) {
    const Stage<Config> own(tasks.thread);
    own.full().initialise(producers.kArrivals);
    own.empty().initialise(Config::kConsumers * kWarpgroup / kWarp);
    fence_async_proxy();
  }
  __syncthreads();  // The barriers are ready.

  // The shuffle tells ptxas that a warp takes one branch.
  const int warpgroup = __shfl_sync(~0u, tasks.thread / kWarpgroup, 0);
  if (warpgroup < Config::kProducers) {
    give_up_registers<Config::kProducerRegisters>();
    producers.run(tasks, extents, warpgroup);
  } else {
    take_registers<Config::kConsumerRegisters>();
    Stage<Config> stage;
    for_each_tile<Config>(tasks, extents, [&](const BlockTile<Config>& tile) KS_LAMBDA {
      Consumer<Config, typename RowFiller::Operand, typename ColumnFiller::Operand> consumer(
          warpgroup - Config::kProducers);
      consumer.multiply(tile, stage, scales);
      consumer.for_each_packet([&](int row, int column, const auto& sum) KS_LAMBDA {
        const Index m = tile.top + row, n = tile.left + column;
        if (m < extents.rows && n < extents.columns)
          epilogue.give(tile.split, tile.batch, m, quotient(n, Config::kWidth), sum);
      });
    });
  }

  if constexpr (Config::kIsPart) {
    __syncthreads();  // The next part has other uses for the barriers' memory.
    if (const Stage<Config> own(tasks.thread); tasks.thread < Config::kStages) {
      own.full().invalidate();
      own.empty().invalidate();
    }
  }
}

// The scales of float8 factors that change along K. Past an edge, a line repeats the last.
template <class RowScales, class ColumnScales>
struct StageScales {
  const Extents& extents;
  const RowScales& rows;
  const ColumnScales& columns;

  KS_INLINE float32 of_row(Index batch, Index row, Index k) const {
    return lane(rows(Packet<1, true>{least(row, extents.rows - 1), batch, k}), 0);
  }
  KS_INLINE float32 of_column(Index batch, Index column, Index k) const {
    return lane(columns(Packet<1, true>{least(column, extents.columns - 1), batch, k}), 0);
  }
};

// `scales` gives, for a packet of results, the scales that hold for all of K.
template <class Config, class Rows, class Columns, class RowScales, class ColumnScales,
          class Scales, class PlainRows, class PlainColumns, class Results>
KS_INLINE void float8_wgmma_gemm(Tasks tasks, Phase phase, const Extents& extents, const Rows& rows,
                                 const Columns& columns, const RowScales& row_scales,
                                 const ColumnScales& column_scales, const Scales& scales,
                                 const PlainRows& plain_rows, const PlainColumns& plain_columns,
                                 const Results& results) {
  constexpr float32 kExcess =
      (Config::kScales > 0 ? kHeadroom : 1) * (Config::kScales > 1 ? kHeadroom : 1);
  const CheckedResults<PlainRows, PlainColumns, Results> checked{
      kExcess, extents.size_k, plain_rows, plain_columns, results};
  const auto finish = [&](const auto& at, const auto& sums)
                          KS_LAMBDA { checked(at, mul(sums, scales(at))); };
  wgmma_gemm<Config>(tasks, phase, extents, rows, columns, finish,
                     StageScales<RowScales, ColumnScales>{extents, row_scales, column_scales});
}

}  // namespace ks
