#pragma once

#include <vector>

#include "codegen/fusion/pipeline.h"

namespace ks {

// Makes one step of nearby products that have the same left factor and need nothing of each other,
// as a layer's q, k and v are. `lefts` has each step's left factor, or kNoNode.
std::vector<Step> join_siblings(std::vector<Step> steps, const std::vector<NodeId>& lefts);

}  // namespace ks
