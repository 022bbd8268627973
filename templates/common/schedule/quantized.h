// What the schedules of quantised matrices share. A weight is
//
//   group.scale * weight(at, group, level)
//
// where the level is what its code stands for. The scale is applied to a sum of several products,
// and all else to each weight. Included after a target's kernel.h.
#pragma once

#include "common/schedule/product.h"

#ifdef __CUDACC__
#define KS_NO_UNROLL _Pragma("unroll 1")
#else
#define KS_NO_UNROLL
#endif

namespace ks {

// A scale comes multiplied by this, so that it is infinite wherever a weight could be.
constexpr int kHeadroom = 512;

// What the weights in each lane share: a scale, and then the parameters of `weight`.
template <class T, int Lanes, int Count>
struct Group {
  Vec<T, Lanes> values[Count];

  KS_INLINE const Vec<T, Lanes>& scale() const { return values[0]; }
};

template <class T, int Lanes, class... More>
KS_INLINE Group<T, Lanes, 1 + sizeof...(More)> group_of(const Vec<T, Lanes>& scale,
                                                        const More&... parameters) {
  return {{scale, parameters...}};
}

// Lane i gets group I[i].
template <int... I, class T, int Lanes, int Count>
KS_INLINE Group<T, sizeof...(I), Count> spread(const Group<T, Lanes, Count>& groups) {
  Group<T, sizeof...(I), Count> result;
  for_constants<Count>([&](auto i) KS_LAMBDA {
    result.values[decltype(i)::kValue] = shuffle<I...>(groups.values[decltype(i)::kValue]);
  });
  return result;
}

template <int Width, class At>
KS_INLINE Packet<Width, true> lanes_at(const At& at) {
  return {at.line, at.segment, at.packet};
}

template <class Rows, class Columns>
KS_INLINE float32 plain_sum(Index batch, Index row, Index column, Index size_k, const Rows& rows,
                            const Columns& columns) {
  float64 sum = 0;
  KS_NO_UNROLL
  for (Index k = 0; k < size_k; ++k)
    sum += float64(lane(rows(Packet<1, true>{row, batch, k}), 0)) *
           lane(columns(Packet<1, true>{column, batch, k}), 0);
  return float32(sum);
}

// Totals from ones that are `excess` times too large. One that is not finite may have overflowed
// where the product as it was written does not, so that is computed instead.
template <class At, int N, class Rows, class Columns>
KS_INLINE Vec<float32, N> checked_totals(const At& at, const Vec<float32, N>& total, float32 excess,
                                         Index size_k, const Rows& rows, const Columns& columns) {
  auto sums = mul(total, splat<float32, N>(1 / excess));
  const auto zero = sub(sums, sums);
  if (__builtin_expect(any(within(at, ne(zero, zero))), 0)) {
    // Each lane in turn, so that no register is indexed.
    KS_NO_UNROLL
    for (int i = 0; i < at.count; ++i) {
      const auto is_wanted = bitwise_and(eq(iota<int32, N>(0), splat<int32, N>(i)), ne(zero, zero));
      if (!any(is_wanted)) continue;
      const Index column = at.packet * At::kWidth + i;
      sums = where(is_wanted,
                   splat<float32, N>(plain_sum(at.segment, at.line, column, size_k, rows, columns)),
                   sums);
    }
  }
  return sums;
}

// Passes float totals on through checked_totals().
template <class Rows, class Columns, class Results>
struct CheckedResults {
  float32 excess;
  Index size_k;
  const Rows& rows;
  const Columns& columns;
  const Results& results;

  template <class At, class T, int N>
  KS_INLINE void operator()(const At& at, const Vec<T, N>& total) const {
    if constexpr (!kIsFloat<T> || kIsSame<Rows, None>) {
      results(at, total);
    } else {
      results(at, checked_totals(at, total, excess, size_k, rows, columns));
    }
  }
};

}  // namespace ks
