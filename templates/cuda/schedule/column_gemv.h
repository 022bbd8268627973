// A few vectors times a matrix that is stored across its lines, on CUDA. Neighbouring threads take
// neighbouring packets of columns, and a team of such threads shares out the steps down them.
#pragma once

#include "cuda/schedule/product.h"

#include "common/schedule/column_step.h"

namespace ks {

template <class Config, class Vectors, class Selector, class Levels, class Groups, class Weight,
          class Rows, class Columns, class Results>
KS_INLINE void column_gemv(Tasks tasks, Phase phase, const Extents& extents, const Vectors& vectors,
                           const Selector& selector, const Levels& levels, const Groups& groups,
                           const Weight& weight, const Rows& plain_rows,
                           const Columns& plain_columns, const Results& results) {
  constexpr int kWidth = Config::kWidth, kVectors = Config::kVectors, kStep = Config::kStep;
  constexpr int kAcross = Config::kAcross, kTeam = Config::kBlock / kAcross;
  constexpr int kColumns = kAcross * kWidth, kWarps = Config::kBlock / kWarp;
  constexpr int kRun = Config::kVectorWidth;
  using T = ElementOf<Vectors, kRun>;

  const CheckedResults<Rows, Columns, Results> finish{
      Config::kScaled ? kHeadroom : 1, extents.size_k, plain_rows, plain_columns, results};
  const SplitKEpilogue<Config, T, 1, false, decltype(finish)> epilogue{extents, phase.scratch,
                                                                       finish};
  if constexpr (Config::kSplits > 1) {
    if (phase.number > 0) return epilogue.add_splits(tasks);
  }
  const int split = tasks.block % Config::kSplits;
  const Index across = ceil_quotient(extents.columns, kColumns);
  const Index down = ceil_quotient(extents.rows, kVectors);
  const Index tile = tasks.block / Config::kSplits, batch = quotient(tile, across * down);
  const Index left = residue(tile, across) * kColumns;
  const Index top = residue(quotient(tile, across), down) * kVectors;
  const int neighbour = tasks.thread % kAcross;
  const Index packet = quotient(left, kWidth) + neighbour;

  const auto columns_at = [&](Index line) KS_LAMBDA {
    return packet_at<kWidth, Config::kTail>(batch, line, packet, extents.columns);
  };
  const bool has_columns = packet * kWidth < extents.columns;

  constexpr bool kSelects = Config::kSelectable > 0;
  using Held = decltype(group_at(groups, columns_at(0)));
  using HeldGroups = Held[kSelects ? Config::kSelectable : 1][kAcross];
  auto& held = shared_as<HeldGroups>();
  if constexpr (kSelects) {
    for (int number = tasks.thread / kAcross; has_columns && number < Config::kSelectable;
         number += kTeam)
      held[number][neighbour] = groups(columns_at(number));
    __syncthreads();
  }

  Vec<T, kWidth> totals[kVectors] = {};
  KS_NO_UNROLL
  for (Index k = Index(split * kTeam + tasks.thread / kAcross) * kStep;
       has_columns && k < extents.size_k; k += kTeam * Config::kSplits * kStep) {
    const auto at = columns_at(k);
    const Held own = kSelects ? Held{} : group_at(groups, at);
    int numbers[kStep];
    const int length = Config::kRagged ? int(least(extents.size_k - k, kStep)) : kStep;
    if constexpr (kSelects) {
      KS_UNROLL
      for (int i = 0; i < kStep && i < length; i += kRun) {
        const auto run = selector(Packet<kRun, true>{0, batch, quotient(k, kRun) + i / kRun});
        KS_UNROLL
        for (int j = 0; j < kRun; ++j) numbers[i + j] = lane(run, j);
      }
    }
    const auto group = [&](int i) KS_LAMBDA {
      if constexpr (kSelects) {
        return held[numbers[i]][neighbour];
      } else {
        return own;
      }
    };
    Vec<T, kRun> runs[kVectors];
    const auto input = [&](int i, int v) KS_LAMBDA {
      if (i % kRun == 0)
        runs[v] = vectors(Packet<kRun, true>{least(top + v, extents.rows - 1), batch,
                                             quotient(k, kRun) + i / kRun});
      return lane(runs[v], i % kRun);
    };
    add_column_step<Config>(at, length, levels, weight, group, input, totals);
  }

  auto* const parts = reinterpret_cast<T(*)[kVectors][kWidth][kAcross]>(
      shared_memory + (kSelects ? sizeof(HeldGroups) : 0));
  KS_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    KS_UNROLL
    for (int other = kAcross; other < kWarp; other *= 2)
      totals[v] = add(totals[v], shuffle_xor(totals[v], other));
    KS_UNROLL
    for (int i = 0; i < kWidth; ++i) {
      if (tasks.thread % kWarp < kAcross)
        parts[tasks.thread / kWarp][v][i][neighbour] = lane(totals[v], i);
    }
  }
  __syncthreads();
  KS_NO_UNROLL
  for (int i = tasks.thread; i < kVectors * kColumns; i += Config::kBlock) {
    const int v = i / kColumns, place = i % kColumns / kAcross;
    Vec<T, 1> total{};
    KS_UNROLL
    for (int warp = 0; warp < kWarps; ++warp)
      total = add(total, splat<T, 1>(parts[warp][v][place][neighbour]));
    const Index column = packet * kWidth + place;
    if (top + v < extents.rows && column < extents.columns)
      epilogue.give(split, batch, top + v, column, total);
  }
}

}  // namespace ks
