// A few vectors times a matrix that is stored across its lines, on the CPU. A first launch stages
// the vectors. In the second, a task is a panel of columns, whose totals and groups stay in the
// first cache.
#pragma once

#include "cpu/schedule/kernel.h"

#include "common/schedule/column_step.h"

namespace ks {

template <class Config, class Vectors, class Selector, class Levels, class Groups, class Weight,
          class Rows, class Columns, class Results>
KS_INLINE void column_gemv(Tasks tasks, Phase phase, const Extents& extents, const Vectors& vectors,
                           const Selector& selector, const Levels& levels, const Groups& groups,
                           const Weight& weight, const Rows& plain_rows,
                           const Columns& plain_columns, const Results& results) {
  constexpr int kWidth = Config::kWidth, kVectors = Config::kVectors, kStep = Config::kStep;
  constexpr int kPackets = Config::kPanel / kWidth;
  constexpr bool kSelects = Config::kSelectable > 0;
  constexpr int kStaged =
      kVectors + kSelects;  // At each place in K: the vectors, and then the selector.
  using T = ElementOf<Vectors, 1>;
  const Index blocks = ceil_quotient(extents.rows, kVectors);
  const auto staged = [&](Index block, Index k) KS_LAMBDA {
    return static_cast<T*>(phase.scratch) + (block * extents.size_k + k) * kStaged;
  };

  if (phase.number == 0) {
    for (Index block = tasks.begin; block < tasks.end; ++block) {
      for (int v = 0; v < kVectors; ++v) {
        const Index row = least(residue(block, blocks) * kVectors + v, extents.rows - 1);
        for (Index k = 0; k < extents.size_k; ++k)
          store(staged(block, k) + v, vectors(Packet<1, true>{row, quotient(block, blocks), k}));
      }
      if constexpr (kSelects) {
        for (Index k = 0; k < extents.size_k; ++k)
          store(staged(block, k) + kVectors,
                bitcast<T>(selector(Packet<1, true>{0, quotient(block, blocks), k})));
      }
    }
    return;
  }

  const CheckedResults<Rows, Columns, Results> finish{
      Config::kScaled ? kHeadroom : 1, extents.size_k, plain_rows, plain_columns, results};
  const Index panels = ceil_quotient(extents.columns, Config::kPanel);
  for (Index task = tasks.begin; task < tasks.end; ++task) {
    const Index block = quotient(task, panels), batch = quotient(block, blocks);
    const Index first = residue(task, panels) * kPackets;
    const int packets = int(least(ceil_quotient(extents.columns, kWidth) - first, kPackets));
    const auto at = [&](Index line, int packet) KS_LAMBDA {
      return packet_at<kWidth, Config::kTail>(batch, line, first + packet, extents.columns);
    };
    Vec<T, kWidth> totals[kPackets][kVectors] = {};
    decltype(group_at(groups, at(0, 0))) held[kSelects ? Config::kSelectable : 1][kPackets];
    const auto hold = [&](int slot, Index line) KS_LAMBDA {
      for (int packet = 0; packet < packets; ++packet)
        held[slot][packet] = group_at(groups, at(line, packet));
    };
    for (int number = 0; number < Config::kSelectable; ++number) hold(number, number);
    for (Index k = 0; k < extents.size_k; k += kStep) {
      if (!kSelects && k % Config::kGroup == 0) hold(0, k);
      const int length = Config::kRagged ? int(least(extents.size_k - k, kStep)) : kStep;
      const T* const x = staged(block, k);
      const auto input = [x](int i, int v) KS_LAMBDA { return x[i * kStaged + v]; };
      for (int packet = 0; packet < packets; ++packet) {
        const auto place = at(k, packet);
        const auto group = [&](int i) KS_LAMBDA -> const auto& {
          return held[kSelects ? detail::read<int32>(x + i * kStaged + kVectors) : 0][packet];
        };
        if (length == kStep && !place.is_tail()) {
          add_column_step<Config>(place.as_whole(), kStep, levels, weight, group, input,
                                  totals[packet]);
        } else if constexpr (Config::kRagged || Config::kTail) {
          add_column_step<Config>(place, length, levels, weight, group, input, totals[packet]);
        }
      }
    }
    const Index top = residue(block, blocks) * kVectors;
    for (int v = 0; v < least(extents.rows - top, kVectors); ++v) {
      for (int packet = 0; packet < packets; ++packet)
        finish(at(top + v, packet), totals[packet][v]);
    }
  }
}

}  // namespace ks
