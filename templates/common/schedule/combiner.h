// The ways in which reductions, scans and scatters combine values. Included after a target's vec.h.
#pragma once

#include "common/types.h"

namespace ks {

// The least or greatest value of T, which for a float is an infinity.
template <class T, int N, bool Greatest>
KS_INLINE Vec<T, N> extreme() {
  if constexpr (kIsSame<T, float32>) {
    return bitcast<T>(splat<uint32, N>(Greatest ? 0x7f800000 : 0xff800000));
  } else if constexpr (kIsSame<T, float64>) {
    return bitcast<T>(splat<uint64, N>(Greatest ? 0x7ff0ULL << 48 : 0xfff0ULL << 48));
  } else {
    return splat<T, N>(Greatest ? kMaxInteger<T> : kMinInteger<T>);
  }
}

#define KS_COMBINER(Name, op, ...)                         \
  struct Name {                                            \
    template <class T, int N>                              \
    static KS_INLINE Vec<T, N> identity() {                \
      return __VA_ARGS__;                                  \
    }                                                      \
    template <class V>                                     \
    KS_INLINE V operator()(const V& a, const V& b) const { \
      return op(a, b);                                     \
    }                                                      \
  };
KS_COMBINER(Sum, add, splat<T, N>(0))
KS_COMBINER(Product, mul, splat<T, N>(1))
KS_COMBINER(Minimum, minimum, extreme<T, N, true>())
KS_COMBINER(Maximum, maximum, extreme<T, N, false>())
#undef KS_COMBINER

// Lane i combines lanes 0 to i of v.
template <int Step = 1, class Combiner, class T, int N, int... I>
KS_INLINE Vec<T, N> scan_lanes(Combiner op, const Vec<T, N>& v, Sequence<I...> lanes) {
  if constexpr (Step >= N) {
    return v;
  } else {
    const auto earlier = shuffle<(I < Step ? -1 : I - Step)...>(v);
    return scan_lanes<2 * Step>(op, where(vec_of<bool>((I < Step)...), v, op(earlier, v)), lanes);
  }
}

}  // namespace ks
