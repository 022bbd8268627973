// Attention whose keys are shared out among several tasks, which a second launch joins in a fixed
// order. Included after a target's kernel.h.
#pragma once

#include "common/schedule/product.h"

namespace ks {

// The keys of one split: whole tiles, and perhaps none.
template <class Config>
struct KeyRange {
  Index begin, end;

  KS_INLINE KeyRange(int split, Index keys) : begin(0), end(keys) {
    if constexpr (Config::kSplits > 1) {
      const Index share = ceil_quotient(keys, Config::kKeys * Config::kSplits) * Config::kKeys;
      begin = split * share;
      end = least(begin + share, keys);
    }
  }

  // Leaves out the tiles at both ends that no query sees, as in a cache that is partly filled, a
  // sliding window or padding. One tile is always left.
  template <class IsSeen>
  KS_INLINE void trim(const IsSeen& is_seen) {
    constexpr int kKeys = Config::kKeys;
    while (end - begin > kKeys) {
      const Index last = begin + quotient(end - begin - 1, kKeys) * kKeys;
      if (is_seen(last)) break;
      end = last;
    }
    while (end - begin > kKeys && !is_seen(begin)) begin += kKeys;
  }
};

// Whether the biases let a tile of queries from `top` see any of a tile of keys from `first`. It
// looks at every `stride`-th packet from `rank`.
template <class Config, int Width, class Biases>
KS_INLINE bool sees_any(const Biases& biases, const Extents& extents, Index batch, Index top,
                        Index first, int rank, int stride) {
  constexpr int kPackets = Config::kKeys / Width;
  const int count = int(least(extents.rows - top, Config::kRows)) * kPackets;
  for (int i = rank; i < count; i += stride) {
    const auto at = packet_at<Width, Config::kRaggedKeys>(
        batch, top + i / kPackets, quotient(first, Width) + i % kPackets, extents.size_k);
    if (at.count > 0 && any(within(at, ne(biases(at), extreme<float32, Width, false>()))))
      return true;
  }
  return false;
}

// For each split and query, scratch memory holds the weighted sum of the values, and then in one
// more packet the score against which the weights were taken, and their total.
template <class Config>
class PartialSoftmaxes {
  static constexpr int kWidth = Config::kWidth, kAlign = 16;
  using Sums = Vec<float32, kWidth>;

 public:
  static constexpr int kPackets = (Config::kOutputs + kWidth - 1) / kWidth;

  const Extents& extents;
  void* scratch;

  KS_INLINE void put_sums(int split, Index batch, Index row, int packet, const Sums& sums) const {
    store<kAlign>(place(split, batch, row, packet), sums);
  }

  KS_INLINE void put_weights(int split, Index batch, Index row, float32 greatest,
                             float32 total) const {
    float32* const to = place(split, batch, row, kPackets);
    to[0] = greatest;
    to[1] = total;
  }

  // `weight(d)` is that of a score d above another. With no key to see, a query gives zeros.
  template <class Weight, class Results>
  KS_INLINE void join(Index batch, Index row, int packet, Weight weight,
                      const Results& results) const {
    const float32 never = lane(extreme<float32, 1, false>(), 0);
    float32 greatest = never;
    for (int split = 0; split < Config::kSplits; ++split) {
      const float32 own = *place(split, batch, row, kPackets);
      greatest = own > greatest ? own : greatest;
    }
    Sums sums{};
    float32 total = 0;
    for (int split = 0; split < Config::kSplits; ++split) {
      const float32* const own = place(split, batch, row, kPackets);
      const float32 share = weight(own[0] - (greatest == never ? 0 : greatest));
      total += share * own[1];
      sums = multiply_add(load<kWidth, kAlign>(place(split, batch, row, packet)),
                          splat<float32, kWidth>(share), sums);
    }
    results(packet_at<kWidth, Config::kTail>(batch, row, packet, Config::kOutputs),
            mul(sums, splat<float32, kWidth>(total == 0 ? 0 : 1 / total)));
  }

 private:
  KS_INLINE float32* place(int split, Index batch, Index row, int packet) const {
    const Index entry = (batch * extents.rows + row) * Config::kSplits + split;
    return static_cast<float32*>(scratch) + (entry * (kPackets + 1) + packet) * kWidth;
  }
};

}  // namespace ks
