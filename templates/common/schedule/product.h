// What the schedules of matrix products share. They take functors of a Packet, whose segment is the
// batch: one for each factor, and last `results(at, total)`, which does all that follows the sum.
// Included after a target's kernel.h.
#pragma once

#include "common/schedule/combiner.h"

namespace ks {

struct Extents {
  Index batches, rows, columns, size_k;
};

// Which of the kernel's launches this is, and the memory in which they meet.
struct Phase {
  int number;
  void* scratch;
};

// In place of a functor for something that a factor does not have.
struct None {};

template <class T>
T any_value();
template <class F, int Width>
using Returned = decltype(any_value<F>()(Packet<Width, true>{}));
template <class F, int Width>
using ElementOf = typename Returned<F, Width>::Element;

// A packet of a line of `length` elements. Without `Tail`, the width divides that.
template <int Width, bool Tail>
KS_INLINE Packet<Width, !Tail> packet_at(Index batch, Index line, Index packet, Index length) {
  return {line, batch, packet, Tail ? int(least(length - packet * Width, Width)) : Width};
}

// f(at), with zeros in the spare lanes.
template <class F, class At>
KS_INLINE auto padded(const F& f, const At& at) {
  if constexpr (!At::kWhole) {
    if (at.is_tail()) {
      const auto v = f(at);
      return where(within(at, splat<bool, At::kLanes>(true)), v, decltype(f(at)){});
    }
  }
  return f(at.as_whole());
}

// The same, for a packet of a line whose length is fixed.
template <int Width, int Length, class F>
KS_INLINE auto packet_of(const F& f, Index batch, Index line, int packet) {
  return padded(f, packet_at<Width, Length % Width != 0>(batch, line, packet, Length));
}

// Lanes [I * Lanes, (I + 1) * Lanes).
template <int I, int Lanes, class T, int N>
KS_INLINE Vec<T, Lanes> part(const Vec<T, N>& v) {
  if constexpr (N == Lanes) {
    return v;
  } else if constexpr (I * Lanes < N / 2) {
    return part<I, Lanes>(low_half(v));
  } else {
    return part<I - N / 2 / Lanes, Lanes>(high_half(v));
  }
}

// a * b + c, fused where the machine can do that.
template <class T, int N>
KS_INLINE Vec<T, N> multiply_add(const Vec<T, N>& a, const Vec<T, N>& b, const Vec<T, N>& c) {
#if defined(__CUDACC__) || KS_X86_BYTES || defined(__aarch64__)
  if constexpr (kIsFloat<T>) return fma(a, b, c);
#endif
  return add(mul(a, b), c);
}

template <int I>
struct Constant {
  static constexpr int kValue = I;
};

template <class F, int... I>
KS_INLINE void for_constants(Sequence<I...>, F& f) {
  (f(Constant<I>{}), ...);
}

// Calls f(Constant<i>) for each i below Count.
template <int Count, class F>
KS_INLINE void for_constants(F f) {
  for_constants(Indices<Count>{}, f);
}

}  // namespace ks
