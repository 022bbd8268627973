#pragma once

#include <vector>

#include "codegen/render/functor_writer.h"

namespace ks {

// One walk over the reduced axes.
struct Pass {
  std::vector<ValueId> totals;  // The Reduce values that it accumulates.
  std::vector<ValueId> scans;   // In the last pass only.
  Effects effects;
  std::vector<ValueId> keeps;  // What it computes that a later pass would rather not compute again,
  std::vector<ValueId> reuses;  // and what it takes from earlier ones.
};

// A kernel that reduces or scans, as the fewest passes that its dependencies allow.
struct Passes {
  explicit Passes(const Problem& problem);

  bool has_scan() const { return !passes.empty() && !passes.back().scans.empty(); }

  std::vector<Pass> passes;     // Those with totals come first.
  Effects once;                 // Per reduction, when all totals are known.
  std::vector<bool> invariant;  // By value: whether it is safe and right to compute outside a pass.
  int kept_bytes = 0;           // For each lane.
};

}  // namespace ks
