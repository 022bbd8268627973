// Packets of codes on the CPU: how they are read, turned into floats, and multiplied as integers.
#pragma once

#include "cpu/schedule/kernel.h"

#include "common/schedule/product.h"

namespace ks {
namespace detail {

// The same bytes in each part of a register, which costs only a load.
template <int Size, int N>
KS_INLINE Vec<uint8, N> load_repeated(const uint8* p) {
  if constexpr (N == Size) {
    return load<N>(p);
  } else if constexpr (x86::kBytes >= N && Size >= 16 && !Vec<uint8, N>::kSplit) {
    RegisterOf<uint8, N> out;
    const auto& bytes = *reinterpret_cast<const uint8(*)[Size]>(p);
    if constexpr (Size == 32) KS_X86("vbroadcasti64x4 %1, %0" : "=v"(out) : "m"(bytes));
    if constexpr (Size == 16 && x86::kMasks)
      KS_X86("vbroadcasti32x4 %1, %0" : "=v"(out) : "m"(bytes));
    if constexpr (Size == 16 && !x86::kMasks)
      KS_X86("vbroadcasti128 %1, %0" : "=x"(out) : "m"(bytes));
    return {out};
  } else {
    const auto half = load_repeated<Size, N / 2>(p);
    return join(half, half);
  }
}

// Blocks of 16 bytes, each put in its place on its way from memory.
template <int Block, int Start, int... Starts, int N>
KS_INLINE Vec<uint8, N> insert_blocks(Vec<uint8, N> so_far, const uint8* p) {
  RegisterOf<uint8, N> out;
  KS_X86("vinserti32x4 %3, %2, %1, %0" : "=v"(out) : "v"(so_far.reg()),
         "m"(*reinterpret_cast<const uint8(*)[16]>(p + Start)), "n"(Block));
  if constexpr (sizeof...(Starts) == 0) {
    return {out};
  } else {
    return insert_blocks<Block + 1, Starts...>(Vec<uint8, N>{out}, p);
  }
}

template <int Size, int First, int... Starts, int... I>
KS_INLINE auto read_some(const uint8* p, Sequence<I...>);

template <int Size, int Start, int... Starts>
KS_INLINE Vec<uint8, Size * (1 + sizeof...(Starts))> read_bytes_at(const uint8* p) {
  constexpr int kCount = 1 + sizeof...(Starts), kBytes = Size * kCount;
  if constexpr (((Starts == Start) && ...)) {
    return load_repeated<Size, kBytes>(p + Start);
  } else if constexpr (Size == 16 && kCount == 4 && x86::kMasks && kRegisterBytes == 64) {
    return insert_blocks<1, Starts...>(load_repeated<16, 64>(p + Start), p);
  } else if constexpr (Size <= 8 && kBytes <= 16) {
    using Piece = Unsigned<Size>;
    return bitcast<uint8>(vec_of<Piece>(read<Piece>(p, Start), read<Piece>(p, Starts)...));
  } else {
    return join(read_some<Size, 0, Start, Starts...>(p, Indices<kCount / 2>{}),
                read_some<Size, kCount / 2, Start, Starts...>(p, Indices<kCount / 2>{}));
  }
}

template <int Size, int First, int... Starts, int... I>
KS_INLINE auto read_some(const uint8* p, Sequence<I...>) {
  return read_bytes_at<Size, kList<Starts...>[First + I]...>(p);
}

// Byte `Place` of each word, in that word's low byte. The others are zero if `Alone`.
template <int Place, bool Alone, int N>
KS_INLINE Vec<int32, N / 4> low_byte(const Vec<uint8, N>& bytes) {
  const auto all = [](uint32 value) KS_LAMBDA { return splat<uint32, N / 4>(value); };
  const auto moved = bitwise_right_shift(bitcast<uint32>(bytes), all(8 * Place));
  if constexpr (!Alone || Place == 3) {
    return bitcast<int32>(moved);
  } else if constexpr (Place == 0 || x86::kBytes == 0) {
    return bitcast<int32>(bitwise_and(moved, all(0xff)));
  } else {
    const auto route =
        generate<uint32, N / 4>([](int i) KS_LAMBDA { return 0x80808000 + i % 4 * 4 + Place; });
    return bitcast<int32>(Vec<uint8, N>{x86::look_up(bytes.reg(), bitcast<uint8>(route).reg())});
  }
}

// The same in the top byte, where it brings its sign to the word.
template <int Place, bool Alone, int N>
KS_INLINE Vec<int32, N / 4> top_byte(const Vec<uint8, N>& bytes) {
  const auto all = [](uint32 value) KS_LAMBDA { return splat<uint32, N / 4>(value); };
  const auto moved = bitwise_left_shift(bitcast<uint32>(bytes), all(24 - 8 * Place));
  if constexpr (!Alone || Place == 0) {
    return bitcast<int32>(moved);
  } else if constexpr (Place == 3 || x86::kBytes == 0) {
    return bitcast<int32>(bitwise_and(moved, all(0xff000000)));
  } else {
    const auto route = generate<uint32, N / 4>(
        [](int i) KS_LAMBDA { return 0x808080 + ((i % 4 * 4 + Place) << 24); });
    return bitcast<int32>(Vec<uint8, N>{x86::look_up(bytes.reg(), bitcast<uint8>(route).reg())});
  }
}

template <int Place, bool Signed, int N>
KS_INLINE Vec<int32, N / 4> whole_byte(const Vec<uint8, N>& bytes) {
  if constexpr (Signed)
    return bitwise_right_shift(top_byte<Place, false>(bytes), splat<int32, N / 4>(24));
  return low_byte<Place, true>(bytes);
}

template <class F>
KS_INLINE auto in_slices(F slice) {
  return join(join(slice(Constant<0>{}), slice(Constant<1>{})),
              join(slice(Constant<2>{}), slice(Constant<3>{})));
}

template <class T, int N, int... I>
KS_INLINE Vec<T, N> slice_by_slice(const Vec<T, N>& codes, Sequence<I...>) {
  return shuffle<(I % (N / 4) * 4 + I / (N / 4))...>(codes);
}

}  // namespace detail

// `Size` bytes from each of the `Starts`, which count bytes, side by side.
template <int Size, int... Starts, class T>
KS_INLINE auto read_pieces(const T* p) {
  return detail::read_bytes_at<Size, Starts...>(reinterpret_cast<const uint8*>(p));
}

// Turns a packet of codes into four slices of floats.
template <class Config>
struct Levels {
  static constexpr int kLanes = Config::kLanes, kTable = Config::kTable, kZero = Config::kZero;
  static constexpr int kLeast = Config::kLeastCode - kZero, kMost = Config::kMostCode - kZero;
  static constexpr bool kSignedBytes = kTable == 0 && kLeast < 0 && kLeast >= -128 && kMost < 128;
  // A signed byte is quickest to convert from the top of a word.
  static constexpr bool kFromTop = kSignedBytes && Config::kWeightIsLevel && !Config::kIntegers;
  static constexpr float32 kExcess = kFromTop ? 1 << 24 : 1;
  static constexpr bool kFitsARegister =
      x86::kBytes == 4 * kLanes && kTable > 0 && kTable <= kLanes;

  alignas(64) float32 table[kTable < 32 ? 32 : kTable];

  template <class Code, int N>
  KS_INLINE Vec<float32, N> operator()(const Vec<Code, N>& codes) const {
    if constexpr (kTable == 0 && kIsStorage<Code>) {
      return cast<float32>(detail::slice_by_slice(codes, Indices<N>{}));
    } else if constexpr (kShufflesBytes) {
      return look_up<16>(table, detail::slice_by_slice(less_zero(codes), Indices<N>{}));
    } else {
      return detail::in_slices([&](auto place)
                                   KS_LAMBDA { return slice<decltype(place)::kValue>(codes); });
    }
  }

  template <int Place, class Code, int N>
  KS_INLINE Vec<float32, kLanes> slice(const Vec<Code, N>& codes) const {
    if constexpr ((kTable == 0 && kIsStorage<Code>) || kShufflesBytes) {
      return part<Place, kLanes>((*this)(codes));
    } else if constexpr (kFitsARegister) {
      return permuted<Place>(in_a_register(), codes);
    } else if constexpr (kTable > 0) {
      return entries<Place>(less_zero(codes));
    } else if constexpr (kFromTop) {
      return cast<float32>(detail::top_byte<Place, true>(less_zero(codes)));
    } else if constexpr (kSignedBytes) {
      return cast<float32>(detail::whole_byte<Place, true>(less_zero(codes)));
    } else {
      const auto code = detail::whole_byte<Place, kIsSame<Code, int8>>(bitcast<uint8>(codes));
      return cast<float32>(sub(code, splat<int32, kLanes>(kZero)));
    }
  }

  KS_INLINE Vec<float32, kLanes> in_a_register() const { return load<kLanes>(table); }

  template <class Code, int N>
  static KS_INLINE Vec<float32, N> permute(const Vec<float32, kLanes>& from,
                                           const Vec<Code, N>& codes) {
    return detail::in_slices(
        [&](auto place) KS_LAMBDA { return permuted<decltype(place)::kValue>(from, codes); });
  }

 private:
  static constexpr bool kShufflesBytes = x86::kBytes == 32 && kTable > kLanes&& kTable <= 16;

  template <class Code, int N>
  static KS_INLINE Vec<uint8, N> less_zero(const Vec<Code, N>& codes) {
    return sub(bitcast<uint8>(codes), splat<uint8, N>(uint8(kZero)));
  }

  // A permutation reads only the low bits of its indices.
  template <int Place, class Code, int N>
  static KS_INLINE Vec<float32, kLanes> permuted(const Vec<float32, kLanes>& from,
                                                 const Vec<Code, N>& codes) {
    const auto index = detail::low_byte<Place, false>(less_zero(codes)).reg();
    auto out = from.reg();
    KS_X86("vpermps %2, %1, %0" : "=v"(out) : "v"(index), "v"(out));
    return {out};
  }

  template <int Place, int N>
  KS_INLINE Vec<float32, kLanes> entries(const Vec<uint8, N>& bytes) const {
    if constexpr (x86::kMasks && kTable <= 2 * kLanes) {
      const auto index = detail::low_byte<Place, false>(bytes).reg();
      auto out = load<kLanes>(table).reg();
      KS_X86("vpermt2ps %2, %1, %0" : "+v"(out) : "v"(index),
             "v"(load<kLanes>(table + kLanes).reg()));
      return {out};
    } else {
      return gather(table, detail::low_byte<Place, true>(bytes));
    }
  }
};

// Adds the four products of each word's bytes to its sum, exactly. No byte of `a` is above `Most`.
template <int Most, class A, class B, int N>
KS_INLINE Vec<int32, N / 4> dot_bytes(const Vec<A, N>& a, const Vec<B, N>& b,
                                      Vec<int32, N / 4> sums) {
  const auto top = splat<uint8, N>(0x80);
  if constexpr (x86::kBytes != N) {
    for_constants<4>([&](auto place) KS_LAMBDA {
      constexpr int kPlace = decltype(place)::kValue;
      sums = add(sums, mul(detail::whole_byte<kPlace, kIsSame<A, int8>>(bitcast<uint8>(a)),
                           detail::whole_byte<kPlace, kIsSame<B, int8>>(bitcast<uint8>(b))));
    });
    return sums;
  } else if constexpr (kIsSame<B, uint8> && (kIsSame<A, int8> || Most < 128)) {
    return dot_bytes<255>(b, bitcast<int8>(a), sums);
  } else if constexpr (kIsSame<B, uint8>) {  // x86 multiplies only unsigned bytes by signed ones.
    return sub(dot_bytes<Most>(a, bitcast<int8>(bitwise_xor(b, top)), sums),
               dot_bytes<Most>(a, bitcast<int8>(top), Vec<int32, N / 4>{}));
  } else if constexpr (kIsSame<A, int8>) {
    return sub(dot_bytes<255>(bitwise_xor(bitcast<uint8>(a), top), b, sums),
               dot_bytes<128>(top, b, Vec<int32, N / 4>{}));
  } else {
    auto out = sums.reg();
#ifdef __AVX512VNNI__
    KS_X86("vpdpbusd %2, %1, %0" : "+v"(out) : "v"(a.reg()), KS_X86_SOURCE(b.reg()));
    return {out};
#else
    // Sums of two products saturate at 16 bits, which they cannot pass with a factor of up to 128.
    if constexpr (Most > 128) {
      return dot_bytes<128>(bitwise_and(a, top), b,
                            dot_bytes<127>(bitwise_and(a, bitwise_not(top)), b, sums));
    }
    KS_X86("vpmaddubsw %2, %1, %0" : "=v"(out) : "v"(a.reg()), KS_X86_SOURCE(b.reg()));
    KS_X86("vpmaddwd %2, %1, %0" : "=v"(out) : "v"(out), "v"(splat<int16, N / 2>(1).reg()));
    return add(sums, Vec<int32, N / 4>{out});
#endif
  }
}

}  // namespace ks
