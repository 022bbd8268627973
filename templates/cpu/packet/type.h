// Vec<T, N> on the CPU: one register, or two halves. Operations recurse through the halves, so a
// packet of any size is straight-line code on registers, with no loop or array to optimise away.
#pragma once

#include "cpu/packet/register.h"

namespace ks {

// All ones or all zeros.
template <int Bytes>
struct Flag {
  Signed<Bytes> bits;
};

namespace detail {

template <class T, bool = kIsStorage<T> || kIsFlag<T>>
struct LaneFor {
  using Type = If<kIsSame<T, bool>, uint8, T>;
};
template <class T>
struct LaneFor<T, true> {
  using Type = decltype(T::bits);
};

// What a register holds for an element of type T.
template <class T>
using Lane = typename LaneFor<T>::Type;

template <class T, class Value>
KS_INLINE Lane<T> to_lane(Value value) {
  if constexpr (kIsFlag<T>) {
    return value ? -1 : 0;
  } else if constexpr (kIsStorage<T>) {
    return value.bits;
  } else {
    return static_cast<T>(value);
  }
}

}  // namespace detail

// The members are mutable only because g++ 12 keeps a struct that is wholly const in memory.
template <class T, int N, bool Split = (N * sizeof(T) > kRegisterBytes)>
struct Vec {
  using Element = If<kIsFlag<T>, bool, T>;
  static constexpr int kLanes = N;
  static constexpr bool kSplit = true;

  mutable Vec<T, N / 2> low, high;
};

// Compilers handle short vectors poorly, so a small packet lies at the start of a 16-byte register
// whose spare lanes are unspecified.
template <class T, int N>
struct Vec<T, N, false> {
  using Element = If<kIsFlag<T>, bool, T>;
  static constexpr int kLanes = N;
  static constexpr bool kSplit = false;
  using Register = reg::Register<detail::Lane<T>, (N * sizeof(T) < 16 ? 16 : N * sizeof(T))>;

  KS_INLINE Register reg() const { return value; }

  mutable Register value;
};

// A single lane is a scalar between operations, and a one-lane vector, which compilers dissolve,
// only within them.
template <class T>
struct Vec<T, 1, false> {
  using Element = If<kIsFlag<T>, bool, T>;
  static constexpr int kLanes = 1;
  static constexpr bool kSplit = false;
  using Register = reg::Register<detail::Lane<T>, sizeof(T)>;

  Vec() = default;
  KS_INLINE Vec(Register lanes) : value(lanes[0]) {}
  KS_INLINE Register reg() const { return Register{value}; }

  mutable detail::Lane<T> value;
};

template <class T, int N>
using RegisterOf = typename Vec<T, N>::Register;

template <class T, int N>
KS_INLINE typename Vec<T, N>::Element lane(const Vec<T, N>& v, int i) {
  if constexpr (Vec<T, N>::kSplit) {
    return i < N / 2 ? lane(v.low, i) : lane(v.high, i - N / 2);
  } else if constexpr (kIsStorage<T>) {
    return {v.reg()[i]};
  } else {
    return v.reg()[i];
  }
}

template <class T, int N>
KS_INLINE Vec<T, N> splat(typename Vec<T, N>::Element value) {
  if constexpr (Vec<T, N>::kSplit) {
    const auto half = splat<T, N / 2>(value);
    return {half, half};
  } else {
    return {reg::splat<RegisterOf<T, N>>(detail::to_lane<T>(value))};
  }
}

namespace detail {

template <class T, int N, class F, int... I>
KS_INLINE Vec<T, N> generate_from(int first, F& f, Sequence<I...> lanes) {
  if constexpr (Vec<T, N>::kSplit) {
    return {generate_from<T, N / 2>(first, f, lanes),
            generate_from<T, N / 2>(first + N / 2, f, lanes)};
  } else {
    return {RegisterOf<T, N>{to_lane<T>(f(first + I))...}};
  }
}

}  // namespace detail

// Lane i is f(i).
template <class T, int N, class F>
KS_INLINE Vec<T, N> generate(F f) {
  constexpr int kPerRegister = Vec<T, N>::kSplit ? kRegisterBytes / sizeof(T) : N;
  return detail::generate_from<T, N>(0, f, Indices<kPerRegister>{});
}

template <class T, class... Values>
KS_INLINE Vec<T, sizeof...(Values)> vec_of(Values... values) {
  const T lanes[] = {static_cast<T>(values)...};
  return generate<T, sizeof...(Values)>([&](int i) KS_LAMBDA { return lanes[i]; });
}

template <class To, class T, int N>
KS_INLINE Vec<To, N * sizeof(T) / sizeof(To)> bitcast(const Vec<T, N>& v) {
  constexpr int kLanes = N * sizeof(T) / sizeof(To);
  using Result = RegisterOf<To, Vec<T, N>::kSplit ? 1 : kLanes>;
  using Whole = Unsigned<N * sizeof(T)>;
  if constexpr (kIsFlag<T> && !kIsSame<To, detail::Lane<T>>) {
    static_assert(!kIsFlag<T>, "a mask has no fixed bits: cast<bool> it first");
  } else if constexpr (Vec<T, N>::kSplit) {
    return {bitcast<To>(v.low), bitcast<To>(v.high)};
  } else if constexpr (sizeof(Result) == sizeof(v.reg())) {
    return {(Result)v.reg()};
  } else if constexpr (N == 1) {
    return {(Result)reg::Register<Whole, 16>{reg::as<Whole>(v.reg())[0]}};
  } else {
    return {(Result)reg::Register<Whole, sizeof(Whole)>{reg::as<Whole>(v.reg())[0]}};
  }
}

template <class T, int N>
KS_INLINE Vec<T, N / 2> low_half(const Vec<T, N>& v) {
  if constexpr (Vec<T, N>::kSplit) {
    return v.low;
  } else if constexpr (N == 2) {
    return {RegisterOf<T, 1>{v.reg()[0]}};
  } else if constexpr (sizeof(v.reg()) > 16) {
    return {reg::half<0>(v.reg())};
  } else {
    return {v.reg()};
  }
}

template <class T, int N>
KS_INLINE Vec<T, N / 2> high_half(const Vec<T, N>& v) {
  if constexpr (Vec<T, N>::kSplit) {
    return v.high;
  } else if constexpr (N == 2) {
    return {RegisterOf<T, 1>{v.reg()[1]}};
  } else if constexpr (sizeof(v.reg()) > 16) {
    return {reg::half<1>(v.reg())};
  } else {
    constexpr int kHalfBytes = N / 2 * sizeof(T);
    const auto halves = reg::as<Unsigned<kHalfBytes>>(v.reg());
    return {(RegisterOf<T, N / 2>)reg::slice<1, 1>(halves, decltype(halves){},
                                                   Indices<16 / kHalfBytes>{})};
  }
}

template <class T, int N>
KS_INLINE Vec<T, 2 * N> join(const Vec<T, N>& low, const Vec<T, N>& high) {
  if constexpr (Vec<T, 2 * N>::kSplit) {
    return {low, high};
  } else if constexpr (N == 1) {
    return {RegisterOf<T, 2>{low.reg()[0], high.reg()[0]}};
  } else if constexpr (N * sizeof(T) >= 16) {
    return {reg::concat(low.reg(), high.reg())};
  } else {
    using Half = Unsigned<N * sizeof(T)>;
    constexpr int kHalves = 16 / sizeof(Half);
    return {(RegisterOf<T, 2 * N>)reg::interleave<0, kHalves>(
        reg::as<Half>(low.reg()), reg::as<Half>(high.reg()), Indices<kHalves>{})};
  }
}

namespace detail {

// For what has no vector form: f on each lane in a loop, which keeps the code small.
template <class T, int N, class F, class... More>
KS_INLINE Vec<T, N> each_lane(F f, const Vec<T, N>& first, const More&... more) {
  if constexpr (N == 1) {
    return splat<T, 1>(f(first.reg()[0], more.reg()[0]...));
  } else {
    Vec<T, N> result{};
    for (int i = 0; i < N; ++i) {
      reinterpret_cast<T*>(&result)[i] =
          f(reinterpret_cast<const T*>(&first)[i], reinterpret_cast<const T*>(&more)[i]...);
    }
    return result;
  }
}

}  // namespace detail
}  // namespace ks

// Each defines `name` on packets, as `function` on each of their registers.
#define KS_UNARY(name, function)                 \
  template <class T, int N>                      \
  KS_INLINE Vec<T, N> name(const Vec<T, N>& a) { \
    if constexpr (Vec<T, N>::kSplit) {           \
      return {name(a.low), name(a.high)};        \
    } else {                                     \
      return {function(a.reg())};                \
    }                                            \
  }
#define KS_BINARY(name, expression)                                  \
  template <class T, int N>                                          \
  KS_INLINE Vec<T, N> name(const Vec<T, N>& x, const Vec<T, N>& y) { \
    if constexpr (Vec<T, N>::kSplit) {                               \
      return {name(x.low, y.low), name(x.high, y.high)};             \
    } else {                                                         \
      const auto a = x.reg(), b = y.reg();                           \
      return {expression};                                           \
    }                                                                \
  }
