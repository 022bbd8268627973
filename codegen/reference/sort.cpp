// The positions of a stable sort. Elements whose bounds overlap may come in any order.

#include <algorithm>
#include <limits>
#include <span>

#include "codegen/reference/nodes.h"
#include "codegen/reference/places.h"

namespace ks::reference {
namespace {

// An element's value and bounds, as ranks that ascend in the order of the sort.
struct Contender {
  Rank value, low, high;
  std::int64_t position;
};

Contender contender(const Ranking& ranking, const Element& element, bool descending,
                    std::int64_t position) {
  constexpr Rank kNan = std::numeric_limits<Rank>::max();
  const auto number = [&](Rank rank) {
    return ranking.floating() && rank == kMinusZero ? kPlusZero : rank;
  };
  const Interval& bounds = element.interval;
  const Rank value = ranking.point(element.bits).nan ? kNan : number(ranking.rank(element.bits));
  const Rank low = bounds.has_numbers() ? number(bounds.low) : kNan;
  const Rank high = bounds.nan ? kNan : number(bounds.high);
  return descending ? Contender{~value, ~high, ~low, position}
                    : Contender{value, low, high, position};
}

// The position that each place of a sorted row may get.
std::vector<Interval> bounds_of(std::span<const Contender> row) {
  std::vector<Rank> later_lows(row.size() + 1, std::numeric_limits<Rank>::max());
  for (std::size_t i = row.size(); i-- > 0;)
    later_lows[i] = std::min(later_lows[i + 1], row[i].low);

  std::vector<Interval> bounds;
  Interval rivals;
  Rank highest = std::numeric_limits<Rank>::min();
  bool are_exact = true;
  for (std::size_t i = 0; i < row.size(); ++i) {
    rivals.include({row[i].position, row[i].position});
    highest = std::max(highest, row[i].high);
    are_exact &= row[i].low == row[i].high;
    if (i + 1 < row.size() && highest >= later_lows[i + 1]) continue;
    while (bounds.size() <= i) {
      const std::int64_t own = row[bounds.size()].position;
      bounds.push_back(are_exact ? Interval{own, own} : rivals);
    }
    rivals = {};
    are_exact = true;
  }
  return bounds;
}

}  // namespace

Estimate compute_sort(const Task& task) {
  const Estimate& source = task.operand(0);
  const Ranking keys(source.value.dtype);
  const Ranking positions(task.node.dtype);
  const std::int64_t count = task.shape.back();
  std::vector<Contender> row(source.value.shape.back());
  Estimate result = task.zeros();
  for (std::int64_t line = 0; line * count < result.value.size(); ++line) {
    for (std::int64_t i = 0; i < std::ssize(row); ++i) {
      row[i] = contender(keys, keys.get(source, line * std::ssize(row) + i),
                         task.node.op == Op::Maximum, i);
    }
    std::ranges::stable_sort(row, {}, &Contender::value);
    const std::vector<Interval> bounds = bounds_of(row);
    for (std::int64_t i = 0; i < count; ++i) {
      positions.set(result, line * count + i,
                    {static_cast<std::uint64_t>(row[i].position), bounds[i]});
    }
  }
  return result;
}

}  // namespace ks::reference
