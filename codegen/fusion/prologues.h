#pragma once

#include <vector>

#include "codegen/ir/graph.h"

namespace ks {

// Marks the nodes that products compute for themselves although they hold a reduction, as a norm
// before a layer does. Each is needed only by left factors, and each reduction is along their K.
std::vector<bool> find_prologues(const Graph& graph);

}  // namespace ks
