// Attention for a few queries on the CPU. They would not fill a register, so features lie along the
// lanes, and keys and values are used where they lie.
#pragma once

#include "cpu/math.h"
#include "cpu/schedule/kernel.h"

#include "common/schedule/key_splits.h"

namespace ks {

template <class Config, class Keys, class Values, class Biases, class Capped>
class Decoding {
  static constexpr int kLanes = Config::kWidth, kRows = Config::kRows, kKeys = Config::kKeys;
  static constexpr int kFeatures = Config::kFeatures, kOutputs = Config::kOutputs;
  static constexpr int kFeaturePackets = (kFeatures + kLanes - 1) / kLanes;
  static constexpr int kOutputPackets = (kOutputs + kLanes - 1) / kLanes;
  // Of the outputs, for each query: as many as stay in registers.
  static constexpr int kRun = (kRows == 3 ? 12 : 8) * (kLanes == 16 ? 2 : 1) / kRows;
  using Sums = Vec<float32, kLanes>;

 public:
  const Extents& extents;
  const Keys& keys;
  const Values& values;
  const Biases& biases;
  float32 scale;
  const Capped& capped;
  Index batch, top;

  // The softmax of each query over the keys so far.
  Sums outputs[kRows][kOutputPackets] = {};
  Sums totals[kRows] = {};
  float32 greatest[kRows] = {};

  static KS_INLINE float32 weight(float32 below) { return lane(exp(all(below)), 0); }

  template <class Queries>
  KS_INLINE void attend(const Queries& query_packets, KeyRange<Config> range) {
    Sums queries[kRows][kFeaturePackets];
    for (int r = 0; r < kRows; ++r) {
      greatest[r] = lane(never(), 0);
      for (int f = 0; f < kFeaturePackets; ++f)
        queries[r][f] = packet_of<kLanes, kFeatures>(query_packets, batch, row(r), f);
    }
    for (Index begin = range.begin; begin < range.end; begin += kKeys) {
      const int count = int(least(range.end - begin, kKeys));
      alignas(64) float32 tile[kRows][kKeys];
      for (int i = 0; i < count; i += kLanes) score(queries, begin, i, tile);
      for (int r = 0; r < kRows; ++r) weigh(r, count, tile[r]);
      for_constants<(kOutputPackets + kRun - 1) / kRun>([&](auto run) KS_LAMBDA {
        add_values<decltype(run)::kValue * kRun>(begin, count, tile);
      });
    }
  }

 private:
  static KS_INLINE Sums all(float32 value) { return splat<float32, kLanes>(value); }
  static KS_INLINE Sums never() { return extreme<float32, kLanes, false>(); }
  KS_INLINE Index row(int r) const { return least(top + r, extents.rows - 1); }

  // For a register of keys, from place `at` of the tile.
  KS_INLINE void score(const Sums (&queries)[kRows][kFeaturePackets], Index begin, int at,
                       float32 (&tile)[kRows][kKeys]) const {
    const Index first = begin + at;
    Sums products[kRows][kLanes];
    for (int i = 0; i < kLanes; ++i) {
      Sums sums[kRows] = {};
      KS_UNROLL
      for (int f = 0; f < kFeaturePackets; ++f) {
        const Sums key =
            packet_of<kLanes, kFeatures>(keys, batch, least(first + i, extents.size_k - 1), f);
        KS_UNROLL
        for (int r = 0; r < kRows; ++r) sums[r] = multiply_add(key, queries[r][f], sums[r]);
      }
      KS_UNROLL
      for (int r = 0; r < kRows; ++r) products[r][i] = sums[r];
    }
    for (int r = 0; r < kRows; ++r) {
      transpose(products[r]);
      Sums scores = products[r][0];
      KS_UNROLL
      for (int i = 1; i < kLanes; ++i) scores = add(scores, products[r][i]);
      scores = mul(scores, all(scale));
      if constexpr (!kIsSame<Capped, None>) scores = capped(Packet<kLanes, true>{}, scores);
      if constexpr (!kIsSame<Biases, None>) {
        scores = add(scores, padded(biases, packet_at<kLanes, Config::kRaggedKeys>(
                                                batch, row(r), first / kLanes, extents.size_k)));
      }
      const Index seen = Config::kCausal ? least(row(r) + 1, extents.size_k) : extents.size_k;
      const auto unmasked = splat<int32, kLanes>(int32(least(seen - first, kLanes)));
      store(tile[r] + at, where(lt(iota<int32, kLanes>(0), unmasked), scores, never()));
    }
  }

  // Turns scores into weights, and fades what was weighed by an earlier maximum.
  KS_INLINE void weigh(int r, int count, float32* scores) {
    Sums tops = all(greatest[r]);
    for (int i = 0; i < count; i += kLanes) tops = maximum(tops, load<kLanes>(scores + i));
    const float32 highest = lane(reduce_lanes(tops, Maximum{}), 0);
    const Sums shift = all(highest == lane(never(), 0) ? 0 : highest);
    const Sums fading = exp(sub(all(greatest[r]), shift));
    greatest[r] = highest;
    totals[r] = mul(totals[r], fading);
    for (Sums& output : outputs[r]) output = mul(output, fading);
    for (int i = 0; i < count; i += kLanes) {
      const Sums weights = exp(sub(load<kLanes>(scores + i), shift));
      totals[r] = add(totals[r], weights);
      store(scores + i, weights);
    }
  }

  // To the run of outputs that starts with packet `First`.
  template <int First>
  KS_INLINE void add_values(Index begin, int count, const float32 (&weights)[kRows][kKeys]) {
    constexpr int kCount = kOutputPackets - First < kRun ? kOutputPackets - First : kRun;
    Sums sums[kRows][kCount] = {};
    for (int i = 0; i < count; ++i) {
      KS_UNROLL
      for (int f = 0; f < kCount; ++f) {
        const Sums value = packet_of<kLanes, kOutputs>(values, batch, begin + i, First + f);
        KS_UNROLL
        for (int r = 0; r < kRows; ++r)
          sums[r][f] = multiply_add(value, all(weights[r][i]), sums[r][f]);
      }
    }
    KS_UNROLL
    for (int i = 0; i < kRows * kCount; ++i) {
      Sums& output = outputs[i / kCount][First + i % kCount];
      output = add(output, sums[i / kCount][i % kCount]);
    }
  }
};

template <class Config, class Queries, class Keys, class Values, class Biases, class Scale,
          class Capped, class Results>
KS_INLINE void decoding(Tasks tasks, Phase phase, const Extents& extents, const Queries& queries,
                        const Keys& keys, const Values& values, const Biases& biases,
                        const Scale& scale, const Capped& capped, const Results& results) {
  using Work = Decoding<Config, Keys, Values, Biases, Capped>;
  constexpr int kLanes = Config::kWidth, kPackets = PartialSoftmaxes<Config>::kPackets;
  const PartialSoftmaxes<Config> partials{extents, phase.scratch};
  const Index tiles = ceil_quotient(extents.rows, Config::kRows);
  for (Index task = tasks.begin; task < tasks.end; ++task) {
    if constexpr (Config::kSplits > 1) {
      if (phase.number > 0) {
        for (int f = 0; f < kPackets; ++f) {
          partials.join(quotient(task, extents.rows), residue(task, extents.rows), f, Work::weight,
                        results);
        }
        continue;
      }
    }
    const int split = int(residue(task, Config::kSplits));
    const Index tile = quotient(task, Config::kSplits);
    const Index batch = quotient(tile, tiles), top = residue(tile, tiles) * Config::kRows;
    const Index seen =
        Config::kCausal ? least(extents.size_k, top + Config::kRows) : extents.size_k;
    Work work{extents, keys, values, biases, lane(scale(Packet<1, true>{}), 0), capped, batch, top};
    KeyRange<Config> range(split, seen);
    if constexpr (!kIsSame<Biases, None>) {
      range.trim([&](Index first) KS_LAMBDA {
        return sees_any<Config, kLanes>(biases, extents, batch, top, first, 0, 1);
      });
    }
    work.attend(queries, range);

    for (int r = 0; r < least(extents.rows - top, Config::kRows); ++r) {
      const float32 total = lane(reduce_lanes(work.totals[r], Sum{}), 0);
      if constexpr (Config::kSplits > 1) {
        partials.put_weights(split, batch, top + r, work.greatest[r], total);
        for (int f = 0; f < kPackets; ++f)
          partials.put_sums(split, batch, top + r, f, work.outputs[r][f]);
      } else {
        const auto share = splat<float32, kLanes>(total == 0 ? 0 : 1 / total);
        for (int f = 0; f < kPackets; ++f) {
          results(packet_at<kLanes, Config::kTail>(batch, top + r, f, Config::kOutputs),
                  mul(work.outputs[r][f], share));
        }
      }
    }
  }
}

}  // namespace ks
