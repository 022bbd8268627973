// A few rows times packed matrices, on CUDA. A block takes a panel of each matrix. A thread has
// four of its columns, so that it loads 16 bytes at a time, and every so many of its chunks.
#pragma once

#include "cuda/schedule/codes.h"

#include "common/schedule/packed_chunk.h"

namespace ks {

// A chunk of each row of a block, as add_group() takes them. Equal loads are made once.
template <class Format, class Rows, class Scales>
struct RowChunks {
  using Sums = Vec<float32, Format::kLanes>;
  using Dots = Vec<int32, Format::kLanes>;
  using Bytes = Vec<uint8, 4 * Format::kLanes>;

  const Rows& rows;
  const Scales& scales;
  Index top, last, chunk;

  KS_INLINE void multiply_add(int r, int k, const Sums& weights, Sums& sums) const {
    const auto elements = rows(Packet<4, true>{row(r), 0, chunk * kChunkQuads + k / 4});
    sums = ks::multiply_add(weights, splat<float32, Format::kLanes>(lane(elements, k % 4)), sums);
  }

  KS_INLINE Dots dot(int r, int g, const Bytes (&codes)[Format::kQuads]) const {
    Dots dots = splat<int32, Format::kLanes>(Format::kZero == 0 ? 0 : -Format::kZero * total(r, g));
    KS_UNROLL
    for (int i = 0; i < Format::kQuads; ++i)
      dots = dot_bytes<255>(codes[i], bitcast<int8>(splat<int32, Format::kLanes>(quad(r, g, i))),
                            dots);
    return dots;
  }

  KS_INLINE float32 sum(int r, int g) const { return float32(total(r, g)); }

  KS_INLINE float32 scale(int r, int g) const {
    if constexpr (kIsSame<Scales, None>) {
      return 1;
    } else {
      return lane(scales(Packet<1, true>{row(r), 0, chunk * kChunkDepth + g * Format::kGroup}), 0);
    }
  }

 private:
  KS_INLINE Index row(int r) const { return least(top + r, last); }

  KS_INLINE int32 quad(int r, int g, int i) const {
    const int number = g * Format::kQuads + i;
    return lane(bitcast<int32>(rows(Packet<16, true>{row(r), 0, 2 * chunk + number / 4})),
                number % 4);
  }

  KS_INLINE int32 total(int r, int g) const {
    Vec<int32, 1> sum{};
    KS_UNROLL
    for (int i = 0; i < Format::kQuads; ++i)
      sum = dot_bytes<1>(splat<uint8, 4>(1), bitcast<int8>(splat<int32, 1>(quad(r, g, i))), sum);
    return lane(sum, 0);
  }
};

template <class Config, class Format, class Rows, class Scales, class Plain, class Results,
          class... Matrices>
KS_INLINE void packed(Tasks tasks, Phase, const Extents& extents, Format, const Rows& rows,
                      const Scales& scales, const Plain& plain_rows, const Results& results,
                      const Matrices&... matrices) {
  constexpr int kCount = sizeof...(Matrices), kVectors = Config::kVectors, kLanes = Format::kLanes;
  constexpr int kAcross = kPanelColumns / kLanes, kWarps = Config::kBlock / kWarp;
  constexpr int kChunks = Config::kDepth / kChunkDepth;
  struct Shared {
    float32 parts[kCount][kWarps][kVectors][kPanelColumns];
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

  const Index panels = ceil_quotient(extents.columns, kPanelColumns);
  const Index panel = residue(tasks.block, panels), top = quotient(tasks.block, panels) * kVectors;
  const int neighbour = tasks.thread % kAcross;
  Vec<float32, kLanes> sums[kCount][kVectors] = {};
  KS_NO_UNROLL
  for (int chunk = tasks.thread / kAcross; chunk < kChunks; chunk += Config::kBlock / kAcross) {
    const RowChunks<Format, Rows, Scales> inputs{rows, scales, top, extents.rows - 1, chunk};
    for_each_matrix([&](const auto& matrix, int i) KS_LAMBDA {
      const uint32* const first = matrix.words + (panel * kChunks + chunk) * Format::kChunkWords;
      Vec<uint32, kLanes> words[Format::kBits];
      KS_UNROLL
      for (int row = 0; row < Format::kBits; ++row)
        words[row] = load<kLanes, 16>(first + row * kPanelColumns + neighbour * kLanes);
      for_constants<Format::kGroups>([&](auto g) KS_LAMBDA {
        constexpr int kNumber = decltype(g)::kValue;
        const Packet<kLanes, true> at{chunk * kChunkDepth + kNumber * Format::kGroup, 0,
                                      panel * kAcross + neighbour};
        add_group<Format, kNumber>(words, Levels<Format>{shared.tables[i]}, matrix.groups(at),
                                   inputs, sums[i]);
      });
    });
  }

  KS_UNROLL
  for (int i = 0; i < kCount * kVectors; ++i) {
    auto sum = sums[i / kVectors][i % kVectors];
    KS_UNROLL
    for (int other = kAcross; other < kWarp; other *= 2) sum = add(sum, shuffle_xor(sum, other));
    if (tasks.thread % kWarp < kAcross)
      store<16>(shared.parts[i / kVectors][tasks.thread / kWarp][i % kVectors] + neighbour * kLanes,
                sum);
  }
  __syncthreads();
  KS_NO_UNROLL
  for (int place = tasks.thread; place < kVectors * kPanelColumns; place += Config::kBlock) {
    const int v = place / kPanelColumns, column = place % kPanelColumns;
    const Packet<1, true> at{top + v, 0, panel * kPanelColumns + column};
    if (at.line >= extents.rows || at.packet >= extents.columns) continue;
    Vec<float32, 1> totals[kCount];
    for_each_matrix([&](const auto& matrix, int i) KS_LAMBDA {
      float32 total = 0;
      KS_UNROLL
      for (int warp = 0; warp < kWarps; ++warp) total += shared.parts[i][warp][v][column];
      totals[i] = checked_totals(at, splat<float32, 1>(total), kPackedExcess<Format>, extents.depth,
                                 plain_rows, matrix.plain);
    });
    results(at, totals);
  }
}

}  // namespace ks
