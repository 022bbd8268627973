// Dequantises two codes at a time, in the halves of a register. Config has these members:
//
//   kBits, kSigned   of a code, and kLeastCode and kMostCode
//   kZero            a level is the code less this
//   kShrink          levels are made 2^kShrink times too small and slopes as much too large, so
//   that
//                    a slope is subnormal only where all of its weights are
//   kLifted          a group moves its levels by a whole number
//   kSloped          a centred group has a slope other than 1
//   kTable           instead, a level is an entry of a table
//   kSwapped         the second code is the low field of a table's index
#pragma once

#include "cuda/schedule/half_pair.h"
#include "cuda/schedule/shared_tile.h"

namespace ks {

// (word & Mask) ^ into, in one instruction.
template <uint32 Mask>
KS_INLINE uint32 insert_bits(uint32 into, uint32 word) {
  asm("lop3.b32 %0, %1, %2, %0, 0x6a;" : "+r"(into) : "r"(word), "n"(Mask));
  return into;
}

// What a group's weights share. Each is slope * (level + lift) + offset, where `lift` is whole.
template <bool Weighs>
struct PairGroup {
  uint32 lifts[8];  // With what makes a level of a field, for each bit at which that may start.
  uint32 slope, offset;
};

template <class Config, class T>
class PairDequantizer {
  using Pair = HalfPair<T>;
  static constexpr int kCodes = 1 << Config::kBits, kBias = Config::kSigned ? kCodes / 2 : 0;
  static constexpr float32 kShrunk = 1.0f / (1 << Config::kShrink);
  static constexpr bool kIsWide = Config::kBits > Pair::kMantissaBits;  // A byte, in bfloat16.
  static constexpr int kRoom = kIsWide ? 0 : Pair::kMantissaBits - Config::kBits;
  static constexpr int kShifts = Config::kTable ? 0 : kRoom < 8 ? kRoom + 1 : 8;

 public:
  // Fills the table, if there is one. A barrier must follow.
  template <class Level>
  KS_INLINE PairDequantizer(const Level& level, char* table) {
    if constexpr (Config::kTable) fill(level, shared_address(table).base);
  }

  // A code at bit `Shift` of each half of this makes a float that is a power of two plus the code.
  template <int Shift>
  static KS_INLINE constexpr uint32 blank() {
    return Pair::power_of_two(Pair::kMantissaBits - Shift - Config::kShrink) ^ kBias * 0x10001
                                                                                   << Shift;
  }

  // From weights that were dequantised one at a time.
  static KS_INLINE uint32 of(float32 low, float32 high) { return Pair::of(low, high); }

  // Any of the three may be None.
  template <class Lift, class Slope, class Offset>
  KS_INLINE auto group(Lift lift, Slope slope, Offset offset) const {
    PairGroup<!kIsSame<Slope, None> || !kIsSame<Offset, None>> group{
        {}, Pair::power_of_two(0), Pair::kSigns};
    for_constants<kShifts>([&](auto shift) KS_LAMBDA {
      constexpr int kShift = decltype(shift)::kValue, kMagic = 1 << (Pair::kMantissaBits - kShift);
      constexpr int kWhole = (kIsWide ? kMagic : -kMagic) - kBias - Config::kZero;
      if constexpr (kIsSame<Lift, None>) {
        constexpr uint32 kLift = Pair::constant(kWhole, -Config::kShrink);
        group.lifts[kShift] = kLift;
      } else {
        group.lifts[kShift] = Pair::twice(fmaf(lift, kShrunk, kWhole * kShrunk));
      }
    });
    if constexpr (kIsSame<Slope, T>) group.slope = Pair::twice(slope);
    if constexpr (kIsSame<Slope, float32>) group.slope = Pair::twice(slope * growth_);
    if constexpr (!kIsSame<Offset, None>) group.offset = Pair::twice(offset);
    return group;
  }

  // For scale * (slope * level + offset), where those would be rounded. Counting levels from that
  // of the least weight leaves nothing to cancel, and a weight of zero stays zero.
  KS_INLINE auto centred_group(float32 scale, float32 slope, float32 offset) const {
    float32 inverse = 1;
    if constexpr (Config::kSloped) asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(slope));
    const float32 zero = rintf(fminf(fmaxf(-offset * inverse, Config::kLeastCode - Config::kZero),
                                     Config::kMostCode - Config::kZero));
    return group(-zero, scale * slope, scale * fmaf(zero, slope, offset));
  }

  // From two codes in a blank<Shift>().
  template <int Shift, bool Weighs>
  KS_INLINE uint32 from_fields(uint32 fields, const PairGroup<Weighs>& group) const {
    if constexpr (kIsWide) {
      // The top bit has doubled the float. Taking 128 or 256 off the other bits gives code - 128.
      fields = Pair::subtract(fields & 0xff7fff7f, insert_bits<0xff80ff80>(0x00800080, fields));
      if constexpr (kBias + Config::kZero == 128 && !Config::kLifted) return weigh(fields, group);
    }
    return weigh(Pair::add(fields, group.lifts[Shift]), group);
  }

  // From two codes side by side.
  template <bool Weighs>
  KS_INLINE uint32 from_table(uint32 index, const PairGroup<Weighs>& group) const {
    uint32 levels;
    asm("{ .reg .b32 at; mad.lo.u32 at, %1, %2, %3; ld.shared.b32 %0, [at]; }"
        : "=r"(levels)
        : "r"(index), "n"(kEntryBytes), "r"(own_entry_));
    return weigh(levels, group);
  }

 private:
  static constexpr int kEntryBytes = 4 * kWarp;  // Each lane has a copy, in a bank of its own.

  template <bool Weighs>
  static KS_INLINE uint32 weigh(uint32 levels, const PairGroup<Weighs>& group) {
    return Weighs ? Pair::fma(levels, group.slope, group.offset) : levels;
  }

  template <class Level>
  KS_INLINE void fill(const Level& level, uint32 table) {
    using Code = If<Config::kSigned, int8, uint8>;
    const int code = int(threadIdx.x % kCodes ^ kBias) - kBias;
    const auto valid = Code(most(least(code, Config::kMostCode), Config::kLeastCode));
    float32 own = lane(level(Packet<1, true>{}, splat<Code, 1>(valid)), 0);
    if constexpr (Config::kShrink > 0) own = shrink(own);
    own_entry_ = table + threadIdx.x % kWarp * 4;
    KS_UNROLL
    for (int first = 0; first < kCodes * kCodes; first += Config::kBlock) {
      const uint32 entry = first + threadIdx.x;
      const float32 low = __shfl_sync(~0u, own, entry % kCodes);
      const float32 high = __shfl_sync(~0u, own, entry / kCodes);
      const auto copies =
          splat<uint32, 4>(Config::kSwapped ? Pair::of(high, low) : Pair::of(low, high));
      if (entry >= kCodes * kCodes) break;
      const uint32 start = table + entry * kEntryBytes + entry % 8 * kChunkBytes;
      KS_UNROLL
      for (int i = 0; i < kEntryBytes; i += kChunkBytes)
        store_shared(SharedAddress<0>{start ^ i}, copies);
    }
  }

  // Brings the greatest level just below 1. One that then loses digits becomes a NaN, and so its
  // results are computed again as they were written.
  KS_INLINE float32 shrink(float32 level) {
    const uint32 greatest = __reduce_max_sync(~0u, __float_as_uint(level) & 0x7f800000);
    growth_ = 2 * fminf(fmaxf(__uint_as_float(greatest), 0x1p-60f), 0x1p60f);
    const float32 shrunk = level / growth_;
    const bool is_exact = lane(round_to<T>(splat<float32, 1>(shrunk)), 0) == shrunk;
    return fabsf(shrunk) >= 0x1p-14f || is_exact ? shrunk : __uint_as_float(0x7fffffff);
  }

  float32 growth_ = 1 << Config::kShrink;
  uint32 own_entry_ = 0;
};

}  // namespace ks
