#pragma once

#include <vector>

#include "codegen/ir/graph.h"

namespace ks {

// Where a node's consumers get its value from.
enum class Placement : std::uint8_t {
  Dead,
  Given,     // From memory that holds it when the call starts.
  Inline,    // They compute it again, at whichever index they need.
  Prologue,  // The same, for what find_prologues() marks.
  Anchor,    // It is computed once: in their own kernel if that fuses, else into a buffer.
};

// Reductions, scans, sorts, scatters and products are anchors, except for tiny reductions, which
// unroll. So is what is marked as kept, what would be costly to compute twice, and enough else to
// bound every kernel's size.
std::vector<Placement> place_nodes(const Graph& graph);

}  // namespace ks
