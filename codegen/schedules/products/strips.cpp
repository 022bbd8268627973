#include "codegen/schedules/products/strips.h"

#include <algorithm>
#include <map>

#include "codegen/render/lane_facts.h"
#include "codegen/schedules/products/staging.h"

namespace ks {
namespace {

constexpr int kShortestInARound = 64;  // Bytes of a strip along K.
constexpr int kMostBytesOfAWeight = 2;

std::int64_t at_origin(const Expr& index, const DimValues& sizes) {
  return index.evaluate([&](const Atom& variable) {
    return variable.kind == AtomKind::Dim ? sizes[variable.id] : 0;
  });
}

// All of a buffer's loads must lie in one window.
bool find_along_k(const WarpTile& tile, const LaneFacts& facts, const std::vector<ValueId>& loads,
                  Strips& strips) {
  const int id = facts[loads[0]].window;
  if (id < 0 || std::ranges::any_of(loads, [&](ValueId load) { return facts[load].window != id; }))
    return false;
  const Window& window = facts.window(id);
  strips.first = window.base + window.first;
  strips.length = static_cast<int>(window.count);
  strips.owners = kMembers;
  strips.each = tile.own_columns;
  if (window.mask != kNoValue || strips.first.uses(AtomKind::Indirect) ||
      !uses_loop(strips.first, kStrip) || strips.bytes() > kMostBytesOfAWeight * tile.round()) {
    return false;
  }
  if (strips.bytes() >= kShortestInARound) return true;
  strips.growth = static_cast<int>(stride_of(window).value_or(0));
  return strips.growth > 0 && strips.growth * (tile.round() / tile.unit) <= 2 * strips.length;
}

// The elements from a row's first that the warp's columns need, if every row has the same.
std::optional<int> length_of_rows(const WarpTile& tile, const Expr& offset) {
  const Expr position = Expr::variable(AtomKind::Loop, kOrigin, tile.shape.size_k);
  const auto at = [&](const Expr& own) {
    return at_index(offset, tile.layout(tile.column(0, own), position, {0}).axes);
  };
  const Expr within = at(lane_variable(tile.warp_columns())) - at(0);
  if (within.uses(AtomKind::Loop) || within.uses(AtomKind::Dim)) return std::nullopt;
  std::int64_t last = 0;
  for (int own = 0; own < tile.warp_columns(); ++own) {
    const std::int64_t element = within.evaluate([&](const Atom&) { return own; });
    if (element < 0 || element >= kMostBytesOfAWeight * tile.warp_columns()) return std::nullopt;
    last = std::max(last, element);
  }
  return last + 1;
}

// A step's rows must be equally far apart.
bool find_across_k(const WarpTile& tile, const DimValues& sizes, Strips& strips) {
  std::map<std::int64_t, Expr> rows;
  for (const Expr& offset : strips.offsets) {
    const std::optional<int> length = length_of_rows(tile, offset);
    if (!length || offset.uses(AtomKind::Indirect)) return false;
    strips.length = std::max(strips.length, *length);
    Index axes = tile.layout(tile.column(0, 0), 0, {0}).axes;
    for (int in_step = 0; in_step < tile.step; ++in_step) {
      axes[tile.shape.k_axis] = tile.position(rank_variable(), in_step);
      const Expr row = at_index(offset, axes);
      if (rows.try_emplace(at_origin(row, sizes), row).first->second != row) return false;
    }
  }
  strips.first = rows.begin()->second;
  if (rows.size() > 1) strips.distance = std::next(rows.begin())->second - strips.first;
  for (const auto& [place, row] : rows) {
    if (row != strips.first + strips.distance * strips.each++) return false;
  }
  strips.owners = uses_loop(strips.first, kRank) ? kRanks : 1;
  return strips.distance.is_size() && strips.bytes() >= kWidestAccess &&
         (strips.each > 1 || strips.owners > 1 || uses_loop(strips.first, kPacket));
}

}  // namespace

bool uses_loop(const Expr& index, int loop) {
  bool found = false;
  index.for_each_variable([&](const Atom& variable) {
    found |= variable.kind == AtomKind::Loop && variable.id == loop;
  });
  return found;
}

Expr with_loop(const Expr& index, int loop, const Expr& value) {
  return index.substitute([&](const Atom& variable) -> std::optional<Expr> {
    if (variable.kind != AtomKind::Loop || variable.id != loop) return std::nullopt;
    return value;
  });
}

Expr Strips::first_of(const WarpTile& tile, const Expr& owner, const Expr& strip) const {
  return tile.is_along_k() ? with_loop(first, kStrip, tile.column(owner, strip))
                           : with_loop(first, kRank, owner) + distance * strip;
}

std::vector<Strips> find_strips(const WarpTile& tile, const Kernel& scope, const DimValues& sizes,
                                Guards& guards) {
  std::optional<LaneFacts> facts;
  if (tile.is_along_k()) {
    facts.emplace(scope, tile.layout(Expr::variable(AtomKind::Loop, kStrip, tile.columns),
                                     tile.position(0, lane_variable(tile.round())),
                                     positions_up_to(tile.round())));
  }
  std::map<int, std::vector<ValueId>> loads;
  for (const Access& access : scope.accesses()) {
    if (access.load != kNoValue && !scope.buffers[access.buffer].data &&
        !(facts && (*facts)[access.load].is_constant())) {
      loads[access.buffer].push_back(access.load);
    }
  }

  std::vector<Strips> found;
  Guards none(sizes, false);
  for (const auto& [buffer, ids] : loads) {
    Strips strips{.buffer = buffer, .element_bytes = size_of(scope.buffers[buffer].dtype)};
    for (const ValueId id : ids) strips.offsets.push_back(scope.values[id].index);
    const auto is_masked = [&](ValueId id) { return scope.values[id].mask != kNoValue; };
    if (facts ? !find_along_k(tile, *facts, ids, strips)
              : std::ranges::any_of(ids, is_masked) || !find_across_k(tile, sizes, strips)) {
      continue;
    }
    const Expr strip = Expr::variable(AtomKind::Loop, kStrip, strips.each);
    const Expr first = facts ? strips.first : strips.first_of(tile, rank_variable(), strip);
    strips.alignment =
        strips.element_bytes *
        static_cast<int>(
            (facts ? none : guards).multiple_of(first, kWidestAccess / strips.element_bytes));
    found.push_back(std::move(strips));
  }
  return found;
}

}  // namespace ks
