// Reductions across contiguous memory on CUDA. Neighbouring threads take neighbouring packets of
// columns, and the Config::kTeam threads that share a packet take turns at its lines.
#pragma once

#include "cuda/schedule/team.h"

namespace ks {

template <class Config>
struct ColumnTeam {
  static constexpr int kSize = Config::kTeam;
  static constexpr int kTotalLanes = Config::kWidth;
  static constexpr int kTeams = Config::kBlock / kSize;

  Index id, count, steps;
  Packet<Config::kWidth, !Config::kTail> columns;
  int rank;
  bool live;

  template <class F>
  KS_INLINE void walk(Span span, F& f) const {
    const auto walk_down = [&](auto at) KS_LAMBDA {
      for_each_step<Config, false>(span, rank, [&](Index line, int slot) KS_LAMBDA {
        at.line = line;
        at.slot = slot;
        f(at);
      });
    };
    visit(columns, walk_down);
  }

  // A scan has a team of one.
  template <class F>
  KS_INLINE void walk_together(Span span, F& f) const {
    walk(span, f);
  }

  template <int Id, class Combiner, class T, int N>
  KS_INLINE Prefix<T, N, N> scan(Combiner, const Vec<T, N>& v) const {
    static_assert(kSize == 1);
    return {v, v};
  }

  template <int Id, class Combiner, class T, int N>
  KS_INLINE Vec<T, N> combine(Combiner op, Vec<T, N> v) const {
    // Threads of a team that lie in one warp meet by shuffles, and the warps in shared memory.
    KS_UNROLL
    for (int distance = kTeams; distance < kApart; distance *= 2)
      v = op(v, shuffle_xor(v, distance));
    if constexpr (kGroups == 1) {
      return v;
    } else {
      // Cells are by group, lane and team, so that neighbouring threads use different banks.
      auto* const cells = scratch<If<(sizeof(T) < 4), int32, T>>();
      const int team = threadIdx.x % kTeams;
      if (threadIdx.x % kApart < kTeams) {
        KS_UNROLL
        for (int i = 0; i < N; ++i)
          cells[threadIdx.x / kApart * kCells + i * kTeams + team] = lane(v, i);
      }
      __syncthreads();
#pragma unroll 1
      for (int cell = threadIdx.x; cell < kCells; cell += Config::kBlock) {
        auto total = splat<T, 1>(T(cells[cell]));
#pragma unroll 4
        for (int group = 1; group < kGroups; ++group)
          total = op(total, splat<T, 1>(T(cells[group * kCells + cell])));
        cells[cell] = lane(total, 0);
      }
      __syncthreads();
      v = generate<T, N>([&](int i) KS_LAMBDA { return T(cells[i * kTeams + team]); });
      __syncthreads();  // The next accumulator writes the same cells.
      return v;
    }
  }

 private:
  // A group is kApart neighbouring threads. After its shuffles it has one result for each column.
  static constexpr int kApart = kTeams < kWarp ? kWarp : kTeams;
  static constexpr int kGroups = Config::kBlock / kApart;
  static constexpr int kCells = kTeams * Config::kWidth;

  template <class Cell>
  static KS_INLINE Cell* scratch() {
    __shared__ Cell cells[kGroups * kCells];
    return cells;
  }
};

template <class Config>
using ColumnSweep = Sweep<Config, ColumnTeam<Config>>;

template <class Config, class F>
KS_INLINE void for_each_column(Tasks tasks, Index lines,
                               Lattice<Config::kWidth, Config::kTail> lattice, Split split, F f) {
  constexpr int kTeams = ColumnTeam<Config>::kTeams;
  const Index blocks_across = ceil_quotient(lattice.size(), kTeams);
  const Index part = Config::kSplit ? quotient(tasks.block, blocks_across) : 0;
  const Index wanted = (tasks.block - part * blocks_across) * kTeams + tasks.thread % kTeams;
  const Index item = least(wanted, lattice.size() - 1);
  const auto at = lattice.at(0, item);
  const int rank = tasks.thread / kTeams;
  ColumnSweep<Config> sweep({item, lattice.size(), lines, at, rank, wanted == item}, split, part);
  f(sweep, at);
}

}  // namespace ks
