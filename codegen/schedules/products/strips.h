#pragma once

// The runs of stored bytes that a WarpTile's round reads, which can therefore be copied to shared
// memory in whole sectors, whatever the size and alignment of a format's blocks.

#include <vector>

#include "codegen/schedules/products/warp_tile.h"

namespace ks {

// A buffer's strips. Along K, a member owns one for each of its columns, and its 4 ranks read them.
// Across K, a rank owns one for each stored row in its step, and its 8 members read them.
struct Strips {
  Expr first_of(const WarpTile& tile, const Expr& owner, const Expr& strip) const;
  int bytes() const { return length * element_bytes; }

  int buffer = 0;
  int element_bytes = 0;
  std::vector<Expr> offsets;  // Of its loads, in the kernel's axes.

  Expr first;      // Along K, of the column kStrip. Across K, of kRank's first strip,
  Expr distance;   // and from one of its strips to the next.
  int length = 0;  // In elements.
  int owners = 0;
  int each = 0;       // Strips of an owner.
  int alignment = 0;  // Of their starts, in bytes.

  // If not 0, the strips are too short to copy in each round. They grow by so many elements for
  // each unit of K, and are copied for a stretch of rounds.
  int growth = 0;
};

// For each buffer that `roots` read in such a way. The others are read from global memory.
std::vector<Strips> find_strips(const WarpTile& tile, const Kernel& scope, const DimValues& sizes,
                                Guards& guards);

// Whether an expression has this Loop variable.
bool uses_loop(const Expr& index, int loop);
// The expression, with `value` in place of a Loop variable.
Expr with_loop(const Expr& index, int loop, const Expr& value);

}  // namespace ks
