// Two neighbours along a product's K in one 32-bit lane, which one instruction multiplies and
// sums: bfloat16 for float32 sums, and int16 for int32 sums. A pair travels in the sums' type.
#pragma once

#include "cpu/schedule/kernel.h"

#include "common/schedule/product.h"

namespace ks {

// The functor of a factor, as that of one with half of K.
template <bool AlongK, class F>
KS_INLINE auto in_pairs(const F& f) {
  const auto as_words = [](const auto& bits, const auto& sample) KS_LAMBDA {
    return bitcast<If<kIsSame<decltype(lane(sample, 0)), bfloat16>, float32, int32>>(bits);
  };
  return [&f, as_words](auto at) KS_LAMBDA {
    using At = decltype(at);
    if constexpr (AlongK) {
      const auto both =
          f(Packet<2 * At::kWidth, At::kWhole>{at.line, at.segment, at.packet, 2 * at.count});
      return as_words(both, both);
    } else {
      const auto first = f(At{2 * at.line, at.segment, at.packet, at.count});
      const auto second = f(At{2 * at.line + 1, at.segment, at.packet, at.count});
      const auto upper =
          bitwise_left_shift(cast<uint32>(bitcast<uint16>(second)), splat<uint32, At::kLanes>(16));
      return as_words(bitwise_or(cast<uint32>(bitcast<uint16>(first)), upper), first);
    }
  };
}

template <int N>
KS_INLINE Vec<float32, N> multiply_add_pairs(const Vec<float32, N>& a, const Vec<float32, N>& b,
                                             const Vec<float32, N>& c) {
#ifdef __AVX512BF16__
  auto sums = c.reg();
  KS_X86("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a.reg()), "v"(b.reg()));
  return {sums};
#else
  const auto first = [](const auto& v) KS_LAMBDA {
    return bitcast<float32>(bitwise_left_shift(bitcast<uint32>(v), splat<uint32, N>(16)));
  };
  const auto second = [](const auto& v) KS_LAMBDA {
    return bitcast<float32>(bitwise_and(bitcast<uint32>(v), splat<uint32, N>(0xffff0000)));
  };
  return multiply_add(first(a), first(b), multiply_add(second(a), second(b), c));
#endif
}

template <int N>
KS_INLINE Vec<int32, N> multiply_add_pairs(const Vec<int32, N>& a, const Vec<int32, N>& b,
                                           const Vec<int32, N>& c) {
#ifdef __AVX512VNNI__
  auto sums = c.reg();
  KS_X86("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a.reg()), "v"(b.reg()));
  return {sums};
#else
  if constexpr (x86::kFits<RegisterOf<int32, N>>) {
    RegisterOf<int32, N> products;
    KS_X86("vpmaddwd %2, %1, %0" : "=v"(products) : "v"(a.reg()), "v"(b.reg()));
    return add(Vec<int32, N>{products}, c);
  } else {
    const auto half = splat<int32, N>(16);
    const auto second = [&](const auto& v) KS_LAMBDA { return bitwise_right_shift(v, half); };
    const auto first = [&](const auto& v) KS_LAMBDA { return second(bitwise_left_shift(v, half)); };
    return multiply_add(first(a), first(b), multiply_add(second(a), second(b), c));
  }
#endif
}

}  // namespace ks
