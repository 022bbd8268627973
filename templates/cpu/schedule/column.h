// Reductions across contiguous memory on the CPU. A task is a packet of columns, over all lines or
// a part of them. Neighbouring tasks are side by side, so that each line is read as a stream.
#pragma once

#include "cpu/schedule/kernel.h"

#include "common/schedule/sweep.h"

namespace ks {

template <class Config>
struct ColumnTeam {
  static constexpr int kSize = 1;
  static constexpr int kTotalLanes = Config::kWidth;
  static constexpr int rank = 0;
  static constexpr bool live = true;

  Index id, count, steps;
  Packet<Config::kWidth, !Config::kTail> columns;

  template <class F>
  KS_INLINE void walk(Span span, F& f) const {
    const auto walk_down = [&](auto at) KS_LAMBDA {
      unrolled(Indices<Config::kUnroll>{}, span.begin, span.end, [&](Index line) KS_LAMBDA {
        at.line = line;
        at.slot = int(line);
        f(at);
      });
    };
    visit(columns, walk_down);
  }

  template <class F>
  KS_INLINE void walk_together(Span span, F& f) const {
    walk(span, f);
  }

  template <int Id, class Combiner, class V>
  KS_INLINE V combine(Combiner, const V& v) const {
    return v;
  }

  template <int Id, class Combiner, class T, int N>
  KS_INLINE Prefix<T, N, N> scan(Combiner, const Vec<T, N>& v) const {
    return {v, v};
  }
};

template <class Config>
using ColumnSweep = Sweep<Config, ColumnTeam<Config>>;

template <class Config, class F>
KS_INLINE void for_each_column(Tasks tasks, Index lines,
                               Lattice<Config::kWidth, Config::kTail> lattice, Split split, F f) {
  for (Index task = tasks.begin; task < tasks.end; ++task) {
    const Index part = Config::kSplit ? quotient(task, lattice.size()) : 0;
    const Index item = task - part * lattice.size();
    const auto at = lattice.at(0, item);
    ColumnSweep<Config> sweep({item, lattice.size(), lines, at}, split, part);
    f(sweep, at);
  }
}

}  // namespace ks
