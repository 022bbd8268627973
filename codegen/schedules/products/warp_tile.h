#pragma once

// How a warp walks a dequantised matrix on its way to the tensor cores. Its threads are 8 members
// of 4 ranks. In each round, a member has some neighbouring columns, and a rank one step of K in
// them.

#include <optional>
#include <vector>

#include "codegen/schedules/products/shape.h"

namespace ks {

inline constexpr int kMembers = 8;
inline constexpr int kRanks = 4;

struct WarpTile {
  // Nothing, if `guards` cannot make the matrix's sizes fit.
  static std::optional<WarpTile> of(const Problem& problem, const ProductShape& shape,
                                    Guards& guards, int own_columns, int step);

  int round() const { return kRanks * step; }
  int warp_columns() const { return kMembers * own_columns; }
  bool is_along_k() const { return shape.columns.along_k; }

  // The Loop variable kLine counts column units, and kPacket units of K.
  Expr column(const Expr& member, const Expr& own) const;
  Expr position(const Expr& rank, const Expr& in_step) const;
  Layout layout(const Expr& column, const Expr& position, std::vector<int> lanes) const;

  // A thread's packets lie as the matrix is stored: at some positions of one of its columns,
  Layout along_k(int own, std::vector<int> positions) const;
  // or across its columns at one position.
  Layout across_k(int in_step) const;

  ProductShape shape;
  int own_columns = 0;  // Of a thread.
  int step = 0;
  // Rounds and tiles start at multiples of these, so that the last can move back to end where the
  // matrix does.
  int unit = 0;
  int column_unit = 0;
  Expr columns;  // With those that pad a packed matrix.
};

inline Expr rank_variable() { return Expr::variable(AtomKind::Loop, kRank, kRanks); }
inline Expr member_variable() { return Expr::variable(AtomKind::Loop, kMember, kMembers); }
inline Expr lane_variable(int count) { return Expr::variable(AtomKind::Lane, 0, count); }

// 0, stride, 2 * stride and so on, below `end`.
std::vector<int> positions_up_to(int end, int stride = 1);

}  // namespace ks
