// Element types, and the few traits that kernels need in place of the standard library.
#pragma once

#ifdef __CUDACC__
#define KS_INLINE __device__ __forceinline__
#define KS_UNROLL _Pragma("unroll")
#else
#define KS_INLINE inline __attribute__((always_inline))
#define KS_UNROLL _Pragma("GCC unroll 128")
#endif
#define KS_LAMBDA __attribute__((always_inline))

namespace ks {

using int8 = signed char;
using int16 = short;
using int32 = int;
using int64 = long long;
using uint8 = unsigned char;
using uint16 = unsigned short;
using uint32 = unsigned int;
using uint64 = unsigned long long;
using float32 = float;
using float64 = double;

// Storage types can be moved, and cast to and from float32. They have no arithmetic.
struct float16 {
  uint16 bits;
};
struct bfloat16 {
  uint16 bits;
};
struct float8_e4m3fn {
  uint8 bits;
};
struct float8_e5m2 {
  uint8 bits;
};
struct float8_e8m0fnu {
  uint8 bits;
};

// Pairs are only ever moved.
using float4_e2m1fn_x2 = uint8;

// The element of a mask: a bool in whatever form a comparison of `Bytes`-wide lanes leaves it.
// A Vec of flags is accepted wherever a Vec of bool is.
template <int Bytes>
struct Flag;

template <bool Condition, class Then, class Else>
struct Choice {
  using Type = Then;
};
template <class Then, class Else>
struct Choice<false, Then, Else> {
  using Type = Else;
};
template <bool Condition, class Then, class Else>
using If = typename Choice<Condition, Then, Else>::Type;

// Compilers expand an alias wherever a template names it, so aliases here are one step deep.
template <int Bytes>
struct Integers {
  using Signed = If<Bytes == 1, int8, If<Bytes == 2, int16, If<Bytes == 4, int32, int64>>>;
  using Unsigned = If<Bytes == 1, uint8, If<Bytes == 2, uint16, If<Bytes == 4, uint32, uint64>>>;
};
template <int Bytes>
using Signed = typename Integers<Bytes>::Signed;
template <int Bytes>
using Unsigned = typename Integers<Bytes>::Unsigned;

template <class A, class B>
constexpr bool kIsSame = false;
template <class T>
constexpr bool kIsSame<T, T> = true;

template <class T>
constexpr bool kIsFlag = false;
template <int Bytes>
constexpr bool kIsFlag<Flag<Bytes>> = true;

template <class T>
constexpr bool kIsBoolean = kIsSame<T, bool> || kIsFlag<T>;
template <class T>
constexpr bool kIsFloat = kIsSame<T, float32> || kIsSame<T, float64>;
template <class T>
constexpr bool kIsStorage = __is_class(T) && !kIsFlag<T>;
template <class T>
constexpr bool kIsSignedInteger = kIsSame<T, Signed<sizeof(T)>>;

// The limits of an integer type.
template <class T>
constexpr T kMinInteger = kIsSignedInteger<T> ? T(1ULL << (8 * sizeof(T) - 1)) : T(0);
template <class T>
constexpr T kMaxInteger = T(~kMinInteger<T>);

// Indices<N> is Sequence<0, 1, ..., N - 1>.
template <int... I>
struct Sequence {
  using Doubled = Sequence<I..., (int{sizeof...(I)} + I)...>;
  using DoubledPlusOne = Sequence<I..., (int{sizeof...(I)} + I)..., 2 * sizeof...(I)>;
};
template <int N>
struct CountTo {
  using Half = typename CountTo<N / 2>::Type;
  using Type = If<N % 2 == 0, typename Half::Doubled, typename Half::DoubledPlusOne>;
};
template <>
struct CountTo<0> {
  using Type = Sequence<>;
};
template <int N>
using Indices = typename CountTo<N>::Type;

}  // namespace ks
