// Reductions along contiguous memory on the CPU. A task is a row, or a part of one.
#pragma once

#include "cpu/schedule/kernel.h"

#include "common/schedule/sweep.h"

namespace ks {

template <class Config>
struct RowTeam {
  static constexpr int kSize = 1;
  static constexpr int kTotalLanes = 1;
  static constexpr int rank = 0;
  static constexpr bool live = true;

  Index id, count, steps;
  Lattice<Config::kWidth, Config::kTail> lattice;

  template <class F>
  KS_INLINE void walk(Span span, F& f) const {
    walk_lattice<Config::kUnroll>(lattice, id, span.begin, span.end, f);
  }

  template <class F>
  KS_INLINE void walk_together(Span span, F& f) const {
    walk(span, f);
  }

  template <int Id, class Combiner, class T, int N>
  KS_INLINE Vec<T, 1> combine(Combiner op, const Vec<T, N>& v) const {
    return reduce_lanes(v, op);
  }

  template <int Id, class Combiner, class T, int N>
  KS_INLINE Prefix<T, N, 1> scan(Combiner op, const Vec<T, N>& v) const {
    const auto inclusive = scan_lanes(op, v, Indices<N>{});
    return {inclusive, splat<T, 1>(lane(inclusive, N - 1))};
  }
};

template <class Config>
using RowSweep = Sweep<Config, RowTeam<Config>>;

template <class Config, class F>
KS_INLINE void for_each_row(Tasks tasks, Index rows, Lattice<Config::kWidth, Config::kTail> lattice,
                            Split split, F f) {
  for (Index task = tasks.begin; task < tasks.end; ++task) {
    const Index row = quotient(task, split.active);
    RowSweep<Config> sweep({row, rows, lattice.size(), lattice}, split, task - row * split.active);
    f(sweep, Packet<1, true>{row, 0, 0});
  }
}

}  // namespace ks
