// The rows that meet a packed matrix on the CPU. Each element, or quad of bytes, is broadcast from
// memory to all the columns.
#pragma once

#include "cpu/schedule/codes.h"

#include "common/schedule/panels.h"

namespace ks {

// Of one row.
template <class Format, bool Integers = Format::kIntegers>
struct StagedChunk {
  float32 elements[kChunkK];

  template <class Rows, class Scales>
  KS_INLINE void stage(const Rows& rows, const Scales&, Index row, Index chunk) {
    store(elements, rows(Packet<16, true>{row, 0, 2 * chunk}));
    store(elements + 16, rows(Packet<16, true>{row, 0, 2 * chunk + 1}));
  }
};

template <class Format>
struct StagedChunk<Format, true> {
  int32 quads[kChunkQuads];
  struct {
    int32 start;  // What the zero point takes off a dot product.
    float32 scale, sum;
  } groups[Format::kGroups];

  template <class Rows, class Scales>
  KS_INLINE void stage(const Rows& rows, const Scales& scales, Index row, Index chunk) {
    const auto bytes = rows(Packet<kChunkK, true>{row, 0, chunk});
    store(quads, bitcast<int32>(bytes));
    const auto sums = dot_bytes<1>(splat<uint8, kChunkK>(1), bytes, Vec<int32, kChunkQuads>{});
    for_constants<Format::kGroups>([&](auto g) KS_LAMBDA {
      constexpr int kNumber = decltype(g)::kValue;
      const int32 sum = lane(reduce_lanes(part<kNumber, Format::kQuads>(sums), Sum{}), 0);
      groups[kNumber] = {-Format::kZero * sum, 1, float32(sum)};
      if constexpr (!kIsSame<Scales, None>) {
        const Index k = chunk * kChunkK + kNumber * Format::kGroup;
        groups[kNumber].scale = lane(scales(Packet<1, true>{row, 0, k}), 0);
      }
    });
  }
};

// A chunk of each row of a tile, as add_chunk() takes them.
template <class Format>
struct StagedRows {
  const StagedChunk<Format>* rows;

  KS_INLINE float32 element(int r, int k) const { return rows[r].elements[k]; }
  KS_INLINE int32 quad(int r, int q) const { return rows[r].quads[q]; }
  KS_INLINE int32 start(int r, int g) const { return rows[r].groups[g].start; }
  KS_INLINE float32 scale(int r, int g) const { return rows[r].groups[g].scale; }
  KS_INLINE float32 sum(int r, int g) const { return rows[r].groups[g].sum; }
};

}  // namespace ks
