// The rows that meet a packed matrix on the CPU. Each element, or quad of bytes, is broadcast from
// memory to all the columns.
#pragma once

#include "cpu/schedule/codes.h"

#include "common/schedule/panels.h"

namespace ks {

// Of one row.
template <class Format, bool Integers = Format::kIntegers>
struct StagedChunk {
  float32 elements[kChunkDepth];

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
    const auto bytes = rows(Packet<kChunkDepth, true>{row, 0, chunk});
    store(quads, bitcast<int32>(bytes));
    const auto sums = dot_bytes<1>(splat<uint8, kChunkDepth>(1), bytes, Vec<int32, kChunkQuads>{});
    for_constants<Format::kGroups>([&](auto g) KS_LAMBDA {
      constexpr int kNumber = decltype(g)::kValue;
      const int32 sum = lane(reduce_lanes(part<kNumber, Format::kQuads>(sums), Sum{}), 0);
      groups[kNumber] = {-Format::kZero * sum, 1, float32(sum)};
      if constexpr (!kIsSame<Scales, None>) {
        const Index k = chunk * kChunkDepth + kNumber * Format::kGroup;
        groups[kNumber].scale = lane(scales(Packet<1, true>{row, 0, k}), 0);
      }
    });
  }
};

// A chunk of each row of a tile, as add_group() takes them.
template <class Format>
struct StagedRows {
  static constexpr int kLanes = Format::kLanes, kQuads = Format::kQuads;
  using Sums = Vec<float32, kLanes>;
  using Dots = Vec<int32, kLanes>;
  using Bytes = Vec<uint8, 4 * kLanes>;

  const StagedChunk<Format>* rows;

  KS_INLINE float32 scale(int r, int g) const { return rows[r].groups[g].scale; }
  KS_INLINE float32 sum(int r, int g) const { return rows[r].groups[g].sum; }

  KS_INLINE void multiply_add(int r, int k, const Sums& weights, Sums& sums) const {
    const float32& element = rows[r].elements[k];
    if constexpr (x86::kBytes == 0) {
      sums = ks::multiply_add(weights, splat<float32, kLanes>(element), sums);
    } else {
      // Written out, because g++ would otherwise finish one row before the next, and spill weights.
      auto out = sums.reg();
      if constexpr (x86::kMasks) {
        KS_X86("vfmadd231ps %2%{1to16%}, %1, %0" : "+v"(out) : "v"(weights.reg()), "m"(element));
      } else {
        KS_X86("vfmadd231ps %2, %1, %0" : "+v"(out) : "v"(weights.reg()),
               "v"(splat<float32, kLanes>(element).reg()));
      }
      sums = {out};
    }
  }

  KS_INLINE Dots dot(int r, int g, const Bytes (&codes)[kQuads]) const {
    const int32* const quads = rows[r].quads + g * kQuads;
    Dots dots = Format::kZero == 0 ? Dots{} : splat<int32, kLanes>(rows[r].groups[g].start);
#ifdef __AVX512VNNI__
    auto out = dots.reg();
    KS_UNROLL
    for (int i = 0; i < kQuads; ++i)
      KS_X86("vpdpbusd %2%{1to16%}, %1, %0" : "+v"(out) : "v"(codes[i].reg()), "m"(quads[i]));
    return {out};
#else
    if constexpr (x86::kBytes == 0) {
      for (int i = 0; i < kQuads; ++i) dots = dot_bytes<255>(codes[i], spread(quads[i]), dots);
      return dots;
    } else if constexpr (Format::kMostCode < 128) {
      return add(dots,
                 small_dot<Format::kMostCode>([&](int i) KS_LAMBDA { return codes[i]; }, quads));
    } else {
      const auto nibbles = [&](uint32 shift) KS_LAMBDA {
        return small_dot<15>(
            [&](int i) KS_LAMBDA {
              const auto moved =
                  bitwise_right_shift(bitcast<uint32>(codes[i]), splat<uint32, kLanes>(shift));
              return bitwise_and(bitcast<uint8>(moved), splat<uint8, 4 * kLanes>(15));
            },
            quads);
      };
      return add(add(dots, nibbles(0)), bitwise_left_shift(nibbles(4), splat<int32, kLanes>(4)));
    }
#endif
  }

 private:
  static KS_INLINE auto spread(int32 quad) { return bitcast<int8>(splat<int32, kLanes>(quad)); }

  // Without VNNI, sums of small codes stay in 16 bits for as long as they cannot overflow.
  template <int Most, class Codes>
  static KS_INLINE Dots small_dot(const Codes& codes, const int32* quads) {
    constexpr int kRun = 128 / (Most + 1) < kQuads ? 128 / (Most + 1) : kQuads;
    Dots dots{};
    KS_UNROLL
    for (int first = 0; first < kQuads; first += kRun) {
      Vec<int16, 2 * kLanes> pairs{};
      KS_UNROLL
      for (int i = first; i < first + kRun && i < kQuads; ++i) {
        auto products = pairs.reg();
        KS_X86("vpmaddubsw %2, %1, %0" : "=v"(products) : "v"(codes(i).reg()),
               "v"(spread(quads[i]).reg()));
        pairs = add(pairs, Vec<int16, 2 * kLanes>{products});
      }
      auto out = dots.reg();
      KS_X86("vpmaddwd %2, %1, %0" : "=v"(out) : "v"(pairs.reg()),
             KS_X86_SOURCE(splat<int16, 2 * kLanes>(1).reg()));
      dots = add(dots, Dots{out});
    }
    return dots;
  }
};

}  // namespace ks
