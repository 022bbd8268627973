// A step along the lines of a quantised matrix. The generated `codes(step, stage, sink)` calls
//
//   sink(CodesAt<...>, group, packet)
//
// for each packet of bytes in it. Byte p of word w goes to lane w of the p-th slice of levels, and
// the four bytes of a word share that lane's group. Included after a target's codes.h.
#pragma once

#include "common/schedule/quantized.h"

namespace ks {

// The position within the step of each byte of each packet, or -1 where that is padding.
// Bit n of `Runs` is set if packet n starts a run.
template <uint64 Runs, int... Positions>
struct Order {
  static constexpr int kCount = sizeof...(Positions);
  static constexpr int16 kList[] = {Positions...};

  static KS_INLINE bool starts_run(int packet) { return Runs >> packet & 1; }
};

// A run is the packets, one after another, that have the same groups in their lanes.
template <int Slab, int Number, bool StartsRun, bool EndsRun, bool HasOneGroup>
struct CodesAt {};

// The steps along a slab. The last moves back, to end where the slab does.
template <class Config>
struct Steps {
  Index size_k;

  KS_INLINE Index count() const { return ceil_quotient(size_k, Config::kStep); }
  KS_INLINE Index start(Index step) const {
    const Index usual = step * Config::kStep;
    return Config::kUnit == Config::kStep ? usual : least(usual, size_k - Config::kStep);
  }
  // How much of its start the step before has covered. Those inputs are staged as zeros.
  KS_INLINE int overlap(Index step) const { return int(step * Config::kStep - start(step)); }

  KS_INLINE Packet<1, true> at(Index batch, Index line, Index step) const {
    return {line, batch, quotient(start(step), Config::kUnit)};
  }

  // The vectors' packet at `position` in a step, or their scale there.
  template <int Width, class F>
  KS_INLINE auto inputs(const F& f, Index batch, Index row, Index step, int slab,
                        int position) const {
    const Index k = slab * size_k + start(step) + position;
    return position < overlap(step) ? Returned<F, Width>{}
                                    : f(Packet<Width, true>{row, batch, quotient(k, Width)});
  }
};

template <class Config>
KS_INLINE Index column_of(Index line, int slab, Index lines) {
  return Config::kAdjacentColumns ? line * Config::kColumnSlabs + slab : line + slab * lines;
}

// The sink. It adds a line's products with some vectors, whose staged `inputs` have these members:
//
//   slice<Slab, Number, Place>(v)   the floats that meet a slice of levels
//   bytes<Slab, Number>(v)          the integers that meet a packet,
//   scale<Slab, Number>(v)          their scale in each lane,
//   sum<Slab, Number>(v, before)    and their sum in each lane, with that of the run's earlier ones
template <class Config, class T, class Inputs, class Weight>
struct LineSums {
  static constexpr int kLanes = Config::kLanes, kVectors = Config::kVectors;
  using Sums = Vec<T, kLanes>;
  using Dots = Vec<int32, kLanes>;

  // How many times too large the totals are.
  static constexpr float32 kExcess = (Config::kScaled ? kHeadroom : 1) * Levels<Config>::kExcess;

  const Levels<Config>& levels;
  const Weight& weight;
  Inputs inputs;
  Sums totals[Config::kColumnSlabs][kVectors];
  // Of the run: products in floats, or else in integers along with the sums of the inputs.
  Sums sums[kVectors];
  Dots dots[kVectors], input_sums[kVectors];

  template <int Slab, int Number, bool Starts, bool Ends, bool OneGroup, class G, class Codes>
  KS_INLINE void operator()(CodesAt<Slab, Number, Starts, Ends, OneGroup>, const G& group,
                            const Codes& codes) {
    constexpr int kKSlab = Slab % Config::kKSlabs;
    constexpr Packet<kLanes, true> kAt{};
    Sums(&line)[kVectors] = totals[Slab % Config::kColumnSlabs];
    if constexpr (Config::kIntegers) {
      KS_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const auto bytes = inputs.template bytes<kKSlab, Number>(v);
        dots[v] = dot_bytes<Config::kMostCode>(codes, bytes, Starts ? Dots{} : dots[v]);
        input_sums[v] = inputs.template sum<kKSlab, Number>(v, Starts ? Dots{} : input_sums[v]);
        if constexpr (Ends) {
          const Sums scale = mul(group.scale(), inputs.template scale<kKSlab, Number>(v));
          line[v] = multiply_add(weight(kAt, group, cast<T>(dots[v]), cast<T>(input_sums[v])),
                                 scale, line[v]);
        }
      }
    } else {
      // A table in a register becomes one of the group's weights, for the cost of one slice.
      constexpr bool kWeighsTable = OneGroup && Levels<Config>::kFitsARegister;
      const auto weigh = [&](const Sums& each) KS_LAMBDA { return weight(kAt, group, each); };
      const auto slices = [&]() KS_LAMBDA {
        if constexpr (kWeighsTable) {
          return levels.permute(weigh(levels.in_a_register()), codes);
        } else {
          return levels(codes);
        }
      }();
      for_constants<4>([&](auto place) KS_LAMBDA {
        constexpr int kPlace = decltype(place)::kValue;
        const Sums slice = part<kPlace, kLanes>(slices);
        const Sums weights = kWeighsTable ? slice : weigh(slice);
        KS_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          const Sums x = inputs.template slice<kKSlab, Number, kPlace>(v);
          sums[v] = Starts && kPlace == 0 ? mul(weights, x) : multiply_add(weights, x, sums[v]);
        }
      });
      KS_UNROLL
      for (int v = 0; Ends && v < kVectors; ++v)
        line[v] =
            Config::kScaled ? multiply_add(sums[v], group.scale(), line[v]) : add(sums[v], line[v]);
    }
  }
};

// What entry i of a table is the level of.
template <class Config, class Code>
KS_INLINE Vec<Code, 1> code_of_entry(int i) {
  return bitcast<Code>(splat<uint8, 1>(uint8(i + Config::kZero)));
}

}  // namespace ks
