// Integer operations on one lane, defined for every input.
#pragma once

#include "common/types.h"

namespace ks::scalar {

// Unsigned and at least as wide as int, so that arithmetic on it wraps.
template <class T>
using Wrapping = If<sizeof(T) == 8, uint64, uint32>;

template <class T>
KS_INLINE T div(T a, T b) {
  if constexpr (!kIsFloat<T>) {
    if (b == 0) return 0;
    if (kIsSignedInteger<T> && b == T(-1)) return T(0 - Wrapping<T>(a));
  }
  return a / b;
}

template <class T>
KS_INLINE T fmod(T a, T b) {
  return b == 0 || (kIsSignedInteger<T> && b == T(-1)) ? T(0) : T(a % b);
}

template <class T>
KS_INLINE T pow(T base, T exponent) {
  if constexpr (kIsSignedInteger<T>) {
    // The true result is a fraction that truncates to zero, unless the base is 1 or -1.
    if (exponent < 0) return base != 1 && base != -1 ? T(0) : exponent & 1 ? base : T(1);
  }
  if (base == 2) return exponent < T(8 * sizeof(T)) ? T(Wrapping<T>(1) << exponent) : T(0);
  Wrapping<T> result = 1;
  for (Wrapping<T> square = base, rest = exponent; rest != 0; rest >>= 1, square *= square) {
    if (rest & 1) result *= square;
  }
  return T(result);
}

}  // namespace ks::scalar
