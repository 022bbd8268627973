// A few vectors times a matrix that is stored across its lines, on the CPU. A first launch stages
// the vectors. In the second, a task is a panel of columns, whose totals stay in the first cache.
#pragma once

#include "cpu/schedule/kernel.h"

#include "common/schedule/product.h"

namespace ks {

template <class Config, class Vectors, class Codes, class Scales, class Offsets>
class ColumnGemv {
  static constexpr int kWidth = Config::kWidth, kVectors = Config::kVectors;
  static constexpr int kStep = Config::kUnroll;
  static constexpr int kStagedStep = (kStep + 1) * kVectors;  // The vectors, and then their sums.

  using T = ElementOf<Vectors, 1>;
  using Sums = Vec<T, kWidth>;

 public:
  const Extents& extents;
  void* scratch;
  const Vectors& vectors;
  const Codes& codes;
  const Scales& scales;
  const Offsets& offsets;

  KS_INLINE void stage(Index block) const {
    for (int v = 0; v < kVectors; ++v) {
      const Index row = least(residue(block, blocks()) * kVectors + v, extents.rows - 1);
      for (Index step = 0; step < steps(); ++step) {
        T* const to = staged(block, step) + v;
        Vec<T, 1> sum{};
        for (int i = 0; i < least(extents.depth - step * kStep, kStep); ++i) {
          const auto x = vectors(Packet<1, true>{row, quotient(block, blocks()), step * kStep + i});
          store(to + i * kVectors, x);
          sum = add(sum, x);
        }
        store(to + kStep * kVectors, sum);
      }
    }
  }

  template <class Results>
  KS_INLINE void multiply(Index block, Index first, const Results& results) const {
    const Index batch = quotient(block, blocks());
    const int packets = int(ceil_quotient(least(extents.columns - first, Config::kPanel), kWidth));
    const auto at = [&](Index line, int packet) KS_LAMBDA {
      return packet_at<kWidth, Config::kTail>(batch, line, quotient(first, kWidth) + packet,
                                              extents.columns);
    };
    Sums totals[Config::kPanel / kWidth][kVectors];
    for (int packet = 0; packet < packets; ++packet) {
      KS_UNROLL
      for (Sums& total : totals[packet]) total = Sums{};
    }
    for (Index step = 0; step < steps(); ++step) {
      const int length = Config::kRagged ? int(least(extents.depth - step * kStep, kStep)) : kStep;
      for (int packet = 0; packet < packets; ++packet) {
        const auto place = at(step * kStep, packet);
        if (length == kStep && !place.is_tail()) {
          sum_step<true>(place.as_whole(), kStep, staged(block, step), totals[packet]);
        } else if constexpr (Config::kRagged || Config::kTail) {
          sum_step<false>(place, length, staged(block, step), totals[packet]);
        }
      }
    }
    const Index top = residue(block, blocks()) * kVectors;
    for (int v = 0; v < least(extents.rows - top, kVectors); ++v) {
      for (int packet = 0; packet < packets; ++packet)
        results(at(top + v, packet), totals[packet][v]);
    }
  }

 private:
  KS_INLINE Index blocks() const { return ceil_quotient(extents.rows, kVectors); }
  KS_INLINE Index steps() const { return ceil_quotient(extents.depth, kStep); }

  KS_INLINE T* staged(Index block, Index step) const {
    return static_cast<T*>(scratch) + (block * steps() + step) * kStagedStep;
  }

  template <bool Unrolled, class At>
  KS_INLINE void sum_step(const At& at, int length, const T* x, Sums (&totals)[kVectors]) const {
    Sums sums[kVectors] = {};
    const auto add_line = [&](int i) KS_LAMBDA {
      At below = at;
      below.line += i;
      const Sums weights = codes(below);
      KS_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        sums[v] = multiply_add(weights, splat<T, kWidth>(x[i * kVectors + v]), sums[v]);
      }
    };
    if constexpr (Unrolled) {
      KS_UNROLL
      for (int i = 0; i < kStep; ++i) add_line(i);
    } else {
      for (int i = 0; i < length; ++i) add_line(i);
    }
    KS_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      if constexpr (kIsSame<Scales, None>) {
        totals[v] = add(sums[v], totals[v]);
      } else {
        totals[v] = multiply_add(sums[v], scales(at), totals[v]);
      }
      if constexpr (!kIsSame<Offsets, None>) {
        totals[v] = multiply_add(splat<T, kWidth>(x[kStep * kVectors + v]), offsets(at), totals[v]);
      }
    }
  }
};

template <class Config, class Vectors, class Codes, class Scales, class Offsets, class Results>
KS_INLINE void column_gemv(Tasks tasks, Phase phase, const Extents& extents, const Vectors& vectors,
                           const Codes& codes, const Scales& scales, const Offsets& offsets,
                           const Results& results) {
  const ColumnGemv<Config, Vectors, Codes, Scales, Offsets> work{extents, phase.scratch, vectors,
                                                                 codes,   scales,        offsets};
  const Index panels = ceil_quotient(extents.columns, Config::kPanel);
  for (Index task = tasks.begin; task < tasks.end; ++task) {
    if (phase.number == 0) {
      work.stage(task);
    } else {
      work.multiply(quotient(task, panels), residue(task, panels) * Config::kPanel, results);
    }
  }
}

}  // namespace ks
