// A chunk of a packed matrix times a few rows. Included after a target's quad_dots.h.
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
  static constexpr int kGroup = GroupSize, kGroups = kChunkK / GroupSize, kQuads = GroupSize / 4;
  static constexpr bool kScaled = Scaled, kSloped = Sloped, kOffset = Offset, kIntegers = Integers;
  static constexpr bool kWeightIsLevel = !Sloped && !Offset;
  static constexpr int kShared = 1 + Sloped + Offset;  // The values of a Group.
};

// How many times too large the totals are.
template <class Format>
constexpr float32 kPackedExcess = (Format::kScaled ? kHeadroom : 1) * Levels<Format>::kExcess;

template <class Level, class Groups, class Plain>
struct PackedMatrix {
  const uint32* words;
  Index pitch;  // From one stream to the next.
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
KS_INLINE PackedMatrix<Level, Groups, Plain> packed_matrix(const uint32* words, Index pitch,
                                                           const Level& level, const Groups& groups,
                                                           const Plain& plain) {
  return {words, pitch, level, groups, plain};
}

template <class Format, int Count>
using ChunkWords = Vec<uint32, Format::kLanes>[Count][Format::kBits];
template <class Format, int Count>
using ChunkGroups = Group<float32, Format::kLanes, Format::kShared>[Count];

// These add group `G` of a chunk to the totals of some rows with `Count` vectors of columns.
//
// For row r, `inputs` has element(r, k) of the chunk in floats, or else a quad(r, q) of bytes and,
// for a group, their scale(r, g), their sum(r, g), and the start(r, g) of a dot product, which is
// what the zero point takes off it.
template <class Format, int G, int Rows, int Count, class Inputs>
KS_INLINE void add_integer_group(const ChunkWords<Format, Count>& words,
                                 const ChunkGroups<Format, Count>& groups, const Inputs& inputs,
                                 Vec<float32, Format::kLanes> (&totals)[Rows][Count]) {
  constexpr int kLanes = Format::kLanes;
  const auto all = [](float32 value) KS_LAMBDA { return splat<float32, kLanes>(value); };
  QuadDots<Format::kMostCode, kLanes> dots[Rows][Count];
  KS_UNROLL
  for (int i = 0; i < Rows * Count; ++i) {
    dots[i / Count][i % Count].dots =
        splat<int32, kLanes>(Format::kZero == 0 ? 0 : inputs.start(i / Count, G));
  }
  for_constants<Format::kQuads>([&](auto number) KS_LAMBDA {
    constexpr int kNumber = decltype(number)::kValue, kQuad = G * Format::kQuads + kNumber;
    Vec<uint8, 4 * kLanes> codes[Count];
    KS_UNROLL
    for (int c = 0; c < Count; ++c) codes[c] = bitcast<uint8>(quad_of<kQuad>(words[c]));
    KS_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const auto bytes = bitcast<int8>(splat<int32, kLanes>(inputs.quad(r, kQuad)));
      KS_UNROLL
      for (int c = 0; c < Count; ++c) dots[r][c].template add<kNumber>(codes[c], bytes);
    }
  });
  KS_UNROLL
  for (int i = 0; i < Rows * Count; ++i) {
    const int r = i / Count, c = i % Count;
    auto sum = cast<float32>(dots[r][c].total());
    if constexpr (Format::kSloped) sum = mul(sum, groups[c].values[1]);
    if constexpr (Format::kOffset)
      sum = multiply_add(groups[c].values[Format::kShared - 1], all(inputs.sum(r, G)), sum);
    const auto scale = all(inputs.scale(r, G));
    totals[r][c] = Format::kScaled ? multiply_add(mul(sum, scale), groups[c].scale(), totals[r][c])
                                   : multiply_add(sum, scale, totals[r][c]);
  }
}

template <class Format, int G, int Rows, int Count, class Inputs>
KS_INLINE void add_float_group(const ChunkWords<Format, Count>& words,
                               const ChunkGroups<Format, Count>& groups,
                               const Levels<Format>& levels, const Inputs& inputs,
                               Vec<float32, Format::kLanes> (&totals)[Rows][Count]) {
  constexpr int kLanes = Format::kLanes;
  using Sums = Vec<float32, kLanes>;
  // One row's sums would be too few chains of dependent additions to keep a core busy.
  constexpr int kChains = Rows == 1 ? Count : 1;
  Sums sums[kChains][Rows][Count] = {};
  const auto add_quad = [&](int quad, const Vec<uint32, kLanes>(&codes)[Count]) KS_LAMBDA {
    for_constants<4>([&](auto place) KS_LAMBDA {
      constexpr int kPlace = decltype(place)::kValue;
      Sums weights[Count];
      KS_UNROLL
      for (int c = 0; c < Count; ++c) {
        const auto& shared = groups[c].values;
        weights[c] = levels.template slice<kPlace>(bitcast<typename Format::Code>(codes[c]));
        if constexpr (Format::kSloped && Format::kOffset) {
          weights[c] = multiply_add(weights[c], shared[1], shared[2]);
        } else if constexpr (!Format::kWeightIsLevel) {
          weights[c] = Format::kSloped ? mul(weights[c], shared[1]) : add(weights[c], shared[1]);
        }
      }
      KS_UNROLL
      for (int r = 0; r < Rows; ++r) {
        const Sums element = splat<float32, kLanes>(inputs.element(r, 4 * quad + kPlace));
        KS_UNROLL
        for (int c = 0; c < Count; ++c)
          accumulate(weights[c], element, sums[kPlace % kChains][r][c]);
      }
    });
  };
  Vec<uint32, kLanes> codes[Format::kQuads][Count];
  for_constants<Format::kQuads>([&](auto number) KS_LAMBDA {
    constexpr int kNumber = decltype(number)::kValue;
    KS_UNROLL
    for (int c = 0; c < Count; ++c)
      codes[kNumber][c] = quad_of<G * Format::kQuads + kNumber>(words[c]);
  });
  // With several rows a quad is work enough for a turn of a loop, which compiles far sooner.
  if constexpr (Rows == 1 || !kLoopsOverQuads) {
    KS_UNROLL
    for (int i = 0; i < Format::kQuads; ++i) add_quad(G * Format::kQuads + i, codes[i]);
  } else {
    for (int i = 0; i < Format::kQuads; ++i) add_quad(G * Format::kQuads + i, codes[i]);
  }
  KS_UNROLL
  for (int i = 0; i < Rows * Count; ++i) {
    const int r = i / Count, c = i % Count;
    const Sums sum = kChains == 1 ? sums[0][r][c] : add(sums[0][r][c], sums[kChains - 1][r][c]);
    totals[r][c] = Format::kScaled ? multiply_add(sum, groups[c].scale(), totals[r][c])
                                   : add(sum, totals[r][c]);
  }
}

// All the groups of a chunk, where shared(c, g) gives each one's values.
template <class Format, int Rows, int Count, class Shared, class Inputs>
KS_INLINE void add_chunk(const ChunkWords<Format, Count>& words, const Levels<Format>& levels,
                         const Shared& shared, const Inputs& inputs,
                         Vec<float32, Format::kLanes> (&totals)[Rows][Count]) {
  for_constants<Format::kGroups>([&](auto g) KS_LAMBDA {
    constexpr int kGroup = decltype(g)::kValue;
    ChunkGroups<Format, Count> groups;
    KS_UNROLL
    for (int c = 0; c < Count; ++c) groups[c] = shared(c, kGroup);
    if constexpr (Format::kIntegers) {
      add_integer_group<Format, kGroup, Rows, Count>(words, groups, inputs, totals);
    } else {
      add_float_group<Format, kGroup, Rows, Count>(words, groups, levels, inputs, totals);
    }
  });
}

}  // namespace ks
