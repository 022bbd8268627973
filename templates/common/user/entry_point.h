// What the compiler knows of the parameters of a user's entry point.
#pragma once

namespace ks {
struct float16;
struct bfloat16;
struct float8_e4m3fn;
struct float8_e5m2;
struct float8_e8m0fnu;
}  // namespace ks

#ifdef __CUDACC__
struct __half;
struct __half2;
struct __nv_bfloat16;
struct __nv_bfloat162;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;
struct __nv_fp8_e8m0;
#endif

namespace kernsmith_entry {

enum Kind { kInteger, kFloat, kClass, kPointer, kConstPointer, kAbsent };

// A pointee is a wide integer of this size, or else kClass.
template <Kind Own, Kind Pointee = kClass, int PointeeBytes = 0>
struct Type {
  static constexpr Kind kKind = Own, kPointee = Pointee;
  static constexpr int kPointeeBytes = PointeeBytes;
};

template <class T>
struct Traits : Type<__is_class(T) || __is_union(T) ? kClass : kInteger> {};
template <>
struct Traits<float> : Type<kFloat> {};
template <>
struct Traits<double> : Type<kFloat> {};

template <Kind Own, class T>
struct PointerTo : Type<Own> {};
#define KERNSMITH_NUMBER(T) \
  template <Kind Own>       \
  struct PointerTo<Own, T> : Type<Own, Traits<T>::kKind, sizeof(T)> {};
KERNSMITH_NUMBER(int)
KERNSMITH_NUMBER(unsigned)
KERNSMITH_NUMBER(long)
KERNSMITH_NUMBER(unsigned long)
KERNSMITH_NUMBER(long long)
KERNSMITH_NUMBER(unsigned long long)

template <class T>
struct Traits<T*> : PointerTo<kPointer, T> {};
template <class T>
struct Traits<const T*> : PointerTo<kConstPointer, T> {};
template <class T>
struct Traits<T&> : Type<kAbsent> {};

// The significant bits of the float that a type is or points at, which tell all formats apart.
template <class T>
struct Precision {
  static constexpr int kBits = 0;
};
template <class T>
struct Precision<T*> : Precision<T> {};
template <class T>
struct Precision<const T> : Precision<T> {};
#define KERNSMITH_FLOAT(T, BITS)       \
  template <>                          \
  struct Precision<T> {                \
    static constexpr int kBits = BITS; \
  };
KERNSMITH_FLOAT(double, 53)
KERNSMITH_FLOAT(float, 24)
KERNSMITH_FLOAT(ks::float16, 11)
KERNSMITH_FLOAT(ks::bfloat16, 8)
KERNSMITH_FLOAT(ks::float8_e4m3fn, 4)
KERNSMITH_FLOAT(ks::float8_e5m2, 3)
KERNSMITH_FLOAT(ks::float8_e8m0fnu, 1)
#ifdef __CUDACC__
KERNSMITH_FLOAT(__half, 11)
KERNSMITH_FLOAT(__half2, 11)
KERNSMITH_FLOAT(__nv_bfloat16, 8)
KERNSMITH_FLOAT(__nv_bfloat162, 8)
KERNSMITH_FLOAT(__nv_fp8_e4m3, 4)
KERNSMITH_FLOAT(__nv_fp8_e5m2, 3)
KERNSMITH_FLOAT(__nv_fp8_e8m0, 1)
#elif defined(__x86_64__) && defined(__FLT16_MAX__)
KERNSMITH_FLOAT(_Float16, 11)
#endif

template <class... P>
struct Parameters {
  static constexpr int kCount = sizeof...(P);
  static constexpr Kind kKinds[] = {Traits<P>::kKind..., kAbsent};
  static constexpr int kBytes[] = {sizeof(P)..., 0};
  static constexpr Kind kPointees[] = {Traits<P>::kPointee..., kAbsent};
  static constexpr int kPointeeBytes[] = {Traits<P>::kPointeeBytes..., 0};
  static constexpr int kPrecisions[] = {Precision<P>::kBits..., 0};

  // One that is missing passes, since the count says that better.
  static constexpr bool is_pointer(int k) {
    return k >= kCount || kKinds[k] == kPointer || kKinds[k] == kConstPointer;
  }
  static constexpr bool can_write(int k) { return k >= kCount || kKinds[k] != kConstPointer; }
  static constexpr bool can_point_at(int k, Kind kind, int bytes) {
    return k >= kCount || kPointees[k] != kind || kPointeeBytes[k] == bytes;
  }
  static constexpr bool is_no_other_float(int k, int bits) {
    return k >= kCount || kPrecisions[k] == 0 || kPrecisions[k] == bits;
  }
  // A class, such as __half, may stand for any number of its size.
  static constexpr bool is_number(int k, Kind kind, int bytes) {
    return k >= kCount || (kBytes[k] == bytes && (kKinds[k] == kind || kKinds[k] == kClass));
  }
};

template <class Result, class... P>
Parameters<P...> parameters_of(Result (*)(P...));

#ifndef __CUDACC__
template <int K, class First, class... Rest>
auto argument(Parameters<First, Rest...>, const unsigned long long* slots) {
  if constexpr (K > 0) {
    return argument<K - 1>(Parameters<Rest...>(), slots + 1);
  } else {
    First value;
    __builtin_memcpy(&value, slots, sizeof value);
    return value;
  }
}
#endif

}  // namespace kernsmith_entry
