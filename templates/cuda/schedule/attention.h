// Attention on CUDA. A block takes a tile of queries through the keys, a tile at a time, and each
// warp has 16 of the queries. Scores never leave the registers: one product's sums are laid out as
// the next one's left factor. The values load behind the first product, and the next keys behind
// the second. If there are too few queries to fill the device, several blocks share their keys.
#pragma once

#include "cuda/schedule/tile_loader.h"
#include "cuda/schedule/warp_product.h"

#include "common/schedule/key_splits.h"

namespace ks {

constexpr float32 kLog2OfE = 1.44269504f;

KS_INLINE float32 quick_exp2(float32 x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// A thread's share in the softmax of two queries, over the keys so far. Biased scores stay in
// natural units, because a mask of the least float32 would overflow in powers of two.
template <bool InPowersOfTwo>
struct RunningSoftmax {
  float32 greatest[2] = {never(), never()};
  float32 total[2] = {};  // Of the thread's own columns.

  static KS_INLINE float32 never() { return __uint_as_float(0xff800000); }
  static KS_INLINE float32 weight(float32 below) {
    return quick_exp2(InPowersOfTwo ? below : below * kLog2OfE);
  }

  // Turns scores into weights, and fades the outputs that were weighed by an earlier maximum. A NaN
  // needs no place in the maximum: it reaches the results through its weight.
  template <int Keys, int Outputs>
  KS_INLINE void add(Vec<float32, 4> (&scores)[Keys], Vec<float32, 4> (&outputs)[Outputs]) {
    KS_UNROLL
    for (int half = 0; half < 2; ++half) {
      float32 top = greatest[half];
      KS_UNROLL
      for (int j = 0; j < 2 * Keys; ++j) top = fmaxf(top, scores[j / 2].regs[2 * half + j % 2]);
      top = fmaxf(top, __shfl_xor_sync(~0u, top, 1));
      top = fmaxf(top, __shfl_xor_sync(~0u, top, 2));
      const float32 shift = top == never() ? 0 : top;
      const float32 fading = weight(greatest[half] - shift);
      greatest[half] = top;
      total[half] *= fading;
      KS_UNROLL
      for (int j = 0; j < 2 * Keys; ++j) {
        float32& score = scores[j / 2].regs[2 * half + j % 2];
        total[half] += score = weight(score - shift);
      }
      KS_UNROLL
      for (int j = 0; j < 2 * Outputs; ++j) outputs[j / 2].regs[2 * half + j % 2] *= fading;
    }
  }

  // Over all the columns. The whole warp calls it.
  KS_INLINE float32 total_of(int half) const {
    const float32 sum = total[half] + __shfl_xor_sync(~0u, total[half], 1);
    return sum + __shfl_xor_sync(~0u, sum, 2);
  }

  template <int Outputs>
  KS_INLINE void normalise(Vec<float32, 4> (&outputs)[Outputs]) const {
    KS_UNROLL
    for (int half = 0; half < 2; ++half) {
      const float32 sum = total_of(half);
      const float32 share = sum == 0 ? 0 : 1 / sum;
      KS_UNROLL
      for (int j = 0; j < 2 * Outputs; ++j) outputs[j / 2].regs[2 * half + j % 2] *= share;
    }
  }
};

// Scales the products of the thread's queries, `row` and `row + 8`, with the keys from `begin`.
template <class Config, class Biases, int Blocks>
KS_INLINE void finish_scores(Vec<float32, 4> (&scores)[Blocks], float32 scale, const Biases& biases,
                             const Extents& extents, Index batch, Index row, Index begin) {
  const Index first = begin + threadIdx.x % 4 * 2;
  KS_UNROLL
  for (int j = 0; j < Blocks; ++j) {
    if constexpr (kIsSame<Biases, None>) {
      scores[j] = mul(scores[j], splat<float32, 4>(scale * kLog2OfE));
    } else {
      const Index packet = quotient(
          Config::kRaggedKeys ? least(first + 8 * j, extents.depth - 1) : first + 8 * j, 2);
      const auto of = [&](Index query) KS_LAMBDA {
        return padded(biases, packet_at<2, Config::kRaggedKeys>(
                                  batch, least(query, extents.rows - 1), packet, extents.depth));
      };
      scores[j] = fma(scores[j], splat<float32, 4>(scale), join(of(row), of(row + 8)));
    }
  }
  const auto seen_by = [&](Index query) KS_LAMBDA {
    return Config::kCausal ? least(query + 1, extents.depth) : extents.depth;
  };
  if ((Config::kCausal || Config::kRaggedKeys) && begin + Config::kKeys > seen_by(row)) {
    KS_UNROLL
    for (int i = 0; i < 4 * Blocks; ++i) {
      if (i / 4 * 8 + i % 2 >= seen_by(row + i % 4 / 2 * 8) - first)
        scores[i / 4].regs[i % 4] = RunningSoftmax<true>::never();
    }
  }
}

template <class Loader>
KS_INLINE void load_tile(Loader& loader, Index first, Index step) {
  loader.fetch(first, step, 0);
  loader.put(0);
  commit_copies();
}

KS_INLINE void await_tiles() {
  await_copies<0>();
  __syncthreads();
}

// A thread for each packet of the results.
template <class Config, class Softmax, class Results>
KS_INLINE void join_splits(Tasks tasks, const PartialSoftmaxes<Config>& partials,
                           const Results& results) {
  constexpr int kPackets = PartialSoftmaxes<Config>::kPackets;
  const Index item = Index(tasks.block) * Config::kBlock + tasks.thread;
  const Index query = quotient(item, kPackets), rows = partials.extents.rows;
  if (query >= partials.extents.batches * rows) return;
  partials.join(
      quotient(query, rows), residue(query, rows), int(residue(item, kPackets)),
      [](float32 below) KS_LAMBDA { return Softmax::weight(below); }, results);
}

template <class Config, class Queries, class Keys, class Values, class Biases, class Scale,
          class Results>
KS_INLINE void attention(Tasks tasks, Phase phase, const Extents& extents,
                         const Queries& query_packets, const Keys& key_packets,
                         const Values& value_packets, const Biases& biases, const Scale& scale,
                         const Results& results) {
  constexpr int kBlock = Config::kBlock, kWidth = Config::kOperandWidth, kKeys = Config::kKeys;
  constexpr int kFeatures = Config::kFeatures, kDepth = Config::kPaddedFeatures;
  constexpr int kOutputs = Config::kOutputs, kColumns = Config::kPaddedOutputs;
  constexpr bool kTail = kFeatures % kWidth != 0, kPadded = kFeatures != kDepth;
  using QueryLoader = TileLoader<kBlock, Config::kRows, kDepth, true, kWidth,
                                 Ragged<kTail, true, kPadded>, Queries>;
  using KeyLoader = TileLoader<kBlock, kKeys, kDepth, true, kWidth,
                               Ragged<kTail, Config::kRaggedKeys, kPadded>, Keys>;
  using ValueLoader =
      TileLoader<kBlock, kColumns, kKeys, false, kWidth,
                 Ragged<kOutputs % kWidth != 0, kOutputs != kColumns, Config::kRaggedKeys>, Values>;
  using T = typename KeyLoader::T;
  using Softmax = RunningSoftmax<kIsSame<Biases, None>>;

  const PartialSoftmaxes<Config> partials{extents, phase.scratch};
  if constexpr (Config::kSplits > 1) {
    if (phase.number > 0) return join_splits<Config, Softmax>(tasks, partials, results);
  }
  __shared__ __align__(128) char shared[Config::kSharedBytes];
  char* const key_tile = shared + (kIsStorage<T> ? 0 : QueryLoader::Tile::kBytes);
  char* const value_tile = key_tile + KeyLoader::Tile::kBytes;
  // The last queries see the most keys, so they start first.
  const Index tiles = ceil_quotient(extents.rows, Config::kRows);
  const int split = tasks.block % Config::kSplits;
  const Index batch = quotient(tasks.block / Config::kSplits, tiles);
  const Index top = (tiles - 1 - residue(tasks.block / Config::kSplits, tiles)) * Config::kRows;
  const int own = tasks.thread / kWarp * 16;
  KeyRange<Config> range(
      split, Config::kCausal ? least(extents.depth, top + Config::kRows) : extents.depth);
  if constexpr (!kIsSame<Biases, None>) {
    range.trim([&](Index first) KS_LAMBDA {
      return __syncthreads_or(
          sees_any<Config, 2>(biases, extents, batch, top, first, tasks.thread, kBlock));
    });
  }
  QueryLoader query_loader(query_packets, shared, batch, extents.rows, kFeatures);
  KeyLoader key_loader(key_packets, key_tile, batch, extents.depth, kFeatures);
  ValueLoader value_loader(value_packets, value_tile, batch, kOutputs, extents.depth);
  const TileReader<typename QueryLoader::Tile, true> queries(shared, own);
  const TileReader<typename KeyLoader::Tile, false> keys(key_tile, 0);
  const TileReader<typename ValueLoader::Tile, false> values(value_tile, 0);

  load_tile(query_loader, top, 0);
  await_tiles();
  constexpr int kFragments = (kFeatures + 15) / 16;
  uint32 fragments[kFragments][1][4];
  if constexpr (kIsStorage<T>) {
    for_constants<kFragments>([&](auto i) KS_LAMBDA {
      queries.template fragment<0, 16 * decltype(i)::kValue>(0, fragments[decltype(i)::kValue][0]);
    });
    __syncthreads();
  }

  WarpProduct<T, 16, kColumns> outputs;
  Softmax softmax;
  if (range.begin < range.end) load_tile(key_loader, range.begin, 0);
#pragma unroll 1
  for (Index begin = range.begin; begin < range.end; begin += kKeys) {
    await_tiles();
    load_tile(value_loader, 0, quotient(begin, kKeys));
    WarpProduct<T, 16, kKeys> scores;
    if constexpr (kIsStorage<T>) {
      for_constants<kFragments>([&](auto i) KS_LAMBDA {
        scores.template add_fragments<16 * decltype(i)::kValue>(fragments[decltype(i)::kValue],
                                                                keys, 0);
      });
    } else {
      scores.add_tiles(queries, keys, 0);
    }
    await_tiles();
    if (begin + kKeys < range.end) load_tile(key_loader, begin + kKeys, 0);
    finish_scores<Config>(scores.sums[0], lane(scale(Packet<1, true>{}), 0), biases, extents, batch,
                          top + own + tasks.thread % kWarp / 4, begin);
    softmax.add(scores.sums[0], outputs.sums[0]);
    outputs.add_sums(scores.sums[0], values);
  }
  __syncthreads();

  if constexpr (Config::kSplits > 1) {
    KS_UNROLL
    for (int half = 0; half < 2; ++half) {
      const Index row = top + own + tasks.thread % kWarp / 4 + 8 * half;
      const float32 total = softmax.total_of(half);
      if (tasks.thread % 4 == 0 && row < extents.rows)
        partials.put_weights(split, batch, row, softmax.greatest[half], total);
    }
  } else {
    softmax.normalise(outputs.sums[0]);
  }
  outputs.for_each_packet(shared, [&](int row, int column, const auto& total) KS_LAMBDA {
    if (top + own + row >= extents.rows || column >= kOutputs) return;
    if constexpr (Config::kSplits > 1) {
      partials.put_sums(split, batch, top + own + row, column / 4, total);
    } else {
      results(packet_at<4, Config::kTail>(batch, top + own + row, column / 4, kOutputs), total);
    }
  });
}

}  // namespace ks
