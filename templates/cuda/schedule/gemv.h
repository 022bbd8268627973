// A few vectors times a matrix whose lines run along K, on CUDA.
//
// A team of threads shares some lines, and each thread takes a packet of them at a time. A warp
// holds parts of several teams, which read the same elements of the vectors in one request.
#pragma once

#include "cuda/schedule/product.h"

namespace ks {

template <class Config, class Vectors, class Matrix>
struct Gemv {
  static constexpr int kWidth = Config::kWidth, kLines = Config::kLines,
                       kVectors = Config::kVectors;
  static constexpr int kSlice = Config::kVectorWidth;  // Of a packet, which is converted at once.

  using T = ElementOf<Vectors, kSlice>;
  using Total = Vec<T, 1>;

  const Extents& extents;
  const Vectors& vectors;
  const Matrix& matrix;
  Index batch;
  Index rows[kVectors];
  Index lines[kLines];
  Total totals[kLines][kVectors];

  template <bool Tail>
  KS_INLINE void add_packet(Index packet) {
    Returned<Matrix, kWidth> packets[kLines];
    KS_UNROLL
    for (int r = 0; r < kLines; ++r) {
      packets[r] = padded(matrix, packet_at<kWidth, Tail>(batch, lines[r], packet, extents.size_k));
    }
    for_constants<kWidth / kSlice>([&](auto slice) KS_LAMBDA {
      constexpr int kNumber = decltype(slice)::kValue;
      Vec<T, kSlice> inputs[kVectors];
      KS_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const auto at = packet_at<kSlice, Tail>(
            batch, rows[v], packet * (kWidth / kSlice) + kNumber, extents.size_k);
        inputs[v] = at.count > 0 ? padded(vectors, at) : Vec<T, kSlice>{};
      }
      KS_UNROLL
      for (int r = 0; r < kLines; ++r) {
        const auto weights = cast<T>(part<kNumber, kSlice>(packets[r]));
        KS_UNROLL
        for (int v = 0; v < kVectors; ++v) add_products(weights, inputs[v], totals[r][v].regs[0]);
      }
    });
  }

  // Takes every `Stride`-th packet from `first`.
  template <int Stride>
  KS_INLINE void add_packets(Index first) {
    const Index whole = quotient(extents.size_k, kWidth);
    constexpr int kUnroll = Config::kUnroll;
    Index packet = first;
#pragma unroll kUnroll
    for (; packet < whole; packet += Stride) add_packet<false>(packet);
    if constexpr (Config::kTail) {
      if (packet * kWidth < extents.size_k) add_packet<true>(packet);
    }
  }
};

template <class Config, class Vectors, class Matrix, class Results>
KS_INLINE void gemv(Tasks tasks, Phase phase, const Extents& extents, const Vectors& vectors,
                    const Matrix& matrix, const Results& results) {
  using Work = Gemv<Config, Vectors, Matrix>;
  using T = typename Work::T;
  constexpr int kLines = Config::kLines, kVectors = Config::kVectors, kTeam = Config::kTeam;
  constexpr int kTeams = Config::kBlock / kTeam;
  constexpr int kNeighbours = Config::kNeighbours;
  constexpr int kParts = kTeam / kNeighbours, kResults = kTeams * kLines * kVectors;

  const SplitKEpilogue<Config, T, 1, false, Results> epilogue{extents, phase.scratch, results};
  if constexpr (Config::kSplits > 1) {
    if (phase.number > 0) return epilogue.add_splits(tasks);
  }
  const int split = tasks.block % Config::kSplits;
  const Index across = ceil_quotient(extents.columns, kTeams * kLines);
  const Index down = ceil_quotient(extents.rows, kVectors);
  const Index tile = tasks.block / Config::kSplits;
  const Index left = residue(tile, across) * (kTeams * kLines);
  const Index top = residue(quotient(tile, across), down) * kVectors;
  const int neighbour = tasks.thread % kNeighbours;
  const int team = tasks.thread / kNeighbours % kTeams;
  const int part = tasks.thread / (kNeighbours * kTeams);

  Work work{extents, vectors, matrix, quotient(tile, across * down)};
  KS_UNROLL
  for (int v = 0; v < kVectors; ++v) work.rows[v] = least(top + v, extents.rows - 1);
  KS_UNROLL
  for (int r = 0; r < kLines; ++r)
    work.lines[r] = least(left + r * kTeams + team, extents.columns - 1);
  work.template add_packets<kTeam * Config::kSplits>(split * kTeam + part * kNeighbours +
                                                     neighbour);

  auto& parts = shared_as<T[kParts][kResults]>();
  KS_UNROLL
  for (int i = 0; i < kLines * kVectors; ++i) {
    auto total = work.totals[i % kLines][i / kLines];
    KS_UNROLL
    for (int other = 1; other < kNeighbours; other *= 2)
      total = add(total, shuffle_xor(total, other));
    if (neighbour == 0) parts[part][i * kTeams + team] = lane(total, 0);
  }
  __syncthreads();
#pragma unroll 1
  for (int i = tasks.thread; i < kResults; i += Config::kBlock) {
    Vec<T, 1> total{};
    KS_UNROLL
    for (int each = 0; each < kParts; ++each) total = add(total, splat<T, 1>(parts[each][i]));
    const Index row = top + i / (kTeams * kLines), column = left + i % (kTeams * kLines);
    if (row < extents.rows && column < extents.columns)
      epilogue.give(split, work.batch, row, column, total);
  }
}

}  // namespace ks
