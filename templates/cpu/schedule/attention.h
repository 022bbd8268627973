// Attention on the CPU. A task takes a tile of queries through the keys, a tile at a time.
//
// Queries lie along the lanes, so the softmax never combines lanes, its weights come out as the
// next product's panel, and neither keys nor values are transposed.
#pragma once

#include "cpu/math.h"
#include "cpu/schedule/panel.h"

namespace ks {

template <class Config, class Queries, class Keys, class Values, class Biases, class Capped>
class Attention {
  using Panels = Panel<Config, float32>;
  using Sums = typename Panels::Sums;
  using Line = typename Panels::Line;
  static constexpr int kLanes = Config::kLanes, kLines = Config::kLines, kKeys = Config::kKeys;
  static constexpr int kRegisters = Config::kRegisters, kPanel = Panels::kRows;
  static constexpr int kFeatures = Config::kFeatures, kOutputs = Config::kOutputs;
  static constexpr int kKeyPitch = (kFeatures + kLanes - 1) / kLanes * kLanes;
  static constexpr int kValuePitch = (kOutputs + 47) / 48 * 48;  // Lanes and lines both divide it.

  // What the biases do to a panel of queries and a tile of keys.
  enum class Mask { kNothing, kAdds, kHides };

  // A panel of queries, and the softmax over the keys so far.
  struct Progress {
    Line queries[kKeyPitch];
    Line outputs[kValuePitch];
    Line greatest, total;
  };

 public:
  const Extents& extents;
  const Queries& queries;
  const Keys& keys;
  const Values& values;
  const Biases& biases;
  float32 scale;
  const Capped& capped;

  template <class Results>
  KS_INLINE void run(Index batch, Index top, const Results& results) const {
    const int rows = int(least(extents.rows - top, Config::kRows));
    const int panels = (rows + kPanel - 1) / kPanel;
    Progress progress[Config::kRows / kPanel];
    for (int p = 0; p < panels; ++p) start(batch, top + p * kPanel, progress[p]);

    alignas(64) float32 key_tile[kKeys][kKeyPitch];
    alignas(64) float32 value_tile[kKeys][kValuePitch];
    for (Index begin = 0; begin < seen_by(top + rows); begin += kKeys) {
      const int count = int(least(seen_by(top + rows) - begin, kKeys));
      bool is_copied = false;
      for (int p = 0; p < panels; ++p) {
        const Index first = top + p * kPanel;
        const int seen = int(least(seen_by(first + kPanel) - begin, count));
        Line added[kIsSame<Biases, None> ? 1 : kKeys];
        const Mask mask = seen > 0 ? read_biases(batch, first, begin, seen, added) : Mask::kHides;
        if (mask == Mask::kHides) continue;
        for (int i = 0; !is_copied && i < (count + kLines - 1) / kLines * kLines; ++i) {
          const Index key = begin + least(i, count - 1);
          copy_line<kFeatures, kKeyPitch>(keys, batch, key, key_tile[i]);
          copy_line<kOutputs, kValuePitch>(values, batch, key, value_tile[i]);
        }
        is_copied = true;
        attend(first, begin, seen, key_tile[0], value_tile[0],
               mask == Mask::kAdds ? added : nullptr, progress[p]);
      }
    }
    for (int p = 0; p < panels; ++p) finish(batch, top + p * kPanel, progress[p], results);
  }

 private:
  static KS_INLINE Sums all(float32 value) { return splat<float32, kLanes>(value); }
  static KS_INLINE Sums never() { return extreme<float32, kLanes, false>(); }
  static KS_INLINE float32* elements(Line* lines) { return reinterpret_cast<float32*>(lines); }

  // How many keys the queries before `end` see.
  KS_INLINE Index seen_by(Index end) const {
    return Config::kCausal ? least(extents.size_k, end) : extents.size_k;
  }

  template <int Length, int Pitch, class F>
  static KS_INLINE void copy_line(const F& f, Index batch, Index line, float32* to) {
    for (int i = 0; i < Pitch; i += kLanes)
      store(to + i, i < Length ? packet_of<kLanes, Length>(f, batch, line, i / kLanes) : Sums{});
  }

  KS_INLINE void start(Index batch, Index first, Progress& progress) const {
    for (int i = 0; i < kFeatures; i += kLanes) {
      Panels::fill(elements(progress.queries + i), [&](int row) KS_LAMBDA {
        return packet_of<kLanes, kFeatures>(queries, batch, least(first + row, extents.rows - 1),
                                            i / kLanes);
      });
    }
    for (int r = 0; r < kRegisters; ++r) {
      for (Line& line : progress.outputs) line[r] = Sums{};
      progress.greatest[r] = never();
      progress.total[r] = Sums{};
    }
  }

  // For the queries from `first`, and `count` keys from `begin`. Most tiles of a mask are all zeros
  // or all hidden, and only the others are turned to lie as the scores do.
  KS_INLINE Mask read_biases(Index batch, Index first, Index begin, int count, Line* added) const {
    if constexpr (kIsSame<Biases, None>) {
      return Mask::kNothing;
    } else {
      Sums tile[kPanel][kKeys / kLanes];
      Vec<uint32, kLanes> shown{}, set{};
      for (int row = 0; row < kPanel; ++row) {
        for (int i = 0; i * kLanes < count; ++i) {
          const auto at =
              packet_at<kLanes, Config::kRaggedKeys>(batch, least(first + row, extents.rows - 1),
                                                     quotient(begin, kLanes) + i, extents.size_k);
          const auto bits = bitcast<uint32>(tile[row][i] = padded(biases, at));
          shown = bitwise_or(shown, bitwise_xor(bits, bitcast<uint32>(never())));
          set = bitwise_or(set, bits);
        }
      }
      if (!any(ne(shown, decltype(shown){}))) return Mask::kHides;
      if (!any(ne(set, decltype(set){}))) return Mask::kNothing;
      for (int i = 0; i * kLanes < count; ++i)
        Panels::fill(elements(added + i * kLanes), [&](int row) KS_LAMBDA { return tile[row][i]; });
      return Mask::kAdds;
    }
  }

  KS_INLINE void attend(Index first, Index begin, int count, const float32* key_tile,
                        const float32* value_tile, const Line* added, Progress& progress) const {
    Line scores[kKeys];
    for (int i = 0; i < count; i += kLines) {
      Panels::template multiply<kKeyPitch, 1>(elements(progress.queries), key_tile + i * kKeyPitch,
                                              kFeatures, true, scores + i);
    }
    for (int r = 0; r < kRegisters; ++r) {
      const int unmasked = Config::kCausal ? int(least(first + r * kLanes - begin, kKeys)) : kKeys;
      Sums greatest = progress.greatest[r];
      for (int i = 0; i < count; ++i) {
        Sums score = mul(scores[i][r], all(scale));
        if constexpr (!kIsSame<Capped, None>) score = capped(Packet<kLanes, true>{}, score);
        if (!kIsSame<Biases, None> && added != nullptr) score = add(score, added[i][r]);
        if (i > unmasked)
          score =
              where(lt(iota<int32, kLanes>(0), splat<int32, kLanes>(i - unmasked)), never(), score);
        scores[i][r] = score;
        // A NaN needs no place in the maximum: it reaches the results through its weight.
        greatest = Sums{reg::max(score.reg(), greatest.reg())};
      }
      const Sums shift = where(eq(greatest, never()), Sums{}, greatest);
      const Sums fading = exp(sub(progress.greatest[r], shift));
      Sums total{};
      for (int i = 0; i < count; ++i)
        total = add(total, scores[i][r] = exp(sub(scores[i][r], shift)));
      for (int f = 0; f < kOutputs; ++f)
        progress.outputs[f][r] = mul(progress.outputs[f][r], fading);
      progress.total[r] = multiply_add(progress.total[r], fading, total);
      progress.greatest[r] = greatest;
    }
    for (int f = 0; f < kOutputs; f += kLines) {
      Panels::template multiply<1, kValuePitch>(elements(scores), value_tile + f, count, false,
                                                progress.outputs + f);
    }
  }

  template <class Results>
  KS_INLINE void finish(Index batch, Index first, Progress& progress,
                        const Results& results) const {
    for (int r = 0; r < kRegisters; ++r) {
      const Sums share =
          where(eq(progress.total[r], Sums{}), Sums{}, div(all(1), progress.total[r]));
      for (int f = 0; f < kOutputs; ++f)
        progress.outputs[f][r] = mul(progress.outputs[f][r], share);
    }
    const int rows = int(least(extents.rows - first, kPanel));
    Panels::template for_each_row<kValuePitch>(
        progress.outputs, rows, kOutputs, [&](int row, int column, const Sums& total) KS_LAMBDA {
          results(packet_at<kLanes, Config::kTail>(batch, first + row, column / kLanes, kOutputs),
                  total);
        });
  }
};

template <class Config, class Queries, class Keys, class Values, class Biases, class Scale,
          class Capped, class Results>
KS_INLINE void attention(Tasks tasks, Phase, const Extents& extents, const Queries& queries,
                         const Keys& keys, const Values& values, const Biases& biases,
                         const Scale& scale, const Capped& capped, const Results& results) {
  const Attention<Config, Queries, Keys, Values, Biases, Capped> work{
      extents, queries, keys, values, biases, lane(scale(Packet<1, true>{}), 0), capped};
  const Index tiles = ceil_quotient(extents.rows, Config::kRows);
  for (Index task = tasks.begin; task < tasks.end; ++task) {
    work.run(quotient(task, tiles), residue(task, tiles) * Config::kRows, results);
  }
}

}  // namespace ks
