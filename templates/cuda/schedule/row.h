// Reductions along contiguous memory on CUDA. Config::kTeam neighbouring threads share a row: part
// of a warp, which needs only shuffles, or several warps, which meet in shared memory.
#pragma once

#include "cuda/schedule/team.h"

namespace ks {

template <class Config>
struct RowTeam {
  static constexpr int kSize = Config::kTeam;
  static constexpr int kTotalLanes = 1;
  static constexpr int kInWarp = kSize < kWarp ? kSize : kWarp;
  static constexpr int kWarps = kSize / kInWarp;

  Index id, count, steps;
  Lattice<Config::kWidth, Config::kTail> lattice;
  int rank;
  bool live;

  template <class F>
  KS_INLINE void walk(Span span, F& f) const {
    for_each_step<Config, false>(
        span, rank, [&](Index step, int slot) KS_LAMBDA { visit(lattice.at(id, step, slot), f); });
  }

  template <class F>
  KS_INLINE void walk_together(Span span, F& f) const {
    if (steps == 0) return;
    for_each_step<Config, true>(span, rank, [&](Index step, int slot) KS_LAMBDA {
      const auto at = lattice.at(id, least(step, steps - 1), slot);
      f(Packet<Config::kWidth, false>{id, at.segment, at.packet, step < span.end ? at.count : 0,
                                      slot});
    });
  }

  template <int Id, class Combiner, class T, int N>
  KS_INLINE Vec<T, 1> combine(Combiner op, const Vec<T, N>& v) const {
    const Vec<T, 1> in_warp = butterfly<kInWarp>(op, reduce_lanes(v, op));
    if constexpr (kWarps == 1) {
      return in_warp;
    } else {
      const T* const totals = share<Id>(in_warp, 0);
      return butterfly<kWarps>(op, splat<T, 1>(totals[rank % kWarps]));
    }
  }

  template <int Id, class Combiner, class T, int N>
  KS_INLINE Prefix<T, N, 1> scan(Combiner op, const Vec<T, N>& v) const {
    const Vec<T, 1> identity = Combiner::template identity<T, 1>();
    const auto own = scan_lanes(op, v, Indices<N>{});
    Vec<T, 1> running = splat<T, 1>(lane(own, N - 1));
    KS_UNROLL
    for (int distance = 1; distance < kInWarp; distance *= 2) {
      const auto earlier = shuffle_up(running, distance);
      if (rank % kInWarp >= distance) running = op(earlier, running);
    }
    Vec<T, 1> before = shuffle_up(running, 1);
    if (rank % kInWarp == 0) before = identity;

    Vec<T, 1> total = identity;
    if constexpr (kWarps == 1) {
      total = shuffle_from(running, threadIdx.x % kWarp | (kInWarp - 1));
    } else {
      const T* const totals = share<Id>(running, kWarp - 1);
      for (int warp = 0; warp < kWarps; ++warp) {
        if (warp == rank / kWarp) before = op(total, before);
        total = op(total, splat<T, 1>(totals[warp]));
      }
      __syncthreads();  // The next step writes the same cells.
    }
    return {op(broadcast<N>(before), own), total};
  }

 private:
  // Each of `Threads` neighbours ends with the combination of all their values.
  template <int Threads, class Combiner, class T>
  static KS_INLINE Vec<T, 1> butterfly(Combiner op, Vec<T, 1> v) {
    KS_UNROLL
    for (int distance = Threads / 2; distance > 0; distance /= 2)
      v = op(v, shuffle_xor(v, distance));
    return v;
  }

  // The values of thread `from` of each of the team's warps.
  template <int Id, class T>
  KS_INLINE const T* share(const Vec<T, 1>& v, int from) const {
    __shared__ T cells[Config::kBlock / kWarp];
    if (rank % kWarp == from) cells[threadIdx.x / kWarp] = lane(v, 0);
    __syncthreads();
    return cells + threadIdx.x / kSize * kWarps;
  }
};

template <class Config>
using RowSweep = Sweep<Config, RowTeam<Config>>;

template <class Config, class F>
KS_INLINE void for_each_row(Tasks tasks, Index rows, Lattice<Config::kWidth, Config::kTail> lattice,
                            Split split, F f) {
  constexpr int kTeams = Config::kBlock / Config::kTeam;
  const Index task = Index(tasks.block) * kTeams + (kTeams == 1 ? 0 : tasks.thread / Config::kTeam);
  // For constant sizes the first test folds, and with it a branch around each packet.
  const bool live = residue(rows * split.active, kTeams) == 0 || task < rows * split.active;
  const Index row = live ? quotient(task, split.active) : 0;
  const int rank = tasks.thread % Config::kTeam;
  RowSweep<Config> sweep({row, rows, lattice.size(), lattice, rank, live}, split,
                         residue(task, split.active));
  f(sweep, Packet<1, true>{row, 0, 0});
}

}  // namespace ks
