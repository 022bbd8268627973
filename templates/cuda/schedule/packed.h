// A few rows times packed matrices, on CUDA. A block takes half a panel of each matrix. A thread
// has four of its columns, so that it loads 16 bytes at a time, and every so many of its chunks.
#pragma once

#include "cuda/schedule/quad_dots.h"

#include "common/schedule/packed_chunk.h"

namespace ks {

// A chunk of each row of a block, as add_chunk() takes them. Equal loads are made once.
template <class Format, class Rows, class Scales>
struct RowChunks {
  const Rows& rows;
  const Scales& scales;
  Index top, last, chunk;

  KS_INLINE float32 element(int r, int k) const {
    return lane(rows(Packet<4, true>{row(r), 0, chunk * kChunkQuads + k / 4}), k % 4);
  }

  KS_INLINE int32 quad(int r, int q) const {
    return lane(bitcast<int32>(rows(Packet<16, true>{row(r), 0, 2 * chunk + q / 4})), q % 4);
  }

  KS_INLINE int32 start(int r, int g) const { return -Format::kZero * total(r, g); }
  KS_INLINE float32 sum(int r, int g) const { return float32(total(r, g)); }

  KS_INLINE float32 scale(int r, int g) const {
    if constexpr (kIsSame<Scales, None>) {
      return 1;
    } else {
      return lane(scales(Packet<1, true>{row(r), 0, chunk * kChunkK + g * Format::kGroup}), 0);
    }
  }

 private:
  KS_INLINE Index row(int r) const { return least(top + r, last); }

  KS_INLINE int32 total(int r, int g) const {
    Vec<int32, 1> sum{};
    KS_UNROLL
    for (int i = 0; i < Format::kQuads; ++i)
      sum = dot_bytes<1>(splat<uint8, 4>(1),
                         bitcast<int8>(splat<int32, 1>(quad(r, g * Format::kQuads + i))), sum);
    return lane(sum, 0);
  }
};

template <class Config, class Format, class Rows, class Scales, class Plain, class Results,
          class... Matrices>
KS_INLINE void packed(Tasks tasks, Phase, const Extents& extents, Format, const Rows& rows,
                      const Scales& scales, const Plain& plain_rows, const Results& results,
                      const Matrices&... matrices) {
  constexpr int kCount = sizeof...(Matrices), kVectors = Config::kVectors, kLanes = Format::kLanes;
  constexpr int kColumns = kPanelColumns / 2;
  constexpr int kAcross = kColumns / kLanes, kWarps = Config::kBlock / kWarp;
  constexpr int kChunks = Config::kSizeK / kChunkK;
  struct Shared {
    float32 parts[kCount][kWarps][kVectors][kColumns];
    float32 tables[kCount][256];
  };
  Shared& shared = shared_as<Shared>();
  const auto for_each_matrix = [&](const auto& f) KS_LAMBDA {
    int i = 0;
    (f(matrices, i++), ...);
  };
  if constexpr (Format::kTable > 0) {
    for_each_matrix([&](const auto& matrix, int i) KS_LAMBDA {
      for (int code = tasks.thread; code < Format::kTable; code += Config::kBlock)
        shared.tables[i][code] = matrix.template table_entry<Format>(code);
    });
    __syncthreads();
  }

  const Index across = ceil_quotient(extents.columns, kColumns);
  const Index left = residue(tasks.block, across) * kColumns;
  const Index top = quotient(tasks.block, across) * kVectors;
  const int neighbour = tasks.thread % kAcross;
  const Index own = left + neighbour * kLanes;
  const Index start =
      quotient(own, kPanelColumns) * kChunks * kPanelColumns + residue(own, kPanelColumns);
  Vec<float32, kLanes> sums[kCount][kVectors][1] = {};
  KS_NO_UNROLL
  for (int chunk = tasks.thread / kAcross; chunk < kChunks; chunk += Config::kBlock / kAcross) {
    const RowChunks<Format, Rows, Scales> inputs{rows, scales, top, extents.rows - 1, chunk};
    for_each_matrix([&](const auto& matrix, int i) KS_LAMBDA {
      ChunkWords<Format, 1> words;
      KS_UNROLL
      for (int w = 0; w < Format::kBits; ++w)
        words[0][w] =
            load<kLanes, 16>(matrix.words + start + chunk * kPanelColumns + w * matrix.pitch);
      const auto groups = [&](int, int g) KS_LAMBDA {
        return matrix.groups(
            Packet<kLanes, true>{chunk * kChunkK + g * Format::kGroup, 0, quotient(own, kLanes)});
      };
      add_chunk<Format, kVectors, 1>(words, Levels<Format>{shared.tables[i]}, groups, inputs,
                                     sums[i]);
    });
  }

  KS_UNROLL
  for (int i = 0; i < kCount * kVectors; ++i) {
    auto sum = sums[i / kVectors][i % kVectors][0];
    KS_UNROLL
    for (int other = kAcross; other < kWarp; other *= 2) sum = add(sum, shuffle_xor(sum, other));
    if (tasks.thread % kWarp < kAcross)
      store<16>(shared.parts[i / kVectors][tasks.thread / kWarp][i % kVectors] + neighbour * kLanes,
                sum);
  }
  __syncthreads();
  KS_NO_UNROLL
  for (int place = tasks.thread; place < kVectors * kColumns; place += Config::kBlock) {
    const int v = place / kColumns, column = place % kColumns;
    const Packet<1, true> at{top + v, 0, left + column};
    if (at.line >= extents.rows || at.packet >= extents.columns) continue;
    Vec<float32, 1> totals[kCount];
    for_each_matrix([&](const auto& matrix, int i) KS_LAMBDA {
      float32 total = 0;
      KS_UNROLL
      for (int warp = 0; warp < kWarps; ++warp) total += shared.parts[i][warp][v][column];
      totals[i] = checked_totals(at, splat<float32, 1>(total), kPackedExcess<Format>,
                                 extents.size_k, plain_rows, matrix.plain);
    });
    results(at, totals);
  }
}

}  // namespace ks
