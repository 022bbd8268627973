#include "codegen/schedules/products/warp_tile.h"

namespace ks {
namespace {

constexpr std::int64_t kLeastUnit = 32;

// Where a piece of this length can start, in units.
Expr starts(const Expr& size, std::int64_t length, std::int64_t unit) {
  return size.is_constant() ? floor_div(size - length, unit) + 1 : ceil_div(size, unit);
}

}  // namespace

std::optional<WarpTile> WarpTile::of(const Problem& problem, const ProductShape& shape,
                                     Guards& guards, int own_columns, int step) {
  WarpTile tile{.shape = shape, .own_columns = own_columns, .step = step};
  const Expr& count = shape.columns.count;
  tile.columns =
      shape.columns.factor.packing ? ceil_div(count, kPanelColumns) * kPanelColumns : count;
  // A guard for a larger unit than is needed would turn real sizes away.
  Guards none(problem.sizes, false);
  if (!guards.divides(kLeastUnit, shape.size_k) ||
      !guards.at_most(tile.round() - shape.size_k, 0) ||
      !guards.at_most(tile.warp_columns() - tile.columns, 0)) {
    return std::nullopt;
  }
  tile.unit = static_cast<int>(std::max(none.multiple_of(shape.size_k, tile.round()), kLeastUnit));
  tile.column_unit = static_cast<int>(
      (tile.is_along_k() ? none : guards).multiple_of(tile.columns, tile.warp_columns()));
  if (!tile.is_along_k() && tile.column_unit < own_columns) return std::nullopt;
  return tile;
}

Expr WarpTile::column(const Expr& member, const Expr& own) const {
  const Expr extent = starts(columns, warp_columns(), column_unit);
  return Expr::variable(AtomKind::Loop, kLine, extent) * column_unit + member * own_columns + own;
}

Expr WarpTile::position(const Expr& rank, const Expr& in_step) const {
  const Expr extent = starts(shape.size_k, round(), unit);
  return Expr::variable(AtomKind::Loop, kPacket, extent) * unit + rank * step + in_step;
}

Layout WarpTile::layout(const Expr& column, const Expr& position, std::vector<int> lanes) const {
  Layout result = shape.along(shape.columns, static_cast<int>(lanes.size()));
  result.positions = std::move(lanes);
  result.axes[shape.columns.axes[0]] = column;
  result.axes[shape.k_axis] = position;
  return result;
}

Layout WarpTile::along_k(int own, std::vector<int> positions) const {
  return layout(column(member_variable(), own), position(rank_variable(), lane_variable(step)),
                std::move(positions));
}

Layout WarpTile::across_k(int in_step) const {
  return layout(column(member_variable(), lane_variable(own_columns)),
                position(rank_variable(), in_step), positions_up_to(own_columns));
}

std::vector<int> positions_up_to(int end, int stride) {
  std::vector<int> positions;
  for (int position = 0; position < end; position += stride) positions.push_back(position);
  return positions;
}

}  // namespace ks
