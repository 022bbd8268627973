// Loads and stores. The CPU needs no alignment, so it ignores what the generator has proved.
#pragma once

#include "cpu/packet/cast.h"

#include "common/lanes.h"

namespace ks {

constexpr int kCacheLine = 64;

namespace detail {

template <class Word>
KS_INLINE Word read(const void* p, int offset = 0) {
  Word word;
  __builtin_memcpy(&word, static_cast<const char*>(p) + offset, sizeof(Word));
  return word;
}

// 1 to 8 bytes, in at most two loads, which may overlap.
template <int Bytes>
KS_INLINE uint64 read_bytes(const void* p, int offset = 0) {
  using Word = Unsigned<Bytes == 8 ? 8 : Bytes >= 4 ? 4 : Bytes >= 2 ? 2 : 1>;
  constexpr int kRest = Bytes - sizeof(Word);
  const uint64 first = read<Word>(p, offset);
  return kRest == 0 ? first : first | uint64{read<Word>(p, offset + kRest)} << 8 * kRest;
}

}  // namespace detail

template <int N, int Align = 1, class T>
KS_INLINE Vec<T, N> load(const T* p) {
  if constexpr (Vec<T, N>::kSplit) {
    return {load<N / 2>(p), load<N / 2>(p + N / 2)};
  } else if constexpr (N == 1) {
    return {RegisterOf<T, 1>{detail::read<detail::Lane<T>>(p)}};
  } else if constexpr (N * sizeof(T) >= 16) {
    return {detail::read<RegisterOf<T, N>>(p)};
  } else {
    using Word = Unsigned<N * sizeof(T)>;
    return {(RegisterOf<T, N>)reg::Register<Word, 16>{detail::read<Word>(p)}};
  }
}

// Reads exactly Count elements. The other lanes are unspecified.
template <int N, int Count, int Align = 1, class T>
KS_INLINE Vec<T, N> load_prefix(const T* p) {
  constexpr int kBytes = Count * sizeof(T);
  using Words = reg::Register<uint64, 16>;
  if constexpr (Count == N) {
    return load<N>(p);
  } else if constexpr (N * sizeof(T) > 16 && Count > N / 2) {
    return join(load<N / 2>(p), load_prefix<N / 2, Count - N / 2>(p + N / 2));
  } else if constexpr (N * sizeof(T) > 16) {
    const auto low = load_prefix<N / 2, Count>(p);
    return join(low, low);
  } else if constexpr (kBytes > 8) {
    return {(RegisterOf<T, N>)Words{detail::read<uint64>(p), detail::read_bytes<kBytes - 8>(p, 8)}};
  } else {
    return {(RegisterOf<T, N>)Words{detail::read_bytes<kBytes>(p)}};
  }
}

namespace detail {

// The first count % N elements and then zeros: under a mask, or a load for each bit of the count.
template <int N, class T>
KS_INLINE Vec<T, N> load_part(const T* p, int count) {
  if constexpr (N == 1) {
    return Vec<T, 1>{};
  } else if constexpr (x86::kMasks && !Vec<T, N>::kSplit) {
    return {x86::load_bytes<RegisterOf<T, N>>(p, (count & N - 1) * sizeof(T))};
  } else {
    const auto rest = load_part<N / 2>(p + (count & N / 2), count);
    return count & N / 2 ? join(load<N / 2>(p), rest) : join(rest, Vec<T, N / 2>{});
  }
}

}  // namespace detail

// Reads only lanes first <= i < last. The others are zero.
template <int N, class T>
KS_INLINE Vec<T, N> load_lanes(const T* p, int first, int last) {
  if (last > N) last = N;
  if (last <= 0 || last <= first) return Vec<T, N>{};
  if (first <= 0) return last == N ? load<N>(p) : detail::load_part<N>(p, last);
  T lanes[N] = {};
  __builtin_memcpy(lanes + first, p + first, (last - first) * sizeof(T));
  return load<N>(lanes);
}

template <int Align = 1, class T, class V, int N>
KS_INLINE void store(T* p, const Vec<V, N>& v) {
  static_assert(kIsSame<T, typename Vec<V, N>::Element>);
  if constexpr (kIsFlag<V>) {
    store(p, cast<bool>(v));
  } else if constexpr (Vec<T, N>::kSplit) {
    store(p, v.low);
    store(p + N / 2, v.high);
  } else if constexpr (N * sizeof(T) >= 16 || N == 1) {
    const auto bits = v.reg();
    __builtin_memcpy(p, &bits, sizeof(bits));
  } else {
    const auto word = reg::as<Unsigned<N * sizeof(T)>>(v.reg())[0];
    __builtin_memcpy(p, &word, sizeof(word));
  }
}

namespace detail {

// The first count % N lanes: under a mask, or a store for each bit of the count.
template <class T, int N>
KS_INLINE void store_part(T* p, const Vec<T, N>& v, int count) {
  if constexpr (x86::kMasks && N > 1 && !Vec<T, N>::kSplit) {
    x86::store_bytes(p, v.reg(), (count & N - 1) * sizeof(T));
  } else if constexpr (N > 1) {
    auto rest = low_half(v);
    if (count & N / 2) {
      store(p, rest);
      rest = high_half(v);
    }
    store_part(p + (count & N / 2), rest, count);
  }
}

template <class T, int N>
KS_INLINE void stream(T* p, const Vec<T, N>& v) {
  if constexpr (Vec<T, N>::kSplit || N * sizeof(T) > x86::kBytes) {
    stream(p, low_half(v));
    stream(p + N / 2, high_half(v));
  } else {
    x86::store_streaming(p, v.reg());
  }
}

}  // namespace detail

// Writes only lanes i < count.
template <class T, class V, int N>
KS_INLINE void store_first(T* p, const Vec<V, N>& v, int count) {
  if (count >= N) {
    store(p, v);
  } else if (count > 0) {
    detail::store_part(p, cast<T>(v), count);
  }
}

// Bypasses the caches, or else does nothing and returns false. Call stream_fence() before another
// thread may read the data.
template <class T, class V, int N>
KS_INLINE bool try_streaming(T* p, const Vec<V, N>& v) {
  if constexpr (x86::kBytes > 0 && N * sizeof(T) >= 16) {
    constexpr int kNeeded = Vec<T, N>::kSplit ? kRegisterBytes : N * sizeof(T);
    if (reinterpret_cast<uint64>(p) % kNeeded != 0) return false;
    detail::stream(p, cast<T>(v));
    return true;
  }
  return false;
}

template <int Align = 1, class T, class V, int N>
KS_INLINE void store_streaming(T* p, const Vec<V, N>& v) {
  if (!try_streaming(p, v)) store(p, v);
}

// Starts to bring `Count` elements into L2. Any address will do.
template <int Count, class T>
KS_INLINE void prefetch(const T* p) {
  KS_UNROLL
  for (int byte = 0; byte < Count * int(sizeof(T)); byte += kCacheLine)
    __builtin_prefetch(reinterpret_cast<const char*>(p) + byte, 0, 2);
}

KS_INLINE void stream_fence() {
#if KS_X86_BYTES
  __builtin_ia32_sfence();
#endif
}

// Lanes that the mask leaves out touch nothing and are zero.
template <class T, class Offset, class B, int N>
KS_INLINE Vec<T, N> gather(const T* p, const Vec<Offset, N>& offsets, const Vec<B, N>& mask) {
  Offset at[N];
  bool wanted[N];
  T lanes[N];
  store(at, offsets);
  store(wanted, mask);
  for (int i = 0; i < N; ++i) lanes[i] = wanted[i] ? p[at[i]] : T{};
  return load<N>(lanes);
}

// Of lanes with equal offsets, the last wins.
template <class T, class Offset, class V, class B, int N>
KS_INLINE void scatter(T* p, const Vec<Offset, N>& offsets, const Vec<V, N>& v,
                       const Vec<B, N>& mask) {
  Offset at[N];
  bool wanted[N];
  T lanes[N];
  store(at, offsets);
  store(wanted, mask);
  store(lanes, v);
  for (int i = 0; i < N; ++i) {
    if (wanted[i]) p[at[i]] = lanes[i];
  }
}

}  // namespace ks
