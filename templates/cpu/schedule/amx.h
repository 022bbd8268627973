// A panel's product on Intel's matrix unit. Each of its eight tile registers holds 16 lines of 16
// lanes, and one instruction multiplies two tiles of bfloat16 pairs into a third of float32 sums.
#pragma once

#include "cpu/schedule/kernel.h"

#include "common/schedule/product.h"

// The compiler knows nothing of tile registers, so these must keep their order and their memory.
#define KS_AMX(...) __asm__ volatile(__VA_ARGS__ : "memory")

namespace ks {

// Tiles 0 to 3 hold sums, 4 and 5 the lines, and 6 and 7 the panel.
class Amx {
  static constexpr int kSide = 16;

 public:
  // A thread must own one of these while it multiplies.
  KS_INLINE Amx() {
    struct alignas(64) Shapes {
      uint8 palette = 1, reserved[15] = {};
      uint16 line_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
      uint8 lines[16] = {kSide, kSide, kSide, kSide, kSide, kSide, kSide, kSide};
    };
    constexpr Shapes kShapes;  // g++ would share a static among all the kernels of a process.
    KS_AMX("ldtilecfg %0" : : "m"(kShapes));
  }
  Amx(const Amx&) = delete;
  // Or else the system would save 8 KB of tiles at each switch of threads.
  KS_INLINE ~Amx() { KS_AMX("tilerelease" : :); }

  // As Panel::multiply, for 32 lines along K and a panel of 16 or 32 rows. Both factors
  // must be padded with zeros to a multiple of 16 along K.
  template <int Rows, int LineStride>
  static KS_INLINE void multiply(const float32* panel, const float32* lines, Index size_k,
                                 bool starts, float32* totals) {
    for_each_sum<Rows>(totals, [&](auto tile, float32* sums) KS_LAMBDA {
      starts ? zero<tile.kValue>() : load<tile.kValue, Rows>(sums);
    });
    for (Index k = 0; k < size_k; k += kSide) {
      load<4, LineStride>(lines + k);
      load_once<6, Rows>(panel + k * Rows);
      multiply_add<0, 4, 6>();
      if constexpr (Rows > kSide) {
        load_once<7, Rows>(panel + k * Rows + kSide);
        multiply_add<1, 4, 7>();
      }
      load<5, LineStride>(lines + kSide * LineStride + k);
      multiply_add<2, 5, 6>();
      if constexpr (Rows > kSide) multiply_add<3, 5, 7>();
    }
    for_each_sum<Rows>(totals,
                       [](auto tile, float32* sums) KS_LAMBDA { store<tile.kValue, Rows>(sums); });
  }

 private:
  template <int Rows, class F>
  static KS_INLINE void for_each_sum(float32* totals, F f) {
    f(Constant<0>{}, totals);
    f(Constant<2>{}, totals + kSide * Rows);
    if constexpr (Rows > kSide) {
      f(Constant<1>{}, totals + kSide);
      f(Constant<3>{}, totals + kSide * Rows + kSide);
    }
  }

  template <int To>
  static KS_INLINE void zero() {
    KS_AMX("tilezero %%tmm%c0" : : "i"(To));
  }

  template <int To, int Stride>
  static KS_INLINE void load(const float32* from) {
    KS_AMX("tileloadd (%0,%1,4), %%tmm%c2" : : "r"(from), "r"(int64{Stride}), "i"(To));
  }

  // A panel passes through without taking the lines' place in the nearest cache.
  template <int To, int Stride>
  static KS_INLINE void load_once(const float32* from) {
    KS_AMX("tileloaddt1 (%0,%1,4), %%tmm%c2" : : "r"(from), "r"(int64{Stride}), "i"(To));
  }

  template <int From, int Stride>
  static KS_INLINE void store(float32* to) {
    KS_AMX("tilestored %%tmm%c2, (%0,%1,4)" : : "r"(to), "r"(int64{Stride}), "i"(From));
  }

  template <int Sums, int Lines, int Panel>
  static KS_INLINE void multiply_add() {
    KS_AMX("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(Lines), "i"(Panel));
  }
};

}  // namespace ks
