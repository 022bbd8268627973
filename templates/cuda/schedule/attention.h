// Attention on CUDA. A block takes a tile of queries through the keys, a tile at a time. Its warps
// share out the queries or, to decode, each tile's keys. Scores never leave the registers: one
// product's sums are laid out as the next one's left factor. Keys and values take turns through a
// ring of stages, so that one always loads behind the other's product. If there are too few queries
// to fill the device, several blocks share their keys.
#pragma once

#include "cuda/schedule/softmax.h"
#include "cuda/schedule/tile_loader.h"
#include "cuda/schedule/warp_product.h"

#include "common/schedule/key_splits.h"

namespace ks {

// Makes scores of the products of queries and keys. Where it can, it leaves the scale to the
// exponential, which has a multiplication to spare.
template <class Config, class Biases, class Capped>
struct Scoring {
  const Extents& extents;
  const Biases& biases;
  const Capped& capped;
  float32 scale;

  KS_INLINE bool defers_scale() const {
    return kIsSame<Biases, None> && kIsSame<Capped, None> && scale > 0;
  }
  KS_INLINE Exponential weight() const { return {defers_scale() ? scale * kLog2OfE : kLog2OfE}; }

  // For the thread's queries, `row` and `row + 8`, and the keys from `begin`.
  template <int Blocks>
  KS_INLINE void finish(Vec<float32, 4> (&scores)[Blocks], Index batch, Index row,
                        Index begin) const {
    const Index first = begin + threadIdx.x % 4 * 2;
    KS_UNROLL
    for (int j = 0; j < Blocks; ++j) {
      auto factor = splat<float32, 4>(defers_scale() ? 1 : scale);
      if constexpr (!kIsSame<Capped, None>) {
        scores[j] = capped(Packet<4, true>{}, mul(scores[j], factor));
        factor = splat<float32, 4>(1);
      }
      if constexpr (kIsSame<Biases, None>) {
        scores[j] = mul(scores[j], factor);
      } else {
        const Index key = first + 8 * j;
        scores[j] = fma(scores[j], factor, join(bias(batch, row, key), bias(batch, row + 8, key)));
      }
    }
    if ((Config::kCausal || Config::kRaggedKeys) && begin + 8 * Blocks > seen_by(row)) {
      KS_UNROLL
      for (int i = 0; i < 4 * Blocks; ++i) {
        if (i / 4 * 8 + i % 2 >= seen_by(row + i % 4 / 2 * 8) - first)
          scores[i / 4].regs[i % 4] = never();
      }
    }
  }

  KS_INLINE Index seen_by(Index query) const {
    return Config::kCausal ? least(query + 1, extents.size_k) : extents.size_k;
  }

  KS_INLINE Vec<float32, 2> bias(Index batch, Index query, Index key) const {
    const Index packet = quotient(Config::kRaggedKeys ? least(key, extents.size_k - 1) : key, 2);
    return padded(biases, packet_at<2, Config::kRaggedKeys>(batch, least(query, extents.rows - 1),
                                                            packet, extents.size_k));
  }
};

// A thread for each packet of the results.
template <class Config, class Results>
KS_INLINE void join_splits(Tasks tasks, const PartialSoftmaxes<Config>& partials,
                           Exponential weight, const Results& results) {
  constexpr int kPackets = PartialSoftmaxes<Config>::kPackets;
  const Index item = Index(tasks.block) * Config::kBlock + tasks.thread;
  const Index query = quotient(item, kPackets), rows = partials.extents.rows;
  if (query >= partials.extents.batches * rows) return;
  partials.join(quotient(query, rows), residue(query, rows), int(residue(item, kPackets)), weight,
                results);
}

// The queries, keys and values in shared memory, and a warp's two products of them.
template <class Config, class Queries, class Keys, class Values>
class AttentionTiles {
  static constexpr int kBlock = Config::kBlock, kWidth = Config::kOperandWidth,
                       kKeys = Config::kKeys;
  static constexpr int kFeatures = Config::kFeatures, kSizeK = Config::kPaddedFeatures;
  static constexpr int kOutputs = Config::kOutputs, kColumns = Config::kPaddedOutputs;
  static constexpr bool kTail = kFeatures % kWidth != 0, kPadded = kFeatures != kSizeK;
  using QueryLoader = TileLoader<kBlock, Config::kRows, kSizeK, true, kWidth,
                                 Ragged<kTail, true, kPadded>, Queries>;
  using KeyLoader = TileLoader<kBlock, kKeys, kSizeK, true, kWidth,
                               Ragged<kTail, Config::kRaggedKeys, kPadded>, Keys>;
  using ValueLoader =
      TileLoader<kBlock, kColumns, kKeys, false, kWidth,
                 Ragged<kOutputs % kWidth != 0, kOutputs != kColumns, Config::kRaggedKeys>, Values>;
  using T = typename KeyLoader::T;

 public:
  static constexpr int kWarpKeys = kKeys / Config::kKeyWarps;
  static constexpr int kStageBytes = KeyLoader::Tile::kBytes + ValueLoader::Tile::kBytes;
  static constexpr int kLastStage = (Config::kStages - 1) * kStageBytes;
  using Scores = WarpProduct<T, Config::kWarpRows, kWarpKeys>;
  using Outputs = WarpProduct<T, Config::kWarpRows, (kOutputs + 31) / 32 * 32>;

  // Where this warp's queries and keys start within the tiles.
  static KS_INLINE int warp_row() {
    return threadIdx.x / kWarp / Config::kKeyWarps * Config::kWarpRows;
  }
  static KS_INLINE int warp_key() { return threadIdx.x / kWarp % Config::kKeyWarps * kWarpKeys; }

  KS_INLINE AttentionTiles(const Extents& extents, Index batch, Index end, const Queries& queries,
                           const Keys& keys, const Values& values)
      : end_(end),
        query_loader_(queries, query_tile(), batch, extents.rows, kFeatures),
        key_loader_(keys, shared_memory, batch, extents.size_k, kFeatures),
        value_loader_(values, value_tile(), batch, kOutputs, extents.size_k),
        queries_(query_tile(), warp_row()),
        keys_(shared_memory, warp_key()),
        values_(value_tile() + warp_key() * ValueLoader::Tile::kPitch, 0) {}

  // Fills the ring, but for the last stage's values.
  KS_INLINE void start(Index top, Index begin) {
    query_loader_.fetch(top, 0, 0);
    query_loader_.put(0);
#pragma unroll 1
    for (int stage = 0; stage < Config::kStages; ++stage) {
      load_keys(begin + stage * kKeys, stage * kStageBytes);
      if (stage + 1 < Config::kStages) load_values(begin + stage * kKeys, stage * kStageBytes);
    }
    if constexpr (Config::kHoldsQueries) {
      await_tile();
      for_constants<kSlices>([&](auto i) KS_LAMBDA {
        held_[decltype(i)::kValue] = query_slice<decltype(i)::kValue>();
      });
    }
  }

  KS_INLINE void load_keys(Index first, int stage) {
    load_tile(key_loader_, first, 0, stage, first < end_);
  }
  KS_INLINE void load_values(Index first, int stage) {
    load_tile(value_loader_, 0, quotient(first, kKeys), stage, first < end_);
  }

  // The oldest that is on its way. The one before it may then be overwritten.
  static KS_INLINE void await_tile() {
    await_copies<2 * Config::kStages - 2>();
    __syncthreads();  // All threads' parts of it.
  }

  KS_INLINE Scores scores(int stage) const {
    Scores products;
    if constexpr (kOnTensorCores<T>) {
      for_constants<kSlices>([&](auto i) KS_LAMBDA {
        constexpr int kSlice = decltype(i)::kValue;
        products.template add_fragments<16 * kSlice>(
            Config::kHoldsQueries ? held_[kSlice] : query_slice<kSlice>(), keys_, stage);
      });
    } else {
      products.add_tiles(queries_, keys_, 0, stage);
    }
    return products;
  }

  KS_INLINE void add_values(const Scores& weights, int stage, Outputs& outputs) const {
    outputs.add_sums(weights.sums, values_, stage);
  }

 private:
  static constexpr int kSlices = (kFeatures + 15) / 16;

  static KS_INLINE char* value_tile() { return shared_memory + KeyLoader::Tile::kBytes; }
  // Queries that move on to registers wait where the last stage's values will be.
  static KS_INLINE char* query_tile() {
    return (Config::kHoldsQueries ? value_tile() : shared_memory + kStageBytes) + kLastStage;
  }

  template <int Slice>
  KS_INLINE auto query_slice() const {
    return queries_.template fragments<Config::kWarpRows, 16 * Slice>(0);
  }

  template <class Loader>
  static KS_INLINE void load_tile(Loader& loader, Index first, Index step, int stage, bool exists) {
    if constexpr (Loader::kCopies) {
      loader.fetch(first, step, stage, exists);
    } else if (exists) {
      loader.fetch(first, step, stage);
      loader.put(stage);
    }
    commit_copies();
  }

  Index end_;
  QueryLoader query_loader_;
  KeyLoader key_loader_;
  ValueLoader value_loader_;
  TileReader<typename QueryLoader::Tile, true> queries_;
  TileReader<typename KeyLoader::Tile, false> keys_;
  TileReader<typename ValueLoader::Tile, false> values_;
  SliceOf<Config::kWarpRows> held_[kSlices];
};

template <class Config, class Queries, class Keys, class Values, class Biases, class Scale,
          class Capped, class Results>
KS_INLINE void attention(Tasks tasks, Phase phase, const Extents& extents, const Queries& queries,
                         const Keys& keys, const Values& values, const Biases& biases,
                         const Scale& scale, const Capped& capped, const Results& results) {
  using Tiles = AttentionTiles<Config, Queries, Keys, Values>;
  constexpr int kKeys = Config::kKeys, kDown = Config::kWarpRows / 16;
  const Scoring<Config, Biases, Capped> scoring{extents, biases, capped,
                                                lane(scale(Packet<1, true>{}), 0)};
  const Exponential weight = scoring.weight();
  const PartialSoftmaxes<Config> partials{extents, phase.scratch};
  if constexpr (Config::kSplits > 1) {
    if (phase.number > 0) return join_splits(tasks, partials, weight, results);
  }

  // The last queries see the most keys, so they start first.
  const Index count = ceil_quotient(extents.rows, Config::kRows);
  const int split = tasks.block % Config::kSplits;
  const Index batch = quotient(tasks.block / Config::kSplits, count);
  const Index top = (count - 1 - residue(tasks.block / Config::kSplits, count)) * Config::kRows;
  const Index own = top + Tiles::warp_row(), row = own + tasks.thread % kWarp / 4;
  KeyRange<Config> range(split, scoring.seen_by(top + Config::kRows - 1));
  if constexpr (!kIsSame<Biases, None>) {
    range.trim([&](Index first) KS_LAMBDA {
      return __syncthreads_or(
          sees_any<Config, 2>(biases, extents, batch, top, first, tasks.thread, Config::kBlock));
    });
  }

  Tiles tiles(extents, batch, range.end, queries, keys, values);
  tiles.start(top, range.begin);
  typename Tiles::Outputs outputs;
  RunningSoftmax softmax[kDown];
  int ready = 0, spent = Tiles::kLastStage;
#pragma unroll 1
  for (Index begin = range.begin; begin < range.end; begin += kKeys) {
    tiles.await_tile();
    tiles.load_values(begin + (Config::kStages - 1) * kKeys, spent);
    auto scores = tiles.scores(ready);
    tiles.await_tile();
    tiles.load_keys(begin + Config::kStages * kKeys, ready);
    KS_UNROLL
    for (int i = 0; i < kDown; ++i) {
      scoring.finish(scores.sums[i], batch, row + 16 * i, begin + Tiles::warp_key());
      softmax[i].add(weight, scores.sums[i], outputs.sums[i]);
    }
    tiles.add_values(scores, ready, outputs);
    spent = ready;
    ready = ready == Tiles::kLastStage ? 0 : ready + Tiles::kStageBytes;
  }
  await_copies<0>();
  __syncthreads();  // The outputs leave through the stages.

  if constexpr (Config::kKeyWarps > 1) {
    if (!join_warps<Config::kKeyWarps>(shared_memory, weight, softmax[0], outputs.sums[0])) return;
  }
  KS_UNROLL
  for (int i = 0; i < kDown; ++i) {
    if constexpr (Config::kSplits == 1) softmax[i].normalise(outputs.sums[i]);
    KS_UNROLL
    for (int half = 0; Config::kSplits > 1 && half < 2; ++half) {
      const Index query = row + 16 * i + 8 * half;
      const float32 total = softmax[i].total_of(half);
      if (tasks.thread % 4 == 0 && query < extents.rows)
        partials.put_weights(split, batch, query, softmax[i].base[half], total);
    }
  }
  outputs.for_each_packet(shared_memory, [&](int line, int column, const auto& total) KS_LAMBDA {
    if (own + line >= extents.rows || column >= Config::kOutputs) return;
    if constexpr (Config::kSplits > 1) {
      partials.put_sums(split, batch, own + line, column / 4, total);
    } else {
      results(packet_at<4, Config::kTail>(batch, own + line, column / 4, Config::kOutputs), total);
    }
  });
}

}  // namespace ks
