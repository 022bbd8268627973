// The tensor cores' instructions. Each adds 16 rows times 8 columns over a slice of 32 bytes of
// K, and every type's fragments have the same bytes in the same places.
#pragma once

#include "cuda/schedule/kernel.h"

namespace ks {

constexpr int kSliceBytes = 32;

// Half types, float8, and signed or unsigned bytes.
template <class T>
constexpr bool kOnTensorCores = sizeof(T) <= 2;

template <class T>
using SumOf = If<kIsStorage<T>, float32, If<sizeof(T) == 1, int32, T>>;

#define KS_SUMS(kind) kind(sums.regs[0]), kind(sums.regs[1]), kind(sums.regs[2]), kind(sums.regs[3])

// The two factors may be of different kinds of byte.
#define KS_EITHER_KIND(instruction, First, first, second) \
  if constexpr (kIsSame<A, First> && kIsSame<B, First>) { \
    instruction(first first);                             \
  } else if constexpr (kIsSame<A, First>) {               \
    instruction(first second);                            \
  } else if constexpr (kIsSame<B, First>) {               \
    instruction(second first);                            \
  } else {                                                \
    instruction(second second);                           \
  }

// Over half a slice, of float16 or integers.
template <class A, class B>
KS_INLINE void half_mma(uint32 upper, uint32 lower, uint32 b, Vec<SumOf<A>, 4>& sums) {
#define KS_HALF_MMA(form, kind)                                                       \
  asm("mma.sync.aligned." form " {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};" \
      : KS_SUMS(kind)                                                                 \
      : "r"(upper), "r"(lower), "r"(b))
#define KS_SIXTEEN_ROWS(types) KS_HALF_MMA("m16n8k16.row.col.s32" types ".s32", "+r")
#define KS_EIGHT_ROWS(types)                                                              \
  asm("mma.sync.aligned.m8n8k16.row.col.s32" types ".s32 {%0, %1}, {%2}, {%3}, {%0, %1};" \
      : "+r"(sums.regs[2 * half]), "+r"(sums.regs[2 * half + 1])                          \
      : "r"(half == 0 ? upper : lower), "r"(b))
  if constexpr (kIsSame<A, float16>) {
    KS_HALF_MMA("m16n8k8.row.col.f32.f16.f16.f32", "+f");
  } else if constexpr (__CUDA_ARCH__ >= 800) {
    KS_EITHER_KIND(KS_SIXTEEN_ROWS, int8, ".s8", ".u8")
  } else {
    KS_UNROLL
    for (int half = 0; half < 2; ++half) {
      KS_EITHER_KIND(KS_EIGHT_ROWS, int8, ".s8", ".u8")
    }
  }
#undef KS_EIGHT_ROWS
#undef KS_SIXTEEN_ROWS
#undef KS_HALF_MMA
}

// Sums of integers wrap. float8 needs sm_89, and bfloat16 sm_80.
template <class A, class B = A>
KS_INLINE void mma(const uint32 (&a)[4], uint32 b0, uint32 b1, Vec<SumOf<A>, 4>& sums) {
#define KS_MMA(form, kind)                                                                        \
  asm("mma.sync.aligned." form " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : KS_SUMS(kind)                                                                             \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
#define KS_FLOAT8(types) KS_MMA("m16n8k32.row.col.f32" types ".f32", "+f")
#define KS_INTEGERS(types) KS_MMA("m16n8k32.row.col.s32" types ".s32", "+r")
  if constexpr (__CUDA_ARCH__ < 800) {
    half_mma<A, B>(a[0], a[1], b0, sums);
    half_mma<A, B>(a[2], a[3], b1, sums);
  } else if constexpr (kIsSame<A, float16>) {
    KS_MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
  } else if constexpr (kIsSame<A, bfloat16>) {
    KS_MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
  } else if constexpr (kIsStorage<A>) {
    KS_EITHER_KIND(KS_FLOAT8, float8_e4m3fn, ".e4m3", ".e5m2")
  } else {
    KS_EITHER_KIND(KS_INTEGERS, int8, ".s8", ".u8")
  }
#undef KS_INTEGERS
#undef KS_FLOAT8
#undef KS_MMA
}

#undef KS_EITHER_KIND
#undef KS_SUMS

}  // namespace ks
