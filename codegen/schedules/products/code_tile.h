#pragma once

// How a gemv walks a quantised matrix whose lines run along K.
//
// A step is a whole number of the layout's periods, so that every code in it is at a fixed place.
// A sum does not care in which order its terms come, so codes go into packets in the order that is
// cheapest to reach, and the schedule brings the inputs to meet them.

#include <optional>
#include <vector>

#include "codegen/schedules/products/quantized.h"

namespace ks {

// A packet has a byte for each code. The four in a word share their group.
struct CodePacket {
  std::vector<int> positions;  // Within the step, or -1 for padding.
  std::vector<int> groups;     // Of each word.
};

struct CodeTile {
  // Nothing, if the matrix is not quantised or if `guards` cannot make its K fit. With
  // `integer_inputs`, the vectors must be quantised too.
  static std::optional<CodeTile> plan(const Problem& problem, Guards& guards, bool integer_inputs);

  int slabs() const { return column_slabs * k_slabs; }
  // Lanes at these positions of one slab's step. The layout's packets count units.
  Layout layout(int slab, std::vector<int> positions) const;
  Layout whole_step(int slab) const;
  Layout groups(int slab) const;  // A lane for each.
  // A kernel in which only these values, and the checks of the matrix, are live.
  Kernel scope(const std::vector<ValueId>& roots) const;
  std::vector<CodePacket> packets() const;

  ProductShape shape;
  ValueDag values;
  QuantizedFactor matrix;
  std::optional<QuantizedFactor> vectors;
  int lanes = 0;  // Words in a packet.

  // Where several columns, or stretches of K, share their bytes, a step takes them all.
  int column_slabs = 1;
  bool adjacent_columns = false;  // Otherwise they are far apart.
  int k_slabs = 1;
  Expr columns;  // In a slab.
  Expr size_k;

  int step = 0;
  int unit = 0;   // Steps start at multiples of it. The last moves back to end where K does.
  int group = 0;  // Positions that are sure to share their scale work.
};

}  // namespace ks
