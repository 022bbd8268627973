#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

namespace ks::reference {

// A value's place among all the numbers of its dtype, in ascending order. Neighbouring floats have
// neighbouring ranks, with -0 at -1 and +0 at 0. The class Ranking converts.
using Rank = std::int64_t;

// The values that a correct kernel may give for one element.
struct Interval {
  Rank low = std::numeric_limits<Rank>::max();
  Rank high = std::numeric_limits<Rank>::min();
  // If not zero, intervals with this identity stand for one and the same unknown value.
  std::uint64_t identity : 63 = 0;
  bool nan : 1 = false;  // Whether NaN is among them.

  bool has_numbers() const { return low <= high; }
  bool contains(Rank rank) const { return low <= rank && rank <= high; }
  bool is_point() const { return nan ? !has_numbers() : low == high; }

  void include(const Interval& other) {
    low = std::min(low, other.low);
    high = std::max(high, other.high);
    nan = nan || other.nan;
    identity = 0;
  }
};

}  // namespace ks::reference
