#pragma once

#include <cstdint>
#include <vector>

#include "codegen/ir/value_dag.h"
#include "codegen/render/render.h"

namespace ks {

// How the indices of some values repeat along an axis. A guide to speed only: packets that are cut
// to fit it have their lanes in a fixed arrangement, and any others are gathered.
struct Repetition {
  std::int64_t period = 1;  // After which each index has moved on by a fixed amount.
  // The axis is several stretches of this length, which are read in different ways or from the
  // same bytes. 0 if it is only one.
  std::int64_t slab = 0;
};

// A longer period than `longest` counts as a slab.
Repetition repetition_along(int axis, const ValueDag& values, const std::vector<ValueId>& roots,
                            const Problem& problem, std::int64_t longest);

}  // namespace ks
