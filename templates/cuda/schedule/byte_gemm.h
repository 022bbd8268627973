// A gemm of two factors' codes, on the tensor cores for integers or for float8. Scales that change
// along K pass through the stages beside the codes. The sums of each group of codes are
// then promoted: scaled, and added to totals in float32.
#pragma once

#include "cuda/schedule/gemm.h"

#include "common/schedule/quantized.h"

namespace ks {

// What a tile's groups share, as floats in shared memory: [member of Group][group][line].
template <class Config, int Lines, class F>
class GroupTile {
  static constexpr int kGroups = Config::kSizeK / Config::kGroup;
  static constexpr int kPitch =
      Lines + kWarp / kGroups;  // A warp's stores miss each other's banks.
  static constexpr int kLinesInATurn = Config::kBlock / kGroups;
  static constexpr int kTurns = (Lines + kLinesInATurn - 1) / kLinesInATurn;
  using Shared = Returned<F, 1>;

 public:
  static constexpr int kMembers = sizeof(Shared) / sizeof(float32);
  static constexpr int kBytes = sizeof(Shared) * kGroups * kPitch;

  KS_INLINE GroupTile(const F& f, char* tile, Index batch, Index lines, Index size_k)
      : f_(f), tile_(tile), batch_(batch), lines_(lines), size_k_(size_k) {}

  // Past an edge, it repeats the last line or group.
  KS_INLINE void fetch(Index first, Index step) {
    const Index k = step * Config::kSizeK + own_group() * Config::kGroup;
    KS_UNROLL
    for (int turn = 0; turn < kTurns; ++turn) {
      held_[turn] = f_(Packet<1, true>{least(first + own_line(turn), lines_ - 1), batch_,
                                       Config::kRaggedK ? least(k, size_k_ - 1) : k});
    }
  }

  KS_INLINE void put(int stage) const {
    if (kLinesInATurn > Lines && own_line(0) >= Lines) return;
    KS_UNROLL
    for (int i = 0; i < kTurns * kMembers; ++i) {
      *place(stage, i % kMembers, own_group(), own_line(i / kMembers)) =
          lane(held_[i / kMembers].values[i % kMembers], 0);
    }
  }

  // For a thread's four sums, which lie `Down` and `Across` lines apart.
  template <int Down, int Across>
  KS_INLINE Group<float32, 4, kMembers> read(int stage, int group, int line) const {
    Group<float32, 4, kMembers> result;
    KS_UNROLL
    for (int member = 0; member < kMembers; ++member) {
      const float32* const from = place(stage, member, group, line);
      if constexpr (Across == 0) {
        result.values[member] = {{from[0], from[0], from[Down], from[Down]}};
      } else {
        result.values[member] = shuffle<0, 1, 0, 1>(load<2, 8>(from));
      }
    }
    return result;
  }

 private:
  static KS_INLINE int own_group() { return threadIdx.x % kGroups; }
  static KS_INLINE int own_line(int turn) { return threadIdx.x / kGroups + turn * kLinesInATurn; }

  KS_INLINE float32* place(int stage, int member, int group, int line) const {
    return reinterpret_cast<float32*>(tile_ + stage) + (member * kGroups + group) * kPitch + line;
  }

  const F& f_;
  char* tile_;
  Index batch_, lines_, size_k_;
  Shared held_[kTurns];
};

// For a factor whose groups share nothing.
template <class Config, int Lines>
class GroupTile<Config, Lines, None> {
 public:
  static constexpr int kMembers = 1, kBytes = 0;

  KS_INLINE GroupTile(None, char*, Index, Index, Index) {}
  KS_INLINE void fetch(Index, Index) {}
  KS_INLINE void put(int) const {}

  template <int Down, int Across>
  KS_INLINE Group<float32, 4, 1> read(int, int, int) const {
    return group_of(splat<float32, 4>(1));
  }
};

// FactorTiles, with sums that are promoted after every Config::kGroup of K. A group of columns
// adds  scale * weight(at, group, sum of code * input, sum of inputs)  or, with no such functor,
// its scale times the first sum.
template <class Config, class Rows, class Columns, class RowGroups, class ColumnGroups,
          class Weight>
class PromotingTiles {
  using Codes = FactorTiles<Config, Rows, Columns>;
  using A = typename Codes::A;
  using B = typename Codes::B;
  using RowGroupTile = GroupTile<Config, Config::kRows, RowGroups>;
  using ColumnGroupTile = GroupTile<Config, Config::kColumns, ColumnGroups>;
  using Sums = Vec<SumOf<A>, 4>;
  using Floats = Vec<float32, 4>;
  static constexpr int kDown = Config::kWarpRows / 16, kAcross = Config::kWarpColumns / 8;
  // A slice is one step of the tensor cores, or two if a group is only half of it.
  static constexpr int kSliceK = kSliceBytes / sizeof(A);
  static constexpr int kSteps = Config::kGroup < kSliceK ? 2 : 1, kStep = kSliceK / kSteps;

  // Converting an integer is slow. But added to the bits of this float, a sum below 2^22 is added
  // to its value.
  static constexpr float32 kAnchor = 0x1.8p23f;
  static constexpr int kAnchorBits = 0x4b400000;
  template <class T>
  static constexpr int kLargest = kIsSame<T, uint8> ? 255 : 128;
  static constexpr bool kIsAnchored =
      !kIsStorage<A> && Config::kGroup * kLargest<A> * kLargest<B> < 1 << 22;

  struct Slice {
    typename Codes::Fragments codes;
    Group<float32, 4, RowGroupTile::kMembers> rows[kSteps][kDown];
    Group<float32, 4, ColumnGroupTile::kMembers> columns[kSteps][kAcross];
  };

 public:
  using Warp = WarpProduct<float32, Config::kWarpRows, Config::kWarpColumns>;
  static constexpr int kBytes = Codes::kBytes + RowGroupTile::kBytes + ColumnGroupTile::kBytes;
  static constexpr int kSlices = Codes::kSlices;

  KS_INLINE PromotingTiles(const BlockTile<Config>& tile, const Extents& extents, const Rows& rows,
                           const Columns& columns, const RowGroups& row_groups,
                           const ColumnGroups& column_groups, const Weight& weight)
      : tile_(tile),
        codes_(tile, extents, rows, columns),
        row_groups_(row_groups, shared_memory + Codes::kBytes, tile.batch, extents.rows,
                    extents.size_k),
        column_groups_(column_groups, shared_memory + Codes::kBytes + RowGroupTile::kBytes,
                       tile.batch, extents.columns, extents.size_k),
        weight_(weight) {}

  KS_INLINE void fetch(Index step, int stage) {
    row_groups_.fetch(tile_.top, least(step, tile_.end - 1));
    column_groups_.fetch(tile_.left, least(step, tile_.end - 1));
    codes_.fetch(step, stage);
  }

  KS_INLINE void put(int stage) const {
    codes_.put(stage);
    row_groups_.put(stage);
    column_groups_.put(stage);
  }

  // The compiler drops the reads for a step that does not end its group.
  template <int Number>
  KS_INLINE Slice read(int stage) const {
    const int row = tile_.warp_top() + threadIdx.x % kWarp / 4;
    // Where a warp's columns have one scale, it meets each row's only once.
    constexpr int kApart = Config::kColumnsAlike ? 0 : 1;
    const int column = tile_.warp_left() + kApart * (threadIdx.x % 4 * 2);
    Slice slice{codes_.template read<Number>(stage)};
    KS_UNROLL
    for (int step = 0; step < kSteps; ++step) {
      const int group = (Number * kSliceK + step * kStep) / Config::kGroup;
      KS_UNROLL
      for (int i = 0; i < kDown; ++i)
        slice.rows[step][i] = row_groups_.template read<8, 0>(stage, group, row + 16 * i);
      KS_UNROLL
      for (int j = 0; j < kAcross; ++j)
        slice.columns[step][j] =
            column_groups_.template read<0, kApart>(stage, group, column + kApart * 8 * j);
    }
    return slice;
  }

  template <int Number>
  KS_INLINE void add(const Slice& slice, Warp& warp) {
    constexpr bool kStarts = Number * kSliceK % Config::kGroup == 0;
    constexpr bool kEnds = (Number + 1) * kSliceK % Config::kGroup == 0;
    KS_UNROLL
    for (int n = 0; n < kSteps * kDown; ++n) {
      const int step = n / kDown, i = n % kDown;
      const auto add_step = [&](uint32 b0, uint32 b1, Sums& sums) KS_LAMBDA {
        const uint32(&a)[4] = slice.codes.rows.words[i];
        if constexpr (kStarts) sums = splat<SumOf<A>, 4>(kIsAnchored ? kAnchorBits : 0);
        if constexpr (kSteps == 1) {
          mma<A, B>(a, b0, b1, sums);
        } else {
          half_mma<A, B>(a[2 * step], a[2 * step + 1], step == 0 ? b0 : b1, sums);
        }
      };
      if constexpr (!kIsSame<Weight, None>) add_step(0x01010101, 0x01010101, inputs_[i]);
      KS_UNROLL
      for (int j = 0; j < kAcross; ++j) {
        const uint32(&b)[4] = slice.codes.columns.words[j / 2];
        add_step(b[j % 2 * 2], b[j % 2 * 2 + 1], dots_[i][j]);
        if constexpr (kEnds) {
          promote(dots_[i][j], inputs_[i], slice.rows[step][i].scale(), slice.columns[step][j],
                  warp.sums[i][j]);
        }
      }
    }
  }

 private:
  template <class Shared>
  KS_INLINE void promote(const Sums& dots, const Sums& inputs, const Floats& row_scale,
                         const Shared& group, Floats& totals) const {
    Floats sums = as_floats(dots), scale = row_scale;
    if constexpr (!kIsSame<Weight, None>)
      sums = weight_(Packet<4, true>{}, group, sums, as_floats(inputs));
    if constexpr (kIsAnchored && kIsSame<Weight, None> && Config::kColumnsScaled &&
                  !Config::kColumnsAlike) {
      // One fma both takes off the anchor and scales. Their product is exact once the scale has
      // lost its last two bits, which a half type's lacks anyway.
      const auto own =
          bitcast<float32>(bitwise_and(bitcast<uint32>(group.scale()), splat<uint32, 4>(~3u)));
      sums = fma(bitcast<float32>(dots), own, mul(own, splat<float32, 4>(-kAnchor)));
    } else if constexpr (Config::kColumnsScaled) {
      scale = mul(scale, group.scale());
    }
    totals = fma(sums, scale, totals);
  }

  static KS_INLINE Floats as_floats(const Sums& sums) {
    if constexpr (kIsAnchored) {
      return sub(bitcast<float32>(sums), splat<float32, 4>(kAnchor));
    } else {
      return cast<float32>(sums);
    }
  }

  const BlockTile<Config>& tile_;
  Codes codes_;
  RowGroupTile row_groups_;
  ColumnGroupTile column_groups_;
  const Weight& weight_;
  Sums dots_[kDown][kAcross], inputs_[kDown];  // Of the group so far.
};

// `scales` gives, for a packet of results, the scales that hold for all of K.
template <class Config, class Rows, class Columns, class RowGroups, class ColumnGroups,
          class Weight, class Scales, class PlainRows, class PlainColumns, class Results>
KS_INLINE void byte_gemm(Tasks tasks, Phase phase, const Extents& extents, const Rows& rows,
                         const Columns& columns, const RowGroups& row_groups,
                         const ColumnGroups& column_groups, const Weight& weight,
                         const Scales& scales, const PlainRows& plain_rows,
                         const PlainColumns& plain_columns, const Results& results) {
  constexpr float32 kExcess = Config::kScales == 2   ? kHeadroom * kHeadroom
                              : Config::kScales == 1 ? kHeadroom
                                                     : 1;
  const CheckedResults<PlainRows, PlainColumns, Results> checked{
      kExcess, extents.size_k, plain_rows, plain_columns, results};
  const auto finish = [&](const auto& at, const auto& sums) KS_LAMBDA {
    if constexpr (kIsSame<Scales, None>) {
      checked(at, sums);
    } else {
      checked(at, mul(cast<float32>(sums), scales(at)));
    }
  };
  if constexpr (Config::kGroup == 0) {
    gemm<Config>(tasks, phase, extents, rows, columns, finish);
  } else {
    multiply_tiles<Config, PromotingTiles<Config, Rows, Columns, RowGroups, ColumnGroups, Weight>>(
        tasks, phase, extents, finish, rows, columns, row_groups, column_groups, weight);
  }
}

}  // namespace ks
