// Up to 64 rows of a half type times a dequantised matrix, on the tensor cores.
//
// The weights are mma's left operand, so that 8 rows cost one instruction for 256 of them. A sum
// takes its terms in any order, so each thread dequantises whichever are cheapest to reach,
// straight into its fragments, and the rows are staged in that order too.
//
// In each round, thread 4 * member + rank of a warp has step number `rank` of its member's columns.
// Each warp has a ring of stages for the stored bytes, and waits for no other within a span of
// rounds. The block stages the rows for each span. Bytes that are too few to copy in every round,
// such as scales, it copies for a stretch of spans.
#pragma once

#include "cuda/schedule/box_copy.h"
#include "cuda/schedule/pair_dequantizer.h"
#include "cuda/schedule/split_k.h"
#include "cuda/schedule/warp_product.h"

#include "common/schedule/quantized.h"

namespace ks {

constexpr int kRanks = 4, kMembers = kWarp / kRanks;

// The same number, of which the compiler knows nothing. Otherwise it makes an OR of a constant that
// is added to it, and can no longer fold that into an address.
KS_INLINE Index opaque(Index value) {
  if constexpr (sizeof(Index) == 4) asm("mov.b32 %0, %0;" : "+r"(reinterpret_cast<int32&>(value)));
  return value;
}

// What a block computes. The last tile of columns moves back to end where the matrix does, and so
// does the last round.
template <class Config>
struct GemvTile {
  static constexpr int kRound = kRanks * Config::kStep;

  Index number, batch, top, left;
  Index first_column;  // That no other tile has.
  int split;
  Index size_k, begin, end;  // Its rounds.

  KS_INLINE GemvTile(Tasks tasks, const Extents& extents)
      : number(tasks.block / Config::kSplits),
        split(tasks.block % Config::kSplits),
        size_k(extents.size_k) {
    const Index down = ceil_quotient(extents.rows, Config::kRows);
    const Index across = ceil_quotient(extents.columns, Config::kColumns);
    const Index padded = ceil_quotient(extents.columns, Config::kColumnUnit) * Config::kColumnUnit;
    batch = extents.batches == 1 ? 0 : quotient(number, down * across);
    top = residue(number, down) * Config::kRows;
    first_column = (quotient(number, down) - batch * across) * Config::kColumns;
    left = least(first_column, padded - Config::kColumns);
    const Index rounds = ceil_quotient(size_k, kRound);
    begin = quotient(split * rounds, Config::kSplits);
    end = Config::kEvenSplits ? begin + rounds / Config::kSplits
                              : quotient((split + 1) * rounds, Config::kSplits);
  }

  // Where a round starts, in units.
  KS_INLINE Index start(Index round) const {
    const Index usual = round * (kRound / Config::kUnit);
    return Config::kUnit == kRound ? usual : least(usual, quotient(size_k - kRound, Config::kUnit));
  }

  KS_INLINE Packet<1, true> at(int column, Index round) const {
    return {quotient(left + column, Config::kColumnUnit), batch, start(round)};
  }
};

// A span of the rows, as mma's right operand. Piece i of a round has the 8 elements that meet the
// i-th 8 weights of each step, for each row and rank.
template <class Config, class T>
class StagedRows {
  static constexpr int kDistance = Config::kPairDistance, kCluster = Config::kRowWidth;
  static constexpr int kRoundBytes = Config::kStep / 8 * Config::kPieceBytes;

 public:
  uint32 shared;

  template <class F>
  KS_INLINE void fill(const F& rows, const GemvTile<Config>& tile, Index row_count, Index first,
                      int rounds) const {
    constexpr int kInARow = kRanks * Config::kStep / kCluster, kLines = Config::kBlock / kInARow;
    constexpr int kRowTurns = (Config::kRows + kLines - 1) / kLines;
    constexpr int kStride = (kLines + Config::kRows - 1) / Config::kRows;
    // The loads of so many rounds are on their way before the first is needed.
    constexpr int kMost = (Config::kSpan + kStride - 1) / kStride;
    constexpr int kWanted = (128 / kCluster + kRowTurns - 1) / kRowTurns;
    constexpr int kBatch = kMost < kWanted ? kMost : kWanted;
    const int rank = threadIdx.x % kRanks, cluster = threadIdx.x % kInARow / kRanks;
    const int line = threadIdx.x % Config::kBlock / kInARow, row = line % Config::kRows;
    const Index top = opaque(tile.top + row);
    const Index own = opaque(rank * (Config::kStep / kCluster) + cluster);
    KS_NO_UNROLL
    for (int round = line / Config::kRows; round < rounds; round += kBatch * kStride) {
      Vec<T, kCluster> held[kBatch][kRowTurns] = {};
      KS_UNROLL
      for (int i = 0; i < kBatch; ++i) {
        const Index number = first + round + i * kStride;
        const Index packet = tile.start(number) * (Config::kUnit / kCluster) + own;
        // What the round before has covered meets zeros.
        const bool is_new = Config::kUnit == tile.kRound || packet >= number * kInARow;
        if ((i > 0 && round + i * kStride >= rounds) || !is_new) continue;
        KS_UNROLL
        for (int turn = 0; turn < kRowTurns; ++turn) {
          const Index m = top + turn * kLines;
          held[i][turn] = rows(Packet<kCluster, true>{
              Config::kRaggedRows ? least(m, row_count - 1) : m, tile.batch, packet});
        }
      }
      const uint32 to =
          own_piece(round, row, rank) + cluster * (kCluster / 8) * Config::kPieceBytes;
      for_constants<kBatch>([&](auto i) KS_LAMBDA {
        constexpr int kNumber = decltype(i)::kValue;
        if (kNumber > 0 && round + kNumber * kStride >= rounds) return;
        for_constants<kRowTurns>([&](auto turn) KS_LAMBDA {
          constexpr int kTurn = decltype(turn)::kValue;
          put<kNumber * kStride * kRoundBytes + kTurn * kLines * kRanks * kChunkBytes>(
              to, in_pairs(held[kNumber][kTurn], Indices<kCluster>{}));
        });
      });
      if (kBatch == kMost) break;
    }
  }

  KS_INLINE uint32 own_piece(int round, int row, int rank) const {
    return shared + round * kRoundBytes + (row * kRanks + rank) * kChunkBytes;
  }

 private:
  template <int... I>
  static KS_INLINE Vec<T, kCluster> in_pairs(const Vec<T, kCluster>& v, Sequence<I...>) {
    return shuffle<(I / 2 / kDistance * 2 + I % 2) * kDistance + I / 2 % kDistance...>(v);
  }

  template <int Offset>
  static KS_INLINE void put(uint32 to, const Vec<T, kCluster>& v) {
    for_constants<kCluster / 8>([&](auto piece) KS_LAMBDA {
      constexpr int kPiece = decltype(piece)::kValue;
      store_shared(SharedAddress<Offset + kPiece * Config::kPieceBytes>{to}, part<kPiece, 8>(v));
    });
  }
};

// A thread's sums: for each of its columns, rows 2 * rank and the next of every 8.
template <class Config, class T>
struct FragmentSums {
  static constexpr int kOwn = Config::kWarpColumns / kMembers, kBlocks = (Config::kRows + 7) / 8;
  static constexpr int kPitch = Config::kColumns + 4;  // Of a row in shared memory.

  uint32 rows = 0;  // The address of the thread's part of the round's first piece.
  uint32 piece[kBlocks][4];
  Vec<float32, 4> sums[kOwn / 2][kBlocks] = {};

  // 8 weights of each of two columns. All of a piece's columns come in order.
  template <int Piece, int Column>
  KS_INLINE void add(const uint32 (&first)[4], const uint32 (&second)[4]) {
    for_constants<kBlocks>([&](auto number) KS_LAMBDA {
      constexpr int kBlock = decltype(number)::kValue;
      constexpr int kAt = Piece * Config::kPieceBytes + kBlock * kWarp * kChunkBytes;
      if constexpr (Column == 0) load_shared<kChunkBytes>(SharedAddress<kAt>{rows}, piece[kBlock]);
      KS_UNROLL
      for (int i = 0; i < 4; i += 2) {
        const uint32 a[4] = {first[i], second[i], first[i + 1], second[i + 1]};
        mma<T>(a, piece[kBlock][i], piece[kBlock][i + 1], sums[Column / 2][kBlock]);
      }
    });
  }

  // Calls f(Constant<row less 2 * rank>, sums of the thread's columns).
  template <class F>
  KS_INLINE void for_each_row(int rank, const F& f) const {
    if (Config::kRows < 8 && 2 * rank >= Config::kRows) return;
    for_constants<Config::kRows == 1 ? 1 : 2 * kBlocks>([&](auto number) KS_LAMBDA {
      constexpr int kBlock = decltype(number)::kValue / 2, kOdd = decltype(number)::kValue % 2;
      f(Constant<8 * kBlock + kOdd>{}, generate<float32, kOwn>([&](int i) KS_LAMBDA {
          return sums[i / 2][kBlock].regs[i % 2 * 2 + kOdd];
        }));
    });
  }

  // To a slice's rows in shared memory. Where a thread has 8 columns, the last 4 go to the second
  // half of the row, which keeps them out of each other's banks.
  KS_INLINE void put(int slice, int member, int rank) const {
    constexpr int kLanes = kOwn < 4 ? kOwn : 4;
    const uint32 to = shared_address(shared_memory).base +
                      4 * ((slice * Config::kRows + 2 * rank) * kPitch + member * kLanes);
    for_each_row(rank, [&](auto row, const auto& own) KS_LAMBDA {
      constexpr int kAt = 4 * decltype(row)::kValue * kPitch;
      store_shared(SharedAddress<kAt>{to}, part<0, kLanes>(own));
      if constexpr (kOwn > kLanes)
        store_shared(SharedAddress<kAt + 2 * Config::kColumns>{to}, high_half(own));
    });
  }

  static KS_INLINE Vec<float32, Config::kWidth> get(int row, int packet) {
    constexpr int kLanes = Config::kWidth < 4 ? Config::kWidth : 4;
    const float32* const first = &shared_as<float32>() + row * kPitch + packet * kLanes;
    if constexpr (Config::kWidth == kLanes) {
      return load<kLanes, 4 * kLanes>(first);
    } else {
      return join(load<4, 16>(first), load<4, 16>(first + Config::kColumns / 2));
    }
  }
};

// Adds the slices' sums and then the splits', each in a fixed order, and passes them on.
template <class Config, class Sums, class Finish>
KS_INLINE void finish_tile(const GemvTile<Config>& tile, const Extents& extents, const Sums& sums,
                           const Arrivals<Config::kSplits>& arrivals, float32* partials,
                           const Finish& finish) {
  constexpr int kWidth = Config::kWidth, kAlign = kWidth < 4 ? 4 * kWidth : 16;
  constexpr int kAcross = Config::kColumns / kWidth, kPackets = Config::kRows * kAcross;
  const auto of_block = [&](uint32 i) KS_LAMBDA {
    auto total = Sums::get(i / kAcross, i % kAcross);
    KS_UNROLL
    for (int slice = 1; slice < Config::kSlices; ++slice)
      total = add(total, Sums::get(slice * Config::kRows + i / kAcross, i % kAcross));
    return total;
  };
  const auto of_all_blocks = [&](uint32 i) KS_LAMBDA {
    auto total = load<kWidth, kAlign>(partials + i * kWidth);
    KS_UNROLL
    for (int split = 1; split < Config::kSplits; ++split)
      total = add(total, load<kWidth, kAlign>(partials + i * kWidth + split * kPackets * kWidth));
    return total;
  };
  const uint32 own = threadIdx.x % Config::kBlock;
  constexpr int kInASlice = Config::kBlock / Config::kSlices;
  const int member = own % kInASlice / kRanks, rank = own % kRanks;
  float32* const partial = partials + tile.split * kPackets * kWidth;
  if constexpr (Config::kSplits > 1 && Config::kSlices == 1) {
    float32* const to = partial + 2 * rank * Config::kColumns + member * Sums::kOwn;
    sums.for_each_row(rank, [&](auto row, const auto& each) KS_LAMBDA {
      store < Sums::kOwn<4 ? 8 : 16>(to + decltype(row)::kValue * Config::kColumns, each);
    });
  } else {
    __syncthreads();
    sums.put(own / kInASlice, member, rank);
    __syncthreads();
    KS_UNROLL
    for (int i = 0; Config::kSplits > 1 && i < kPackets; i += Config::kBlock) {
      if (own + i < kPackets) store<kAlign>(partial + own * kWidth + i * kWidth, of_block(own + i));
    }
  }
  if (Config::kSplits > 1 && !arrivals.is_last()) return;
  KS_NO_UNROLL
  for (uint32 i = own; i < kPackets; i += Config::kBlock) {
    const Index row = tile.top + i / kAcross, column = tile.left + i % kAcross * kWidth;
    if (row >= extents.rows || column < tile.first_column || column >= extents.columns) continue;
    finish(Packet<kWidth, true>{row, tile.batch, quotient(column, kWidth)},
           Config::kSplits > 1 ? of_all_blocks(i) : of_block(i));
  }
}

// What a generated functor works out at once.
template <class A, class B, class C>
struct Together {
  A v0;
  B v1;
  C v2;
};

template <class A, class B = None, class C = None>
KS_INLINE Together<A, B, C> together(const A& a, const B& b = {}, const C& c = {}) {
  return {a, b, c};
}

// `dequantize` calls sums.add() with all of a thread's weights in a round.
template <class Config, class Dequantize, class CopyRound, class CopyStretch, class Level,
          class Rows, class PlainRows, class PlainColumns, class Results>
KS_INLINE void mma_gemv(Tasks tasks, Phase phase, const Extents& extents,
                        const Dequantize& dequantize, const CopyRound& copy_round,
                        const CopyStretch& copy_stretch, const Level& level, const Rows& rows,
                        const PlainRows& plain_rows, const PlainColumns& plain_columns,
                        const Results& results) {
  using T = ElementOf<Rows, Config::kRowWidth>;
  using Sums = FragmentSums<Config, T>;
  constexpr int kStages = Config::kStages, kSlices = Config::kSlices;
  constexpr int kWarpsAcross = Config::kColumns / Config::kWarpColumns;
  constexpr int kPartials = Config::kSplits * Config::kRows * Config::kColumns;

  const GemvTile<Config> tile(tasks, extents);
  const uint32 number = tasks.thread % Config::kBlock / kWarp;
  const int rank = tasks.thread % kRanks, member = tasks.thread % kWarp / kRanks;
  const int warp = number % kWarpsAcross, slice = number / kWarpsAcross;
  const StagedRows<Config, T> staged{shared_address(shared_memory).base + Config::kRowsPlace};
  const char* const stretch = shared_memory + Config::kStretchPlace;
  const uint32 ring = shared_address(shared_memory).base + Config::kRingPlace +
                      number * kStages * Config::kStageBytes;

  const auto fetch_round = [&](Index round, uint32 stage) KS_LAMBDA {
    if (round < tile.end) {
      copy_round(tile.at(warp * Config::kWarpColumns, round), BoxCopier<kWarp>{stage});
    }
    commit_copies();
  };
  const auto fetch_stretch = [&](Index first) KS_LAMBDA {
    const Index last = most(least(first + Config::kStretch, tile.end) - 1, first);
    copy_stretch(tile.at(0, first), int(tile.start(last) - tile.start(first)),
                 BoxCopier<Config::kBlock>{shared_address(stretch).base});
    commit_copies();
  };

  Index first = tile.begin, origin = first, round = first + slice;
  fetch_stretch(first);
  KS_UNROLL
  for (int i = 0; i < kStages; ++i)
    fetch_round(round + i * kSlices, ring + i * Config::kStageBytes);
  char* const scratch = static_cast<char*>(phase.scratch) +
                        tile.number * (Arrivals<Config::kSplits>::kBytes + 4 * kPartials);
  const Arrivals<Config::kSplits> arrivals(scratch);
  const PairDequantizer<Config, T> pairs(level, shared_memory);

  Sums sums;
  for (uint32 stage = ring;;) {
    const Index end = Config::kOneSpan ? tile.end : least(first + Config::kSpan, tile.end);
    staged.fill(rows, tile, extents.rows, first, int(end - first));
    if (first == origin) first == tile.begin ? await_copies<kStages>() : await_copies<0>();
    __syncthreads();
    KS_NO_UNROLL
    for (; round < end; round += kSlices) {
      await_copies<kStages - 1>();
      __syncwarp();
      sums.rows = staged.own_piece(int(round - first), member % Config::kRows, rank);
      dequantize(tile.at(warp * Config::kWarpColumns, round), rank, member, warp,
                 tile.start(origin), static_cast<const char*>(__cvta_shared_to_generic(stage)),
                 stretch, pairs, sums);
      __syncwarp();
      fetch_round(round + kStages * kSlices, stage);
      const uint32 last = ring + (kStages - 1) * Config::kStageBytes;
      stage = kStages == 2    ? ring + last - stage
              : stage == last ? ring
                              : stage + Config::kStageBytes;
    }
    first = end;
    if (first == tile.end) break;
    __syncthreads();
    if (!Config::kOneStretch && first == origin + Config::kStretch) fetch_stretch(origin = first);
  }
  finish_tile(tile, extents, sums, arrivals, reinterpret_cast<float32*>(scratch + arrivals.kBytes),
              CheckedResults<PlainRows, PlainColumns, Results>{1, extents.size_k, plain_rows,
                                                               plain_columns, results});
}

}  // namespace ks
