// A chunk of a packed matrix times a few rows. Included after a target's codes.h.
#pragma once

#include "common/schedule/panels.h"
#include "common/schedule/quantized.h"

namespace ks {

// A weight is scale * (slope * level + offset). A level is an entry of a table, or with none the
// code less `Zero`. With `Integers` the rows are signed bytes, whose scales `GroupSize` also fits.
// Equal formats are one type, so that the matrices of a kernel share their inner loops.
template <class CodeType, int Bits, int MostCode, int Table, int Zero, int GroupSize, bool Scaled,
          bool Sloped, bool Offset, bool Integers, int Lanes>
struct PackedFormat {
  using Code = CodeType;
  static constexpr int kBits = Bits, kLeastCode = 0, kMostCode = MostCode;
  static constexpr int kTable = Table, kZero = Zero, kLanes = Lanes;
  static constexpr int kGroup = GroupSize, kGroups = kChunkDepth / GroupSize,
                       kQuads = GroupSize / 4;
  static constexpr bool kScaled = Scaled, kSloped = Sloped, kOffset = Offset, kIntegers = Integers;
  static constexpr bool kWeightIsLevel = !Sloped && !Offset;
  static constexpr int kShared = 1 + Sloped + Offset;  // The values of a Group.
  static constexpr int kChunkWords = Bits * kPanelColumns;
};

// How many times too large the totals are.
template <class Format>
constexpr float32 kPackedExcess = (Format::kScaled ? kHeadroom : 1) * Levels<Format>::kExcess;

template <class Level, class Groups, class Plain>
struct PackedMatrix {
  const uint32* words;
  const Level& level;
  const Groups& groups;  // Across the columns, at an element of K.
  const Plain& plain;

  template <class Format>
  KS_INLINE float32 table_entry(int code) const {
    const auto byte = bitcast<typename Format::Code>(splat<uint8, 1>(uint8(code)));
    return lane(level(Packet<1, true>{}, byte), 0);
  }
};

template <class Level, class Groups, class Plain>
KS_INLINE PackedMatrix<Level, Groups, Plain> packed_matrix(const uint32* words, const Level& level,
                                                           const Groups& groups,
                                                           const Plain& plain) {
  return {words, level, groups, plain};
}

// Adds group `G` of a chunk to the totals. For row r, `inputs` has
//
//   multiply_add(r, k, weights, sums)   with element k of the chunk, in floats
//   dot(r, G, quads)                    the sum of the levels times its bytes, in integers
//   scale(r, G), sum(r, G)              of those bytes
template <class Format, int G, int Rows, class Shared, class Inputs>
KS_INLINE void add_group(const Vec<uint32, Format::kLanes> (&words)[Format::kBits],
                         const Levels<Format>& levels, const Shared& shared, const Inputs& inputs,
                         Vec<float32, Format::kLanes> (&totals)[Rows]) {
  constexpr int kLanes = Format::kLanes, kQuads = Format::kQuads;
  using Sums = Vec<float32, kLanes>;
  const Sums slope = shared.values[Format::kSloped], offset = shared.values[Format::kShared - 1];
  if constexpr (Format::kIntegers) {
    Vec<uint8, 4 * kLanes> quads[kQuads];
    for_constants<kQuads>([&](auto i) KS_LAMBDA {
      constexpr int kQuad = decltype(i)::kValue;
      quads[kQuad] = bitcast<uint8>(quad_of<G * kQuads + kQuad>(words));
    });
    KS_UNROLL
    for (int r = 0; r < Rows; ++r) {
      Sums sum = cast<float32>(inputs.dot(r, G, quads));
      if constexpr (Format::kSloped) sum = mul(sum, slope);
      if constexpr (Format::kOffset)
        sum = multiply_add(offset, splat<float32, kLanes>(inputs.sum(r, G)), sum);
      const Sums scale = splat<float32, kLanes>(inputs.scale(r, G));
      totals[r] = Format::kScaled ? multiply_add(mul(sum, scale), shared.scale(), totals[r])
                                  : multiply_add(sum, scale, totals[r]);
    }
  } else {
    // One row would be a single chain of dependent additions.
    constexpr int kChains = Rows == 1 && kLanes > 4 ? 2 : 1;
    Sums sums[kChains][Rows] = {};
    for_constants<kQuads>([&](auto i) KS_LAMBDA {
      constexpr int kQuad = G * kQuads + decltype(i)::kValue;
      const auto slices = levels(bitcast<typename Format::Code>(quad_of<kQuad>(words)));
      for_constants<4>([&](auto place) KS_LAMBDA {
        constexpr int kPlace = decltype(place)::kValue;
        Sums weights = part<kPlace, kLanes>(slices);
        if constexpr (Format::kOffset) {
          weights = Format::kSloped ? multiply_add(weights, slope, offset) : add(weights, offset);
        } else if constexpr (Format::kSloped) {
          weights = mul(weights, slope);
        }
        KS_UNROLL
        for (int r = 0; r < Rows; ++r)
          inputs.multiply_add(r, 4 * kQuad + kPlace, weights, sums[kPlace % kChains][r]);
      });
    });
    KS_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const Sums sum = kChains == 1 ? sums[0][r] : add(sums[0][r], sums[kChains - 1][r]);
      totals[r] =
          Format::kScaled ? multiply_add(sum, shared.scale(), totals[r]) : add(sum, totals[r]);
    }
  }
}

}  // namespace ks
