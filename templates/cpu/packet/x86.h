// The AVX2 and AVX-512 instructions that vector extensions cannot express, or that g++ does not
// find. Assembly serves every width and both compilers, whose builtins differ by version.
#pragma once

#include "cpu/packet/register.h"

#if !KS_X86_BYTES
#define KS_X86(...) __builtin_trap()
#else
#define KS_X86(...) __asm__(__VA_ARGS__)
#endif

// Offered the choice of memory, clang always takes it.
#ifdef __clang__
#define KS_X86_SOURCE "v"
#else
#define KS_X86_SOURCE "vm"
#endif

#if KS_X86_BYTES == 64
#define KS_X86_ROUND "vrndscale"
#else
#define KS_X86_ROUND "vround"
#endif

#define KS_X86_UNARY(instruction) KS_X86(instruction " %1, %0" : "=v"(out) : KS_X86_SOURCE(a))
#define KS_X86_BINARY(instruction) \
  KS_X86(instruction " %2, %1, %0" : "=v"(out) : "v"(a), KS_X86_SOURCE(b))
#define KS_X86_FLOAT(form, stem)     \
  if constexpr (sizeof(a[0]) == 4) { \
    form(stem "ps");                 \
  } else {                           \
    form(stem "pd");                 \
  }

namespace ks::x86 {

constexpr int kBytes = KS_X86_BYTES;
constexpr bool kMasks = kBytes == 64;

// Whether R can be an operand.
template <class R>
constexpr bool kFits = sizeof(R) >= 16 && sizeof(R) <= kBytes;

template <class R>
KS_INLINE R min(R a, R b) {
  R out;
  KS_X86_FLOAT(KS_X86_BINARY, "vmin")
  return out;
}

template <class R>
KS_INLINE R max(R a, R b) {
  R out;
  KS_X86_FLOAT(KS_X86_BINARY, "vmax")
  return out;
}

template <class R>
KS_INLINE R sqrt(R a) {
  R out;
  KS_X86_FLOAT(KS_X86_UNARY, "vsqrt")
  return out;
}

// Mode is 0 for nearest, 1 for down, 2 for up and 3 for toward zero.
template <int Mode, class R>
KS_INLINE R round(R a) {
  R out;
  if constexpr (sizeof(a[0]) == 4) {
    KS_X86(KS_X86_ROUND "ps %2, %1, %0" : "=v"(out) : KS_X86_SOURCE(a), "n"(Mode | 8));
  } else {
    KS_X86(KS_X86_ROUND "pd %2, %1, %0" : "=v"(out) : KS_X86_SOURCE(a), "n"(Mode | 8));
  }
  return out;
}

// Builtins here, since only the compiler can choose which operand to overwrite.
template <class R>
KS_INLINE R fma(R a, R b, R c) {
#if __has_builtin(__builtin_elementwise_fma)
  return __builtin_elementwise_fma(a, b, c);
#elif KS_X86_BYTES
  constexpr bool kSingle = sizeof(a[0]) == 4;
  if constexpr (sizeof(R) == 16 && kSingle) return __builtin_ia32_vfmaddps(a, b, c);
  if constexpr (sizeof(R) == 16 && !kSingle) return __builtin_ia32_vfmaddpd(a, b, c);
  if constexpr (sizeof(R) == 32 && kSingle) return __builtin_ia32_vfmaddps256(a, b, c);
  if constexpr (sizeof(R) == 32 && !kSingle) return __builtin_ia32_vfmaddpd256(a, b, c);
#if KS_X86_BYTES == 64
  if constexpr (sizeof(R) == 64 && kSingle) return __builtin_ia32_vfmaddps512_mask(a, b, c, -1, 4);
  if constexpr (sizeof(R) == 64 && !kSingle) return __builtin_ia32_vfmaddpd512_mask(a, b, c, -1, 4);
#endif
#else
  __builtin_trap();
#endif
}

// Gives the least int32 for NaN and for whatever is out of range.
template <class R>
KS_INLINE auto truncate_to_int32(R a) {
  reg::Register<int32, sizeof(R)> out;
  KS_X86_UNARY("vcvttps2dq");
  return out;
}

template <class Out, class R>
KS_INLINE Out half_to_float(R a) {
  Out out;
  KS_X86_UNARY("vcvtph2ps");
  return out;
}

template <class Out, class R>
KS_INLINE Out float_to_half(R a) {
  Out out;
  KS_X86("vcvtps2ph $0, %1, %0" : "=v"(out) : "v"(a));
  return out;
}

#if defined(__AVX512BF16__) && KS_X86_BYTES == 64
constexpr bool kBfloat16 = true;
#else
constexpr bool kBfloat16 = false;
#endif

// The next two need kBfloat16.

template <class R>
KS_INLINE bool has_subnormal(R a, R b) {
  uint16 in_a, in_b;
  bool found;
  KS_X86("vfpclassps $32, %3, %1; vfpclassps $32, %4, %2; kortestw %1, %2" : "=@ccnz"(found),
         "=k"(in_a), "=k"(in_b) : "v"(a), "v"(b));
  return found;
}

// b's lanes and then a's. Subnormals become zeros.
template <class R>
KS_INLINE auto floats_to_bfloat16(R b, R a) {
  reg::Register<uint16, sizeof(R)> out;
  KS_X86_BINARY("vcvtne2ps2bf16");
  return out;
}

// From float32 or int32.
template <class Out, class R>
KS_INLINE Out to_float64(R a) {
  Out out;
  if constexpr (kIsFloat<reg::LaneOf<R>>) {
    KS_X86_UNARY("vcvtps2pd");
  } else {
    KS_X86_UNARY("vcvtdq2pd");
  }
  return out;
}

// Widens as many of the first lanes as fill Out.
template <class Out, bool IsSigned, class R>
KS_INLINE Out extend(R a) {
  Out out;
#define KS_X86_EXTEND(from, to, suffix)                         \
  if constexpr (sizeof(a[0]) == from && sizeof(out[0]) == to) { \
    if constexpr (IsSigned) KS_X86_UNARY("vpmovsx" suffix);     \
    if constexpr (!IsSigned) KS_X86_UNARY("vpmovzx" suffix);    \
  }
  KS_X86_EXTEND(1, 2, "bw")
  KS_X86_EXTEND(1, 4, "bd")
  KS_X86_EXTEND(1, 8, "bq")
  KS_X86_EXTEND(2, 4, "wd")
  KS_X86_EXTEND(2, 8, "wq")
  KS_X86_EXTEND(4, 8, "dq")
#undef KS_X86_EXTEND
  return out;
}

// The next two work within each 16-byte block, so a register too wide for them is done by halves.

// Halves the width of lanes whose values fit: a's block, then b's block.
template <class R>
KS_INLINE reg::Register<Unsigned<sizeof(R{}[0]) / 2>, sizeof(R)> pack(R a, R b) {
  if constexpr (kFits<R>) {
    reg::Register<Unsigned<sizeof(a[0]) / 2>, sizeof(R)> out;
    if constexpr (sizeof(a[0]) == 4) KS_X86_BINARY("vpackusdw");
    if constexpr (sizeof(a[0]) == 2) KS_X86_BINARY("vpackuswb");
    return out;
  } else {
    return reg::concat(pack(reg::half<0>(a), reg::half<0>(b)),
                       pack(reg::half<1>(a), reg::half<1>(b)));
  }
}

// Byte i is byte b[i] of a's block, or zero if b[i] has its top bit set.
template <class R>
KS_INLINE R look_up(R a, R b) {
  if constexpr (kFits<R>) {
    R out;
    KS_X86_BINARY("vpshufb");
    return out;
  } else {
    return reg::concat(look_up(reg::half<0>(a), reg::half<0>(b)),
                       look_up(reg::half<1>(a), reg::half<1>(b)));
  }
}

// Lane i is the 16-bit lane of b that the low bits of a[i] name. It needs kMasks.
template <class R>
KS_INLINE R look_up_16(R a, R b) {
  R out;
  KS_X86_BINARY("vpermw");
  return out;
}

// The same in the odd lanes, and zero in the even ones.
template <class R>
KS_INLINE R look_up_odd_16(R a, R b) {
  R out;
  KS_X86("vpermw %2, %1, %0%{%3%}%{z%}" : "=v"(out) : "v"(a), "v"(b), "Yk"(0xaaaaaaaau));
  return out;
}

// As look_up_16, for 32-bit lanes, of which b may have fewer.
template <class Places, class R>
KS_INLINE Places look_up_32(Places a, R b) {
  Places out;
  KS_X86("vpermd %g2, %1, %0" : "=v"(out) : "v"(a), "v"(b));
  return out;
}

// The next two need kMasks, and touch only the first `count` bytes, which are fewer than 64.

template <class R>
KS_INLINE R load_bytes(const void* p, int count) {
  R out;
  KS_X86("vmovdqu8 %1, %0%{%2%}%{z%}" : "=v"(out) : "m"(*static_cast<const char (*)[sizeof(R)]>(p)),
         "Yk"((1ULL << count) - 1));
  return out;
}

template <class R>
KS_INLINE void store_bytes(void* p, R a, int count) {
  KS_X86("vmovdqu8 %1, %0%{%2%}" : "+m"(*static_cast<char (*)[sizeof(R)]>(p)) : "v"(a),
         "Yk"((1ULL << count) - 1));
}

// a * 2^b, rounded once. It needs kMasks too.
template <class R>
KS_INLINE R scale(R a, R b) {
  R out;
  KS_X86_BINARY("vscalefps");
  return out;
}

// p must be aligned to the size of R.
template <class R>
KS_INLINE void store_streaming(void* p, R a) {
  KS_X86("vmovntdq %1, %0" : "=m"(*static_cast<R*>(p)) : "v"(a));
}

}  // namespace ks::x86
