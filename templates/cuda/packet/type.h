// Vec<T, N> on CUDA: one thread's registers. Lanes narrower than 32 bits share a register.
//
// The type carries its register numbers as a parameter pack, so that an operation is one pack
// expansion. Each loop that NVRTC must unroll instead would cost most of a millisecond.
#pragma once

#include "common/types.h"

namespace ks {

// The flags of a mask are not packed, so that each can live in a predicate register.
template <int Bytes>
struct Flag {
  bool bits;
};
using Predicate = Flag<1>;

template <class T>
constexpr bool kIsPacked = sizeof(T) < 4 && !kIsFlag<T>;

template <class T, int N>
struct Layout {
  static constexpr int kBytes = N * sizeof(T);
  static constexpr int kRegisters = kIsPacked<T> ? (kBytes + 3) / 4 : N;
  using Element = If<kIsFlag<T>, bool, T>;
  using Register = If<kIsPacked<T>, Unsigned<(kBytes < 4 ? kBytes : 4)>, Element>;
  using Numbers = Indices<kRegisters>;
};

template <class T, int N>
using RegisterOf = typename Layout<T, N>::Register;
template <class T, int N>
using Registers = typename Layout<T, N>::Numbers;

template <class T, int N, class = Registers<T, N>>
struct Vec {
  using Element = typename Layout<T, N>::Element;
  static constexpr int kLanes = N;

  RegisterOf<T, N> regs[Layout<T, N>::kRegisters];
};

// A parameter of this type deduces R, the register numbers of a Vec<T, N>.
template <class T, int N, int... R>
using Operand = const Vec<T, N, Sequence<R...>>&;

// i must be a constant once loops are unrolled, or the packet moves to local memory.
template <class T, int N>
KS_INLINE typename Vec<T, N>::Element lane(const Vec<T, N>& v, int i) {
  if constexpr (!kIsPacked<T>) {
    return v.regs[i];
  } else {
    constexpr int kPer = 4 / sizeof(T);
    const auto bits = Unsigned<sizeof(T)>(v.regs[i / kPer] >> i % kPer * 8 * sizeof(T));
    return T{If<kIsStorage<T>, Unsigned<sizeof(T)>, T>(bits)};
  }
}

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

// 32-bit word w of the packet's bytes.
template <class T, int N>
KS_INLINE uint32 word(const Vec<T, N>& v, int w) {
  if constexpr (kIsSame<T, float32>) {
    return __float_as_uint(v.regs[w]);
  } else if constexpr (kIsSame<T, float64>) {
    return uint64(__double_as_longlong(v.regs[w / 2])) >> w % 2 * 32;
  } else if constexpr (sizeof(T) == 8) {
    return uint64(v.regs[w / 2]) >> w % 2 * 32;
  } else {
    return v.regs[w];
  }
}

template <class T, int N, int... R>
KS_INLINE Vec<T, N> repeat(RegisterOf<T, N> value, Sequence<R...>) {
  return {{((void)R, value)...}};
}

template <class T, class F, int... K>
KS_INLINE uint32 generate_word(F& f, int first, Sequence<K...>) {
  return (... | (narrow_bits<T>(f(first + K)) << K * 8 * sizeof(T)));
}

template <class T, int N, class F, int... R>
KS_INLINE Vec<T, N> generate_registers(F& f, Sequence<R...>) {
  if constexpr (kIsPacked<T>) {
    constexpr int kPer = N / Layout<T, N>::kRegisters;
    return {{RegisterOf<T, N>(generate_word<T>(f, R * kPer, Indices<kPer>{}))...}};
  } else {
    return {{RegisterOf<T, N>(f(R))...}};
  }
}

template <class To, int Lanes, class V, int... R>
KS_INLINE Vec<To, Lanes> from_words(const V& v, Sequence<R...>) {
  if constexpr (kIsSame<To, float32>) {
    return {{__uint_as_float(word(v, R))...}};
  } else if constexpr (kIsSame<To, float64>) {
    return {{__hiloint2double(word(v, 2 * R + 1), word(v, 2 * R))...}};
  } else if constexpr (sizeof(To) == 8) {
    return {{To(uint64(word(v, 2 * R + 1)) << 32 | word(v, 2 * R))...}};
  } else {
    return {{RegisterOf<To, Lanes>(word(v, R))...}};
  }
}

// Half 0 or 1.
template <int Half, class T, int N, int... R>
KS_INLINE Vec<T, N / 2> half(const Vec<T, N>& v, Sequence<R...>) {
  if constexpr (Layout<T, N>::kRegisters == 1) {
    return {{RegisterOf<T, N / 2>(v.regs[0] >> Half * 4 * sizeof(v))}};
  } else {
    return {{v.regs[Half * sizeof...(R) + R]...}};
  }
}

// Each packed integer lane in a register of its own.
template <class T, int N, int... I>
KS_INLINE Vec<int32, N> widen(const Vec<T, N>& v, Sequence<I...>) {
  return {{lane(v, I)...}};
}

// Packs the low bits of each lane.
template <class To, int N, int... R>
KS_INLINE Vec<To, N> narrow(const Vec<int32, N>& v, Sequence<R...>) {
  using Register = RegisterOf<To, N>;
  if constexpr (N == 1) {
    return {{Register(v.regs[0])}};
  } else if constexpr (N / Layout<To, N>::kRegisters == 2) {
    return {{Register(
        __byte_perm(v.regs[2 * R], v.regs[2 * R + 1], sizeof(To) == 2 ? 0x5410 : 0x40))...}};
  } else {
    return {{__byte_perm(__byte_perm(v.regs[4 * R], v.regs[4 * R + 1], 0x40),
                         __byte_perm(v.regs[4 * R + 2], v.regs[4 * R + 3], 0x40), 0x5410)...}};
  }
}

template <class T, int N>
KS_INLINE Vec<int32, N> widen(const Vec<T, N>& v) {
  return widen(v, Indices<N>{});
}

template <class To, int N>
KS_INLINE Vec<To, N> narrow(const Vec<int32, N>& v) {
  return narrow<To>(v, Registers<To, N>{});
}

}  // namespace detail

template <class T, int N>
KS_INLINE Vec<T, N> splat(typename Vec<T, N>::Element value) {
  if constexpr (kIsPacked<T>) {
    return detail::repeat<T, N>(detail::narrow_bits(value) * detail::kOnes<T>, Registers<T, N>{});
  } else {
    return detail::repeat<T, N>(value, Registers<T, N>{});
  }
}

// Lane i is f(i).
template <class T, int N, class F>
KS_INLINE Vec<T, N> generate(F f) {
  return detail::generate_registers<T, N>(f, Registers<T, N>{});
}

template <class T, class... Values>
KS_INLINE Vec<T, sizeof...(Values)> vec_of(Values... values) {
  if constexpr (kIsPacked<T>) {
    const T lanes[] = {T(values)...};
    return generate<T, sizeof...(Values)>([&](int i) KS_LAMBDA { return lanes[i]; });
  } else {
    return {{T(values)...}};
  }
}

template <class To, class T, int N>
KS_INLINE Vec<To, N * sizeof(T) / sizeof(To)> bitcast(const Vec<T, N>& v) {
  static_assert(!kIsFlag<T>, "a mask has no fixed bits: cast<bool> it first");
  constexpr int kLanes = N * sizeof(T) / sizeof(To);
  return detail::from_words<To, kLanes>(v, Registers<To, kLanes>{});
}

template <class T, int N>
KS_INLINE Vec<T, N / 2> low_half(const Vec<T, N>& v) {
  return detail::half<0>(v, Registers<T, N / 2>{});
}

template <class T, int N>
KS_INLINE Vec<T, N / 2> high_half(const Vec<T, N>& v) {
  return detail::half<1>(v, Registers<T, N / 2>{});
}

template <class T, int N, int... R>
KS_INLINE Vec<T, 2 * N> join(Operand<T, N, R...> low, const Vec<T, N>& high) {
  if constexpr (Layout<T, 2 * N>::kRegisters == 1) {
    return {{RegisterOf<T, 2 * N>(low.regs[0] | uint32(high.regs[0]) << 8 * sizeof(low))}};
  } else {
    return {{low.regs[R]..., high.regs[R]...}};
  }
}

}  // namespace ks
