// A few vectors times a matrix whose lines run along the depth, on the CPU.
//
// A sum does not care in which order its terms come. So the matrix's codes stay in whichever lanes
// cost least to reach, and a first launch stages the vectors in that order. In the second, a task
// is a panel of lines.
#pragma once

#include "cpu/schedule/pairs.h"

namespace ks {

// Element `Place` of each 32-bit word, widened where it lies.
template <int Place, class T, int N>
KS_INLINE auto from_each_word(const Vec<T, N>& v) {
  constexpr int kWords = N * sizeof(T) / 4, kBits = 8 * sizeof(T),
                kAbove = 32 - kBits * (Place + 1);
  using Word = If<kIsSignedInteger<T>, int32, uint32>;
  const auto all = [](Word value) KS_LAMBDA { return splat<Word, kWords>(value); };
  const auto words = bitcast<Word>(v);
  if constexpr (kIsSame<T, bfloat16>) {
    return bitcast<float32>(Place == 0 ? bitwise_left_shift(words, all(16))
                                       : bitwise_and(words, all(0xffff0000)));
  } else if constexpr (kIsSignedInteger<T> || kAbove == 0) {
    return bitcast<int32>(bitwise_right_shift(bitwise_left_shift(words, all(kAbove)), all(24)));
  } else if constexpr (Place == 0 || x86::kBytes == 0 || Vec<T, N>::kSplit) {
    return bitcast<int32>(bitwise_and(bitwise_right_shift(words, all(8 * Place)), all(0xff)));
  } else {
    const auto route =
        generate<uint32, kWords>([](int i) KS_LAMBDA { return 0x80808000 + i % 4 * 4 + Place; });
    return bitcast<int32>(Vec<T, N>{x86::look_up(v.reg(), bitcast<T>(route).reg())});
  }
}

// Bytes `Place` and `Place + 2` of each word, which are below 32, as a pair of bfloat16.
template <int Place, int N>
KS_INLINE Vec<float32, N / 4> pair_from_each_word(const Vec<uint8, N>& v) {
  static_assert(N == 64);  // A parameter, so that other instruction sets leave the body unread.
  const auto table = generate<uint16, N / 2>(
      [](int code) KS_LAMBDA { return uint16(__builtin_bit_cast(uint32, float32(code)) >> 16); });
  const auto codes = bitcast<uint16>(v).reg() >> 8 * Place;
  return bitcast<float32>(Vec<uint16, N / 2>{x86::look_up_16(codes, table.reg())});
}

template <class Config, class Vectors, class Codes, class Scales, class Offsets>
class Gemv {
  static constexpr int kWidth = Config::kWidth, kLanes = Config::kLanes, kDeal = Config::kDeal;
  static constexpr int kLines = Config::kLines, kVectors = Config::kVectors;
  static constexpr int kStep = kWidth * Config::kUnroll;
  static constexpr int kInALane = Config::kPairs ? 2 : 1;
  static constexpr int kSlices = kWidth / kLanes / kInALane;  // Registers that a packet fills.
  static constexpr bool kScaled = !kIsSame<Scales, None>, kOffset = !kIsSame<Offsets, None>;
  // For a step: each slice of each vector and then, for the offsets, their sums.
  static constexpr int kStagedStep = (kStep / kInALane + (kOffset ? kLanes : 0)) * kVectors;

  using T = ElementOf<Vectors, kLanes>;
  using Sums = Vec<T, kLanes>;

 public:
  const Extents& extents;
  void* scratch;
  const Vectors& vectors;
  const Codes& codes;
  const Scales& scales;
  const Offsets& offsets;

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
  KS_INLINE Index steps() const { return ceil_quotient(extents.depth, kStep); }

  KS_INLINE T* staged(Index block, Index step) const {
    return static_cast<T*>(scratch) + (block * steps() + step) * kStagedStep;
  }

  // Element `place` of each word in one of a step's runs of words, from the plain order.
  static KS_INLINE Sums deal(const T* plain, int run, int place) {
    constexpr int kRun = kWidth / Config::kInterleave;
    const int first = run * kLanes * kDeal + place, lane = first % kWidth;
    const T* const from = plain + (first - lane) + lane % kRun * Config::kInterleave + lane / kRun;
    return generate<T, kLanes>([&](int i)
                                   KS_LAMBDA { return from[i * kDeal * Config::kInterleave]; });
  }

  KS_INLINE void stage(Index batch, Index row, Index step, T* to) const {
    T plain[kStep];
    for (int i = 0; i < kStep / kLanes; ++i) {
      const auto at =
          packet_at<kLanes, Config::kTail>(batch, row, step * (kStep / kLanes) + i, extents.depth);
      store(plain + i * kLanes, at.count > 0 ? padded(vectors, at) : Sums{});
    }
    Sums sum{};
    constexpr int kPlaces = kDeal / kInALane;
    for (int slice = 0; slice < kSlices * Config::kUnroll; ++slice, to += kVectors * kLanes) {
      Sums lanes = deal(plain, slice / kPlaces, slice % kPlaces);
      sum = add(sum, lanes);
      if constexpr (Config::kPairs) {
        const Sums seconds = deal(plain, slice / kPlaces, slice % kPlaces + 2);
        sum = add(sum, seconds);
        lanes = {(RegisterOf<T, kLanes>)(reg::as<uint32>(lanes.reg()) >> 16 |
                                         reg::as<uint32>(seconds.reg()))};
      }
      store(to, lanes);
    }
    if constexpr (kOffset) store(to, sum);
  }

  template <int Slice, class Packed>
  static KS_INLINE Sums slice_of(const Packed& packet) {
    const auto whole_words = part<Slice * kInALane / kDeal, kLanes * kDeal>(packet);
    if constexpr (Config::kPairs) {
      return pair_from_each_word<Slice % 2>(whole_words);
    } else if constexpr (kDeal == 1) {
      return cast<T>(whole_words);
    } else {
      return cast<T>(from_each_word<Slice % kDeal>(whole_words));
    }
  }

  // Adds one step's codes times the vectors to `sums`, or else starts them with that.
  template <bool Starts, bool Tail>
  KS_INLINE void sum_codes(Index batch, const Index (&lines)[kLines], Index step, const T* x,
                           Sums (&sums)[kLines][kVectors]) const {
    for_constants<Config::kUnroll>([&](auto unrolled) KS_LAMBDA {
      constexpr int kPacket = decltype(unrolled)::kValue;
      Returned<Codes, kWidth> packets[kLines];
      KS_UNROLL
      for (int r = 0; r < kLines; ++r) {
        packets[r] =
            padded(codes, packet_at<kWidth, Tail>(batch, lines[r], step * Config::kUnroll + kPacket,
                                                  extents.depth));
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
            constexpr bool kFirst = Starts && kPacket + kSlice == 0;
            Sums& sum = sums[r][v];
            if constexpr (Config::kPairs) {
              sum = multiply_add_pairs(weights, inputs, kFirst ? Sums{} : sum);
            } else {
              sum = kFirst ? mul(weights, inputs) : multiply_add(weights, inputs, sum);
            }
          }
        }
      });
    });
  }

  template <bool Tail>
  KS_INLINE void sum_step(Index batch, const Index (&lines)[kLines], Index step, const T* x,
                          Sums (&totals)[kLines][kVectors]) const {
    if constexpr (!kScaled) {
      sum_codes<false, Tail>(batch, lines, step, x, totals);
    } else {
      Sums sums[kLines][kVectors];
      sum_codes<true, Tail>(batch, lines, step, x, sums);
      KS_UNROLL
      for (int r = 0; r < kLines; ++r) {
        const Packet<kLanes, true> at{lines[r], batch, step};
        KS_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          totals[r][v] = multiply_add(sums[r][v], scales(at), totals[r][v]);
          if constexpr (kOffset) {
            const Sums inputs = load<kLanes>(x + kStep / kInALane * kVectors + v * kLanes);
            totals[r][v] = multiply_add(inputs, offsets(at), totals[r][v]);
          }
        }
      }
    }
  }

  // Adds the steps [begin, end) to `totals`, which step 0 starts.
  KS_INLINE void sum_steps(Index block, Index batch, const Index (&lines)[kLines], Index begin,
                           Index end, Sums (&totals)[kLines][kVectors]) const {
    Sums sums[kLines][kVectors] = {};
    const Index whole = Config::kTail ? least(end, quotient(extents.depth, kStep)) : end;
    const T* x = staged(block, begin);
    for (Index step = begin; step < whole; ++step, x += kStagedStep)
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

template <class Config, class Vectors, class Codes, class Scales, class Offsets, class Results>
KS_INLINE void gemv(Tasks tasks, Phase phase, const Extents& extents, const Vectors& vectors,
                    const Codes& codes, const Scales& scales, const Offsets& offsets,
                    const Results& results) {
  const Gemv<Config, Vectors, Codes, Scales, Offsets> work{extents, phase.scratch, vectors,
                                                           codes,   scales,        offsets};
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
