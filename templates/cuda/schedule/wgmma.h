// sm_90's products by a warpgroup, whose tensor cores read both factors from shared memory.
#pragma once

#include "cuda/schedule/shared_tile.h"

// The compiler looks for this line: no later GPU has these instructions.
#define KS_EXACT_ARCHITECTURE

namespace ks {

constexpr int kWarpgroup = 4 * kWarp;

// A factor's tile is a run of panels of 64 lines, each aligned to 1,024 bytes. A panel has 64
// swizzled strips of 128 bytes, along K or across the lines. A wgmma takes a slice of it,
// which is a quarter of the tile's K.
constexpr int kPanelLines = 64, kStripBytes = 128, kPanelBytes = kPanelLines * kStripBytes;
constexpr int kPanelAlignment = 8 * kStripBytes, kPanelSlices = 4;

// The lines of one or more panels, as wgmma's matrix descriptor.
template <class Element, bool AlongK>
struct Panels {
  using T = Element;
  static constexpr bool kAlongK = AlongK;

  uint32 address;

  KS_INLINE uint64 descriptor(int slice) const {
    constexpr uint64 kSwizzle = 1ULL << 62, kStride = uint64{kPanelAlignment / 16} << 32;
    constexpr uint32 kLeading = (AlongK ? 1 : kPanelBytes / 16) << 16;
    constexpr int kSliceBytes = (AlongK ? kStripBytes : kPanelBytes) / kPanelSlices;
    return kSwizzle | kStride | (address / 16 + slice * kSliceBytes / 16 + kLeading);
  }
};

// Starts to add the product of a slice of 64 rows and of 2 * Count columns to `d`, or without
// `Adds`, to set `d` to it. Each warp has 16 rows, in blocks of 8 columns as mma leaves them.
template <bool Adds, class A, class B, int Count>
KS_INLINE void wgmma(const A& a, const B& b, int slice, float32 (&d)[Count]) {
  // clang-format off
#define KS_NAMES_32 \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15" \
  ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define KS_NAMES_64 KS_NAMES_32 \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47" \
  ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define KS_NAMES_128 KS_NAMES_64 \
  ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79" \
  ", %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95" \
  ", %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111" \
  ", %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
#define KS_SUMS_4(i) "+f"(d[i]), "+f"(d[(i) + 1]), "+f"(d[(i) + 2]), "+f"(d[(i) + 3])
#define KS_SUMS_16(i) KS_SUMS_4(i), KS_SUMS_4((i) + 4), KS_SUMS_4((i) + 8), KS_SUMS_4((i) + 12)
#define KS_SUMS_32(i) KS_SUMS_16(i), KS_SUMS_16((i) + 16)
#define KS_SUMS_64(i) KS_SUMS_32(i), KS_SUMS_32((i) + 32)
#define KS_SUMS_128(i) KS_SUMS_64(i), KS_SUMS_64((i) + 64)
#define KS_WGMMA(form, count, operands)                                                         \
  asm volatile("wgmma.mma_async.sync.aligned.m64" form " {" KS_NAMES_##count "}, " operands ";" \
               : KS_SUMS_##count(0)                                                             \
               : "l"(a.descriptor(slice)), "l"(b.descriptor(slice)), "n"(int{Adds}),            \
                 "n"(int{!A::kAlongK}), "n"(int{!B::kAlongK}))
#define KS_TYPED_WGMMA(n, count, operands, majors)                                              \
  if constexpr (kIsSame<typename A::T, float16>) {                                              \
    KS_WGMMA(n "k16.f32.f16.f16", count, operands ", 1, 1, " majors);                           \
  } else if constexpr (kIsSame<typename A::T, bfloat16>) {                                      \
    KS_WGMMA(n "k16.f32.bf16.bf16", count, operands ", 1, 1, " majors);                         \
  } else if constexpr (kIsSame<typename A::T, float8_e4m3fn>) {                                 \
    KS_FLOAT8_WGMMA(n "k32.f32.e4m3", count, operands ", 1, 1")                                 \
  } else {                                                                                      \
    KS_FLOAT8_WGMMA(n "k32.f32.e5m2", count, operands ", 1, 1")                                 \
  }
#define KS_FLOAT8_WGMMA(form, count, operands)                                                  \
  if constexpr (kIsSame<typename B::T, float8_e4m3fn>) {                                        \
    KS_WGMMA(form ".e4m3", count, operands);                                                    \
  } else {                                                                                      \
    KS_WGMMA(form ".e5m2", count, operands);                                                    \
  }
  // clang-format on
  if constexpr (Count == 32) {
    KS_TYPED_WGMMA("n64", 32, "%32, %33, %34", "%35, %36")
  } else if constexpr (Count == 64) {
    KS_TYPED_WGMMA("n128", 64, "%64, %65, %66", "%67, %68")
  } else {
    KS_TYPED_WGMMA("n256", 128, "%128, %129, %130", "%131, %132")
  }
}

// Keeps the compiler from moving work on these registers past a fence or a wait beside it.
template <int Down, int Count>
KS_INLINE void pin(float32 (&sums)[Down][Count]) {
  KS_UNROLL
  for (int i = 0; i < Down * Count; ++i) asm volatile("" : "+f"(sums[i / Count][i % Count]));
}

// Between other work on some sums and a wgmma on them.
KS_INLINE void fence_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
KS_INLINE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Until only the last `Pending` commits may be unfinished.
template <int Pending>
KS_INLINE void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// Registers pass from warpgroups that keep only `Count` each to those that ask for as many. With 0,
// nothing happens.
template <int Count>
KS_INLINE void give_up_registers() {
  if constexpr (Count > 0) asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}

template <int Count>
KS_INLINE void take_registers() {
  if constexpr (Count > 0) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

}  // namespace ks
