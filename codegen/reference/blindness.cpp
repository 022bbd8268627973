#include "codegen/reference/blindness.h"

#include <fmt/core.h>

#include <cmath>
#include <vector>

#include "codegen/reference/ranking.h"

namespace ks::reference {
namespace {

// One element in this many must be compared.
constexpr std::int64_t kFairShare = 4;

bool depends_on_inputs(const Graph& graph, NodeId node) {
  std::vector<bool> is_needed(node + 1);
  is_needed[node] = true;
  for (NodeId id = node; id >= 0; --id) {
    if (!is_needed[id]) continue;
    if (graph[id].kind == NodeKind::Input) return true;
    for (const NodeId operand : graph[id].operands) is_needed[operand] = true;
  }
  return false;
}

Interval finite_values(const Ranking& ranking) {
  Interval finite{.low = ranking.lowest(), .high = ranking.highest()};
  if (std::isinf(ranking.real(finite.low))) ++finite.low;
  if (std::isinf(ranking.real(finite.high))) --finite.high;
  return finite;
}

}  // namespace

std::optional<std::string> blindness(const Graph& graph, NodeId node, const Estimate& expected) {
  const std::int64_t count = expected.value.size();
  const Ranking ranking(expected.value.dtype);
  const Interval finite = finite_values(ranking);
  const auto rank_at = [&](std::int64_t i) { return ranking.rank(ranking.get(expected, i).bits); };

  // Bounds that hold all of the results, and 0 and 1 as well, tell nothing apart.
  Interval span;
  for (const double landmark : {0, 1}) {
    span.include(ranking.point(Scalar::from_real(ranking.dtype(), landmark).bits()));
  }
  for (std::int64_t i = 0; i < count && !expected.is_exact(); ++i) {
    if (const Rank rank = rank_at(i); finite.contains(rank)) span.include({rank, rank});
  }

  std::int64_t nans = 0;
  std::int64_t infinities = 0;
  std::int64_t loose = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    const auto [bits, allowed] = ranking.get(expected, i);
    if (ranking.point(bits).nan) {
      ++nans;
    } else if (allowed.contains(span.low) && allowed.contains(span.high)) {
      ++loose;
    } else if (!finite.contains(ranking.rank(bits))) {
      ++infinities;
    }
  }
  // Masks make most of some results infinite, and those are compared exactly.
  const std::int64_t compared = count - nans - infinities - loose;
  if (compared > 0 && compared * kFairShare >= count - infinities) return std::nullopt;
  if (count == 0 || !depends_on_inputs(graph, node)) return std::nullopt;

  std::string causes;
  const auto add = [&](std::int64_t elements, std::string_view cause) {
    if (elements > 0) causes += fmt::format("{}{} {}", causes.empty() ? "" : ", ", elements, cause);
  };
  add(nans, "NaN");
  add(infinities, "infinite");
  add(loose, "so sensitive to rounding or overflow that any value would pass");
  return fmt::format("only {} of {} values could be compared (the reference has {})", compared,
                     count, causes);
}

}  // namespace ks::reference
