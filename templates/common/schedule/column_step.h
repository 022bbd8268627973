// A step down the columns of a matrix that is stored across its lines. `levels(at, phase)` gives a
// packet of them, where `at.line` counts the layout's periods. Included after a target's kernel.h.
#pragma once

#include "common/schedule/quantized.h"

namespace ks {

// The group of the columns at `at`, whose line is a place in K, or None if the matrix has none.
template <class Groups, class At>
KS_INLINE auto group_at(const Groups& groups, const At& at) {
  if constexpr (kIsSame<Groups, None>) {
    return None{};
  } else {
    return groups(at);
  }
}

// Adds `length` elements of K from `at.line`, times `input(i, v)` in order of i, to `totals`.
// They are in `group(i)`, which is the same for all unless it is selected.
template <class Config, class At, class Levels, class Weight, class GroupOf, class Input,
          class Sums>
KS_INLINE void add_column_step(const At& at, int length, const Levels& levels, const Weight& weight,
                               const GroupOf& group, const Input& input,
                               Sums (&totals)[Config::kVectors]) {
  constexpr int kPeriod = Config::kPeriod;
  Sums sums[Config::kVectors] = {};
  for_constants<Config::kStep>([&](auto number) KS_LAMBDA {
    constexpr int kNumber = decltype(number)::kValue;
    if (kNumber > 0 && kNumber >= length) return;
    At below = at;
    below.line = quotient(at.line, kPeriod) + kNumber / kPeriod;
    Sums weights = levels(below, Constant<kNumber % kPeriod>{});
    if constexpr (!kIsSame<Weight, None>) weights = weight(at, group(kNumber), weights);
    if constexpr (Config::kScaled && Config::kSelectable > 0)
      weights = mul(weights, group(kNumber).scale());
    KS_UNROLL
    for (int v = 0; v < Config::kVectors; ++v) {
      const Sums x = splat<typename Sums::Element, Sums::kLanes>(input(kNumber, v));
      sums[v] = kNumber == 0 ? mul(weights, x) : multiply_add(weights, x, sums[v]);
    }
  });
  KS_UNROLL
  for (int v = 0; v < Config::kVectors; ++v) {
    if constexpr (Config::kScaled && Config::kSelectable == 0) {
      totals[v] = multiply_add(sums[v], group(0).scale(), totals[v]);
    } else {
      totals[v] = add(sums[v], totals[v]);
    }
  }
}

}  // namespace ks
