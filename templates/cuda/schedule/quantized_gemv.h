// A few vectors times a quantised matrix whose lines run along K, on CUDA.
//
// In each round, a block copies a team's steps of its lines to shared memory, as they are stored,
// and stages the vectors beside them. Each thread then dequantises one step of one line.
// Neighbouring threads have the same step of different lines, and so read the vectors in one
// request.
#pragma once

#include "cuda/schedule/codes.h"
#include "cuda/schedule/shared_tile.h"

#include "common/schedule/code_tile.h"

namespace ks {

// A round's stored bytes. `first(at)` is the first element that a step reads from a buffer.
template <class Config>
struct StagedLines {
  char* shared;
  Packet<1, true> start, last;  // The round's steps, in the block's first line.
  Index lines;                  // Of the matrix.

  // Neighbouring threads copy a line. They start at an even chunk, so that each sector is asked for
  // once.
  template <int Place, int Bytes, int Span, class T, class F>
  KS_INLINE void copy(const T* buffer, Index size, const F& first) const {
    constexpr int kChunk = kChunkBytes / sizeof(T), kTeam = Config::kTeam;
    const int line = threadIdx.x / kTeam;
    const Index begin = first(in_line(start, line)) & -kChunk;
    const int skipped = int(threadIdx.x % kTeam) * kChunk - int(begin & kChunk);
    const Index own = begin + skipped;
    const int wanted = int(first(in_line(last, line)) - own) + Span / int(sizeof(T));
    const int there = int(least(size - own, Bytes + kChunkBytes)) * int(sizeof(T));
    const uint32 to =
        shared_address(shared).base + line * Config::kLineBytes + skipped * int(sizeof(T));
    for_constants<Bytes / kChunkBytes / kTeam + 1>([&](auto turn) KS_LAMBDA {
      constexpr int kAt = decltype(turn)::kValue * kTeam * kChunk, kOffset = kAt * sizeof(T);
      if (kAt < wanted && (kAt > 0 || skipped >= 0)) {
        copy_chunk(SharedAddress<Place + kOffset>{to}, buffer + own + kAt,
                   int(least(there - kOffset, kChunkBytes)));
      }
    });
  }

  // In place of `buffer`, for this thread's line.
  template <int Place, class T, class F>
  KS_INLINE const T* view(const F& first) const {
    const int line = threadIdx.x % Config::kLines;
    const Index from = first(in_line(start, line)) & -Index(kChunkBytes / sizeof(T));
    return reinterpret_cast<const T*>(shared + line * Config::kLineBytes + Place) - from;
  }

  KS_INLINE Packet<1, true> in_line(Packet<1, true> at, int line) const {
    at.line = least(at.line + line, lines - 1);
    return at;
  }

 private:
  template <int Offset>
  static KS_INLINE void copy_chunk(SharedAddress<Offset> to, const void* from, int count) {
#if __CUDA_ARCH__ >= 800
    copy_async(to, from, count);
#else
    const auto* const bytes = static_cast<const uint8*>(from);
    store_shared(to, count == kChunkBytes ? load<kChunkBytes, kChunkBytes>(bytes)
                                          : load_lanes<kChunkBytes>(bytes, 0, count));
#endif
  }
};

// One step of the vectors, in their own order: any lane can go to any register for nothing.
template <class Config, class T, class Input, class Positions, bool Scaled>
struct StagedStep {
  static constexpr int kChunk = kChunkBytes / sizeof(Input);
  static constexpr int kParts = (Config::kVectorWidth + kChunk - 1) / kChunk;
  static constexpr int kCodeBytes = (Config::kStep + kChunk - 1) / kChunk * kChunkBytes;
  static constexpr int kGroups = (Config::kStep - 1) / Config::kGroup + 1;
  static constexpr int kSlabBytes =
      kCodeBytes + (Config::kIntegers ? (kGroups + 3) / 4 * kChunkBytes : 0);

  char* first;

  KS_INLINE Input* inputs(int slab, int v) const {
    return reinterpret_cast<Input*>(first + v * Config::kTeam * Config::kInputBytes +
                                    slab * kSlabBytes);
  }
  KS_INLINE T* scales(int slab, int v) const {
    return reinterpret_cast<T*>(inputs(slab, v) + kCodeBytes / sizeof(Input));
  }

  // Packet i. Its chunks go far apart, so that neighbouring threads write neighbouring ones.
  KS_INLINE void put(int slab, int v, int i, const Vec<Input, Config::kVectorWidth>& packet) const {
    constexpr int kPart = Config::kVectorWidth / kParts;
    for_constants<kParts>([&](auto number) KS_LAMBDA {
      constexpr int kNumber = decltype(number)::kValue;
      store<kPart * sizeof(Input)>(inputs(slab, v) + kNumber * (Config::kStep / kParts) + i * kPart,
                                   part<kNumber, kPart>(packet));
    });
  }

  template <int Slab, int Number, int Place>
  KS_INLINE Vec<T, 4> slice(int v) const {
    return pick<16 * Number + Place, 4, 1, kParts>(inputs(Slab, v), Indices<4>{});
  }
  template <int Slab, int Number>
  KS_INLINE Vec<Input, 16> bytes(int v) const {
    return pick<16 * Number, 1, 1, kParts>(inputs(Slab, v), Indices<16>{});
  }
  template <int Slab, int Number>
  KS_INLINE Vec<T, 4> scale(int v) const {
    if constexpr (Scaled)
      return pick<16 * Number, 4, Config::kGroup, 1>(scales(Slab, v), Indices<4>{});
    return splat<T, 4>(1);
  }
  template <int Slab, int Number>
  KS_INLINE Vec<int32, 4> sum(int v, const Vec<int32, 4>& before) const {
    return dot_bytes<1>(splat<uint8, 16>(1), bytes<Slab, Number>(v), before);
  }

 private:
  // The compiler loads each chunk once.
  template <int First, int Stride, int Sharers, int Parts, class E, int... I>
  static KS_INLINE Vec<E, sizeof...(I)> pick(const E* p, Sequence<I...>) {
    return vec_of<E>(
        element<(Positions::kList[First + I * Stride] + Sharers) / Sharers - 1, Parts>(p)...);
  }

  template <int Position, int Parts, class E>
  static KS_INLINE E element(const E* p) {
    constexpr int kEach = kChunkBytes / sizeof(E), kNumber = Position / kEach;
    constexpr int kStart = kNumber % Parts * (Config::kStep / Parts) + kNumber / Parts * kEach;
    if constexpr (Position < 0) return 0;
    return lane(load<kEach, kChunkBytes>(p + kStart), (Position + kEach) % kEach);
  }
};

template <class Config, class Copies, class Positions, class Vectors, class Scales, class Level,
          class Weight, class Codes, class Rows, class Columns, class Results, class Code>
KS_INLINE void quantized_gemv(Tasks tasks, Phase, const Extents& extents, const Copies& copies,
                              Positions, const Vectors& vectors, const Scales& scales,
                              const Level& level, const Weight& weight, const Codes& codes,
                              const Rows& plain_rows, const Columns& plain_columns,
                              const Results& results, Code) {
  constexpr int kVectors = Config::kVectors, kSlabs = Config::kColumnSlabs, kLines = Config::kLines;
  constexpr int kTeam = Config::kTeam, kWidth = Config::kVectorWidth;
  using T = ElementOf<Rows, 1>;
  using Input = ElementOf<Vectors, kWidth>;
  using Staged = StagedStep<Config, T, Input, Positions, !kIsSame<Scales, None>>;
  using Sink = LineSums<Config, T, Staged, Weight>;

  auto& table = shared_as<float32[256]>();
  char* const shared = shared_memory + sizeof(table);
  if constexpr (Config::kTable > 0) {
    for (int i = tasks.thread; i < Config::kTable; i += Config::kBlock)
      table[i] = lane(level(Packet<1, true>{}, code_of_entry<Config, Code>(i)), 0);
  }
  const Index across = ceil_quotient(extents.columns, kLines);
  const Index down = ceil_quotient(extents.rows, kVectors);
  const Index batch = quotient(tasks.block, across * down);
  const Index left = residue(tasks.block, across) * kLines;
  const Index top = residue(quotient(tasks.block, across), down) * kVectors;
  const int line = tasks.thread % kLines, rank = tasks.thread / kLines;
  const Steps<Config> steps{extents.size_k};
  const auto staged = [&](int step) KS_LAMBDA {
    return Staged{shared + kLines * Config::kLineBytes + step * Config::kInputBytes};
  };
  // Calls f(step, slab, i) for each i below Count, in each slab of the round's steps.
  const auto share_out = [&](auto count, int steps_in_round, const auto& f) KS_LAMBDA {
    constexpr uint32 kCount = decltype(count)::kValue, kInAStep = kCount * Config::kKSlabs;
    for (uint32 i = tasks.thread; i < steps_in_round * kInAStep; i += Config::kBlock)
      f(int(i / kInAStep), int(i % kInAStep / kCount), int(i % kCount));
  };

  const Levels<Config> levels{table};
  Sink sink{levels, weight, staged(rank)};
  KS_NO_UNROLL
  for (Index round = 0; round < steps.count(); round += kTeam) {
    const int count = int(least(steps.count() - round, kTeam));
    const StagedLines<Config> stage{shared, steps.at(batch, left, round),
                                    steps.at(batch, left, round + count - 1), extents.columns};
    copies(stage);
    commit_copies();
    KS_NO_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Index row = least(top + v, extents.rows - 1);
      share_out(
          Constant<Config::kStep / kWidth>{}, count, [&](int step, int slab, int i) KS_LAMBDA {
            staged(step).put(
                slab, v, i,
                steps.template inputs<kWidth>(vectors, batch, row, round + step, slab, i * kWidth));
          });
      if constexpr (!kIsSame<Scales, None>) {
        share_out(Constant<Staged::kGroups>{}, count, [&](int step, int slab, int i) KS_LAMBDA {
          const int last = (i + 1) * Config::kGroup - 1;
          staged(step).scales(slab, v)[i] =
              lane(steps.template inputs<1>(scales, batch, row, round + step, slab, last), 0);
        });
      }
    }
    await_copies<0>();
    __syncthreads();
    if (rank < count) codes(stage.in_line(steps.at(batch, left, round + rank), line), stage, sink);
    __syncthreads();
  }

  constexpr int kPitch = Config::kBlock + kLines;  // So that a warp's sums are on different banks.
  T* const parts = reinterpret_cast<T*>(shared);
  KS_UNROLL
  for (int i = 0; i < kSlabs * kVectors; ++i) {
    parts[i * kPitch + tasks.thread] =
        lane(reduce_lanes(sink.totals[i / kVectors][i % kVectors], Sum{}), 0);
  }
  __syncthreads();
  const CheckedResults<Rows, Columns, Results> finish{
      Sink::kExcess, extents.size_k * Config::kKSlabs, plain_rows, plain_columns, results};
  KS_NO_UNROLL
  for (int i = rank; i < kSlabs * kVectors; i += kTeam) {
    Vec<T, 1> total{};
    KS_UNROLL
    for (int each = 0; each < kTeam; ++each)
      total = add(total, splat<T, 1>(parts[i * kPitch + each * kLines + line]));
    if (top + i % kVectors < extents.rows && left + line < extents.columns) {
      finish(Packet<1, true>{top + i % kVectors, batch,
                             column_of<Config>(left + line, i / kVectors, extents.columns)},
             total);
    }
  }
}

}  // namespace ks
