// Operations that both targets build from `generate`, `lane` and halves. Included after those.
#pragma once

#include "common/types.h"

namespace ks {

template <int N, class T>
KS_INLINE Vec<T, N> broadcast(Vec<T, 1> v) {
  return splat<T, N>(lane(v, 0));
}

// Lane i is first + i.
template <class T, int N>
KS_INLINE Vec<T, N> iota(T first) {
  if constexpr (N == 1) {
    return splat<T, 1>(first);
  } else {
    return add(splat<T, N>(first), generate<T, N>([](int i) KS_LAMBDA { return T(i); }));
  }
}

// Combines the lower half with the upper by f(Vec, Vec), until one lane is left.
template <class T, int N, class F>
KS_INLINE auto reduce_lanes(Vec<T, N> v, F f) {
  if constexpr (N == 1) {
    return v;
  } else {
    return reduce_lanes(f(low_half(v), high_half(v)), f);
  }
}

template <class T, class Offset, int N>
KS_INLINE Vec<T, N> gather(const T* p, Vec<Offset, N> offsets) {
  return generate<T, N>([&](int i) KS_LAMBDA { return p[lane(offsets, i)]; });
}

}  // namespace ks
