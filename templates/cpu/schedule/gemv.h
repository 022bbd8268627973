// A few vectors times a matrix whose lines run along K, on the CPU.
//
// A sum does not care in which order its terms come. So narrow elements are widened where they lie
// in their words, and a first launch stages the vectors in that order. In the second, a task is a
// panel of lines.
#pragma once

#include "cpu/schedule/codes.h"

namespace ks {

template <class Config, class Vectors, class Matrix>
class Gemv {
  static constexpr int kWidth = Config::kWidth, kLanes = Config::kLanes;
  static constexpr int kLines = Config::kLines, kVectors = Config::kVectors;
  static constexpr int kStep = kWidth * Config::kUnroll;
  static constexpr int kSlices = kWidth / kLanes;  // Registers that a packet fills.

  using T = ElementOf<Vectors, kLanes>;
  using Stored = ElementOf<Matrix, kWidth>;
  using Sums = Vec<T, kLanes>;

  // The neighbouring elements that go to one lane, as they share a word.
  static constexpr int kInAWord = kIsSame<Stored, bfloat16>                         ? 2
                                  : kIsSame<Stored, int8> || kIsSame<Stored, uint8> ? 4
                                                                                    : 1;
  static constexpr int kDeal = sizeof(T) == 4 && kSlices >= kInAWord ? kInAWord : 1;

 public:
  const Extents& extents;
  void* scratch;
  const Vectors& vectors;
  const Matrix& matrix;

  KS_INLINE Index blocks() const { return ceil_quotient(extents.rows, kVectors); }

  KS_INLINE void stage(Index block) const {
    const Index batch = quotient(block, blocks());
    for (int v = 0; v < kVectors; ++v) {
      const Index row = least(residue(block, blocks()) * kVectors + v, extents.rows - 1);
      for (Index step = 0; step < steps(); ++step)
        stage(batch, row, step, staged(block, step) + v * kLanes);
    }
  }

  template <class Results>
  KS_INLINE void multiply(Index block, Index first, const Results& results) const {
    const Index batch = quotient(block, blocks());
    const int count = int(least(extents.columns - first, Config::kPanel));
    // Lines that are multiplied together lie far apart, so that each is a long stream.
    const int turns = (count + kLines - 1) / kLines;
    Sums totals[Config::kPanel / kLines][kLines][kVectors];
    const Index chunk =
        ceil_quotient(steps(), most(ceil_quotient(steps(), Config::kCachedSteps), 1));
    Index begin = 0;
    do {
      for (int turn = 0; turn < turns; ++turn) {
        Index lines[kLines];
        KS_UNROLL
        for (int r = 0; r < kLines; ++r) lines[r] = first + least(r * turns + turn, count - 1);
        sum_steps(block, batch, lines, begin, least(begin + chunk, steps()), totals[turn]);
      }
      begin += chunk;
    } while (begin < steps());

    const Index top = residue(block, blocks()) * kVectors;
    for (int v = 0; v < least(extents.rows - top, kVectors); ++v) {
      for (int line = 0, turn = 0, r = 0; line < count; ++line) {
        results(Packet<1, true>{top + v, batch, first + line},
                reduce_lanes(totals[turn][r][v], Sum{}));
        if (++turn == turns) turn = 0, ++r;
      }
    }
  }

 private:
  KS_INLINE Index steps() const { return ceil_quotient(extents.size_k, kStep); }

  KS_INLINE T* staged(Index block, Index step) const {
    return static_cast<T*>(scratch) + (block * steps() + step) * kStep * kVectors;
  }

  KS_INLINE void stage(Index batch, Index row, Index step, T* to) const {
    T plain[kStep];
    for (int i = 0; i < kStep / kLanes; ++i) {
      const auto at =
          packet_at<kLanes, Config::kTail>(batch, row, step * (kStep / kLanes) + i, extents.size_k);
      store(plain + i * kLanes, at.count > 0 ? padded(vectors, at) : Sums{});
    }
    for (int slice = 0; slice < kStep / kLanes; ++slice, to += kVectors * kLanes) {
      const T* const from = plain + slice / kDeal * kDeal * kLanes + slice % kDeal;
      store(to, generate<T, kLanes>([&](int i) KS_LAMBDA { return from[i * kDeal]; }));
    }
  }

  template <int Slice>
  static KS_INLINE Sums slice_of(const Vec<Stored, kWidth>& packet) {
    const auto elements = part<Slice / kDeal, kLanes * kDeal>(packet);
    if constexpr (kDeal == 1) {
      return cast<T>(elements);
    } else if constexpr (kDeal == 4) {
      return cast<T>(
          detail::whole_byte<Slice % 4, kIsSame<Stored, int8>>(bitcast<uint8>(elements)));
    } else {
      const auto words = bitcast<uint32>(elements);
      return bitcast<T>(Slice % 2 == 0 ? bitwise_left_shift(words, splat<uint32, kLanes>(16))
                                       : bitwise_and(words, splat<uint32, kLanes>(0xffff0000)));
    }
  }

  template <bool Tail>
  KS_INLINE void sum_step(Index batch, const Index (&lines)[kLines], Index step, const T* x,
                          Sums (&sums)[kLines][kVectors]) const {
    for_constants<Config::kUnroll>([&](auto unrolled) KS_LAMBDA {
      constexpr int kPacket = decltype(unrolled)::kValue;
      Vec<Stored, kWidth> packets[kLines];
      KS_UNROLL
      for (int r = 0; r < kLines; ++r) {
        packets[r] =
            padded(matrix, packet_at<kWidth, Tail>(
                               batch, lines[r], step * Config::kUnroll + kPacket, extents.size_k));
      }
      for_constants<kSlices>([&](auto slice) KS_LAMBDA {
        constexpr int kSlice = decltype(slice)::kValue;
        KS_UNROLL
        for (int r = 0; r < kLines; ++r) {
          const Sums weights = slice_of<kSlice>(packets[r]);
          KS_UNROLL
          for (int v = 0; v < kVectors; ++v) {
            const Sums inputs =
                load<kLanes>(x + ((kPacket * kSlices + kSlice) * kVectors + v) * kLanes);
            sums[r][v] = multiply_add(weights, inputs, sums[r][v]);
          }
        }
      });
    });
  }

  // Adds the steps [begin, end) to `totals`, which step 0 starts.
  KS_INLINE void sum_steps(Index block, Index batch, const Index (&lines)[kLines], Index begin,
                           Index end, Sums (&totals)[kLines][kVectors]) const {
    Sums sums[kLines][kVectors] = {};
    const Index whole = Config::kTail ? least(end, quotient(extents.size_k, kStep)) : end;
    const T* x = staged(block, begin);
    for (Index step = begin; step < whole; ++step, x += kStep * kVectors)
      sum_step<false>(batch, lines, step, x, sums);
    if constexpr (Config::kTail) {
      if (whole < end) sum_step<true>(batch, lines, whole, x, sums);
    }
    KS_UNROLL
    for (int i = 0; i < kLines * kVectors; ++i) {
      Sums& total = totals[i / kVectors][i % kVectors];
      total = add(sums[i / kVectors][i % kVectors], begin == 0 ? Sums{} : total);
    }
  }
};

template <class Config, class Vectors, class Matrix, class Results>
KS_INLINE void gemv(Tasks tasks, Phase phase, const Extents& extents, const Vectors& vectors,
                    const Matrix& matrix, const Results& results) {
  const Gemv<Config, Vectors, Matrix> work{extents, phase.scratch, vectors, matrix};
  const Index panels = ceil_quotient(extents.columns, Config::kPanel);
  for (Index task = tasks.begin; task < tasks.end; ++task) {
    if (phase.number == 0) {
      work.stage(task);
    } else {
      work.multiply(quotient(task, panels), residue(task, panels) * Config::kPanel, results);
    }
  }
}

}  // namespace ks
