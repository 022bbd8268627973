// Vec<T, N> on CUDA: one thread's registers. Lanes narrower than 32 bits share a register.
// Every index is a constant once loops are unrolled; any other would move the packet to memory.
#pragma once

#include "common/types.h"

namespace ks {

// The flags of a mask are not packed, so that each can live in a predicate register.
template <int Bytes>
struct Flag {
  bool bits;
};
using Predicate = Flag<1>;

template <class T, int N>
struct Vec {
  using Element = If<kIsFlag<T>, bool, T>;
  static constexpr int kLanes = N;
  static constexpr int kBytes = N * sizeof(T);
  static constexpr bool kPacked = sizeof(T) < 4 && !kIsFlag<T>;
  using Register = If<kPacked, Unsigned<(kBytes < 4 ? kBytes : 4)>, Element>;
  static constexpr int kRegisters = kBytes / sizeof(Register);
  static constexpr int kPerRegister = N / kRegisters;

  Register regs[kRegisters];
};

template <class T, int N>
using RegisterOf = typename Vec<T, N>::Register;

// Returns the Vec<T, N> whose register r is the expression.
#define KS_RETURN_REGISTERS(T, N, ...)              \
  Vec<T, N> result;                                 \
  KS_UNROLL                                         \
  for (int r = 0; r < Vec<T, N>::kRegisters; ++r) { \
    result.regs[r] = RegisterOf<T, N>(__VA_ARGS__); \
  }                                                 \
  return result

// Returns the Vec<T, N> whose lane i is the expression.
#define KS_RETURN_LANES(T, N, ...)                                    \
  Vec<T, N> result;                                                   \
  KS_UNROLL                                                           \
  for (int i = 0; i < N; ++i) detail::append(result, i, __VA_ARGS__); \
  return result

namespace detail {

// A word with 1 in each of its lanes.
template <class T>
constexpr uint32 kOnes = sizeof(T) == 1 ? 0x01010101 : 0x00010001;

template <class T>
KS_INLINE uint32 narrow_bits(T value) {
  if constexpr (kIsStorage<T>) {
    return value.bits;
  } else {
    return Unsigned<sizeof(T)>(value);
  }
}

// Sets lane i, after all the lanes before it.
template <class T, int N>
KS_INLINE void append(Vec<T, N>& v, int i, typename Vec<T, N>::Element value) {
  if constexpr (Vec<T, N>::kPacked) {
    constexpr int kPer = Vec<T, N>::kPerRegister;
    const uint32 bits = narrow_bits(value) << i % kPer * 8 * sizeof(T);
    v.regs[i / kPer] = i % kPer == 0 ? bits : v.regs[i / kPer] | bits;
  } else {
    v.regs[i] = value;
  }
}

// 32-bit word w of the packet's bytes.
template <class T, int N>
KS_INLINE uint32 word(const Vec<T, N>& v, int w) {
  if constexpr (kIsSame<T, float32>) {
    return __float_as_uint(v.regs[w]);
  } else if constexpr (kIsSame<T, float64>) {
    return uint32(uint64(__double_as_longlong(v.regs[w / 2])) >> w % 2 * 32);
  } else if constexpr (sizeof(T) == 8) {
    return uint32(uint64(v.regs[w / 2]) >> w % 2 * 32);
  } else {
    return v.regs[w];
  }
}

}  // namespace detail

template <class T, int N>
KS_INLINE typename Vec<T, N>::Element lane(const Vec<T, N>& v, int i) {
  if constexpr (Vec<T, N>::kPacked) {
    constexpr int kPer = Vec<T, N>::kPerRegister;
    const auto bits = Unsigned<sizeof(T)>(v.regs[i / kPer] >> i % kPer * 8 * sizeof(T));
    if constexpr (kIsStorage<T>) {
      return {bits};
    } else {
      return T(bits);
    }
  } else {
    return v.regs[i];
  }
}

template <class T, int N>
KS_INLINE Vec<T, N> splat(typename Vec<T, N>::Element value) {
  if constexpr (Vec<T, N>::kPacked) {
    KS_RETURN_REGISTERS(T, N, detail::narrow_bits(value) * detail::kOnes<T>);
  } else {
    KS_RETURN_REGISTERS(T, N, value);
  }
}

// Lane i is f(i).
template <class T, int N, class F>
KS_INLINE Vec<T, N> generate(F f) {
  KS_RETURN_LANES(T, N, f(i));
}

template <class To, class T, int N>
KS_INLINE Vec<To, N * sizeof(T) / sizeof(To)> bitcast(const Vec<T, N>& v) {
  static_assert(!kIsFlag<T>, "a mask has no fixed bits: cast<bool> it first");
  constexpr int kLanes = N * sizeof(T) / sizeof(To);
  using detail::word;
  if constexpr (kIsSame<To, T>) {
    return v;
  } else if constexpr (kIsSame<To, float32>) {
    KS_RETURN_REGISTERS(To, kLanes, __uint_as_float(word(v, r)));
  } else if constexpr (kIsSame<To, float64>) {
    KS_RETURN_REGISTERS(To, kLanes, __hiloint2double(word(v, 2 * r + 1), word(v, 2 * r)));
  } else if constexpr (sizeof(To) == 8) {
    KS_RETURN_REGISTERS(To, kLanes, uint64(word(v, 2 * r + 1)) << 32 | word(v, 2 * r));
  } else {
    KS_RETURN_REGISTERS(To, kLanes, word(v, r));
  }
}

template <class T, int N>
KS_INLINE Vec<T, N / 2> low_half(const Vec<T, N>& v) {
  KS_RETURN_REGISTERS(T, N / 2, v.regs[r]);
}

template <class T, int N>
KS_INLINE Vec<T, N / 2> high_half(const Vec<T, N>& v) {
  if constexpr (Vec<T, N>::kRegisters == 1) {
    return {{RegisterOf<T, N / 2>(v.regs[0] >> 4 * Vec<T, N>::kBytes)}};
  } else {
    KS_RETURN_REGISTERS(T, N / 2, v.regs[Vec<T, N>::kRegisters / 2 + r]);
  }
}

template <class T, int N>
KS_INLINE Vec<T, 2 * N> join(const Vec<T, N>& low, const Vec<T, N>& high) {
  constexpr int kEach = Vec<T, N>::kRegisters;
  if constexpr (Vec<T, 2 * N>::kRegisters == 1) {
    return {{RegisterOf<T, 2 * N>(low.regs[0] | uint32(high.regs[0]) << 8 * Vec<T, N>::kBytes)}};
  } else {
    KS_RETURN_REGISTERS(T, 2 * N, r < kEach ? low.regs[r % kEach] : high.regs[r % kEach]);
  }
}

}  // namespace ks
