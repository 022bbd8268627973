// A few vectors times a quantised matrix whose lines run along K, on the CPU. A first
// launch stages the vectors in the order of the codes. In the second, a task is a panel of lines.
#pragma once

#include "cpu/schedule/codes.h"

#include "common/schedule/code_tile.h"

namespace ks {

// One step of the vectors. For each packet it has four registers of floats, or else a register each
// of bytes, of their scales and of their sums, of each vector in turn.
template <class Config, class T, class Input, int Packets, bool Scaled>
struct StagedStep {
  static constexpr int kLanes = Config::kLanes, kVectors = Config::kVectors;
  static constexpr int kRegisters = Config::kIntegers ? 3 : 4;
  static constexpr int kSize = Config::kKSlabs * Packets * kRegisters * kVectors * kLanes;

  T* first;

  KS_INLINE T* at(int slab, int packet, int place, int v) const {
    return first + (((slab * Packets + packet) * kRegisters + place) * kVectors + v) * kLanes;
  }

  template <int Slab, int Number, int Place>
  KS_INLINE Vec<T, kLanes> slice(int v) const {
    return load<kLanes>(at(Slab, Number, Place, v));
  }
  template <int Slab, int Number>
  KS_INLINE auto bytes(int v) const {
    return bitcast<Input>(slice<Slab, Number, 0>(v));
  }
  template <int Slab, int Number>
  KS_INLINE Vec<T, kLanes> scale(int v) const {
    return Scaled ? slice<Slab, Number, 1>(v) : splat<T, kLanes>(1);
  }
  template <int Slab, int Number>
  KS_INLINE Vec<int32, kLanes> sum(int v, const Vec<int32, kLanes>&) const {
    return bitcast<int32>(slice<Slab, Number, 2>(v));
  }
};

template <class Config, class Staged, class Positions, class Vectors, class Scales>
KS_INLINE void stage_step(const Staged& staged, int v, const Steps<Config>& steps, Index batch,
                          Index row, Index step, const Vectors& vectors, const Scales& scales) {
  constexpr int kWidth = Config::kVectorWidth, kLanes = Config::kLanes, kStep = Config::kStep;
  using Input = ElementOf<Vectors, kWidth>;
  for (int slab = 0; slab < Config::kKSlabs; ++slab) {
    Input padded_inputs[1 + kStep];
    padded_inputs[0] = 0;
    Input* const inputs = padded_inputs + 1;
    for (int i = 0; i < kStep; i += kWidth)
      store(inputs + i, steps.template inputs<kWidth>(vectors, batch, row, step, slab, i));

    Vec<int32, kLanes> sums{};
    for (int packet = 0; packet < Positions::kCount / (4 * kLanes); ++packet) {
      const int16* const positions = Positions::kList + packet * 4 * kLanes;
      if constexpr (Config::kIntegers) {
        Input bytes[4 * kLanes];
        for (int i = 0; i < 4 * kLanes; ++i) bytes[i] = inputs[positions[i]];
        __builtin_memcpy(staged.at(slab, packet, 0, v), bytes, sizeof(bytes));
        sums = dot_bytes<1>(splat<uint8, 4 * kLanes>(1), load<4 * kLanes>(bytes),
                            Positions::starts_run(packet) ? Vec<int32, kLanes>{} : sums);
        __builtin_memcpy(staged.at(slab, packet, 2, v), &sums, sizeof(sums));
      } else {
        for (int place = 0; place < 4; ++place) {
          for (int i = 0; i < kLanes; ++i)
            staged.at(slab, packet, place, v)[i] = inputs[positions[4 * i + place]];
        }
      }
    }

    if constexpr (!kIsSame<Scales, None>) {
      constexpr int kGroups = (kStep - 1) / Config::kGroup + 1;
      float32 of_group[kGroups];
      for (int i = 0; i < kGroups; ++i) {
        const int last = (i + 1) * Config::kGroup - 1;
        of_group[i] = lane(steps.template inputs<1>(scales, batch, row, step, slab, last), 0);
      }
      for (int word = 0; word < Positions::kCount / 4; ++word) {
        staged.at(slab, word / kLanes, 1, v)[word % kLanes] =
            of_group[most(Positions::kList[4 * word], 0) / Config::kGroup];
      }
    }
  }
}

template <class Config, class Positions, class Vectors, class Scales, class Level, class Weight,
          class Codes, class Rows, class Columns, class Results, class Code>
KS_INLINE void quantized_gemv(Tasks tasks, Phase phase, const Extents& extents, Positions,
                              const Vectors& vectors, const Scales& scales, const Level& level,
                              const Weight& weight, const Codes& codes, const Rows& plain_rows,
                              const Columns& plain_columns, const Results& results, Code) {
  constexpr int kVectors = Config::kVectors, kSlabs = Config::kColumnSlabs;
  using T = ElementOf<Rows, 1>;
  using Staged = StagedStep<Config, T, ElementOf<Vectors, Config::kVectorWidth>,
                            Positions::kCount / Config::kWidth, !kIsSame<Scales, None>>;
  using Sink = LineSums<Config, T, Staged, Weight>;
  const Steps<Config> steps{extents.size_k};
  const Index blocks = ceil_quotient(extents.rows, kVectors);
  const auto staged = [&](Index block, Index step) KS_LAMBDA {
    return Staged{static_cast<T*>(phase.scratch) + (block * steps.count() + step) * Staged::kSize};
  };

  if (phase.number == 0) {
    for (Index block = tasks.begin; block < tasks.end; ++block) {
      for (int v = 0; v < kVectors; ++v) {
        const Index row = least(residue(block, blocks) * kVectors + v, extents.rows - 1);
        for (Index step = 0; step < steps.count(); ++step) {
          stage_step<Config, Staged, Positions>(
              staged(block, step), v, steps, quotient(block, blocks), row, step, vectors, scales);
        }
      }
    }
    return;
  }

  Levels<Config> levels{};
  if constexpr (Config::kTable > 0) {
    for (int i = 0; i < Config::kTable; ++i)
      levels.table[i] = lane(level(Packet<1, true>{}, code_of_entry<Config, Code>(i)), 0);
  }
  const CheckedResults<Rows, Columns, Results> finish{
      Sink::kExcess, extents.size_k * Config::kKSlabs, plain_rows, plain_columns, results};
  const Index panels = ceil_quotient(extents.columns, Config::kPanel);
  const Index stretch =
      ceil_quotient(steps.count(), ceil_quotient(steps.count(), Config::kCachedSteps));
  for (Index task = tasks.begin; task < tasks.end; ++task) {
    // A panel meets all the vectors while it is in the cache.
    const Index batch = quotient(task, panels * blocks),
                block = batch * blocks + residue(task, blocks);
    const Index first = residue(quotient(task, blocks), panels) * Config::kPanel;
    const int count = int(least(extents.columns - first, Config::kPanel));
    typename Sink::Sums totals[Config::kPanel][kSlabs * kVectors];
    for (Index begin = 0; begin < steps.count(); begin += stretch) {
      for (int line = 0; line < count; ++line) {
        Sink sink{levels, weight};
        for (Index step = begin; step < least(begin + stretch, steps.count()); ++step) {
          sink.inputs = staged(block, step);
          codes(steps.at(batch, first + line, step), None{}, sink);
        }
        KS_UNROLL
        for (int i = 0; i < kSlabs * kVectors; ++i) {
          const auto sum = sink.totals[i / kVectors][i % kVectors];
          totals[line][i] = begin == 0 ? sum : add(sum, totals[line][i]);
        }
      }
    }
    const Index top = residue(block, blocks) * kVectors;
    for (int v = 0; v < least(extents.rows - top, kVectors); ++v) {
      for (int i = 0; i < count * kSlabs; ++i) {
        const Index column = column_of<Config>(first + i / kSlabs, i % kSlabs, extents.columns);
        finish(Packet<1, true>{top + v, batch, column},
               reduce_lanes(totals[i / kSlabs][i % kSlabs * kVectors + v], Sum{}));
      }
    }
  }
}

}  // namespace ks
