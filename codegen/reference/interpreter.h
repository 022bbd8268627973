#pragma once

// The reference interpreter: what a graph means. It shares no code with the templates.
// Everything in this folder is pure, and so thread-safe.

#include <map>
#include <span>
#include <vector>

#include "codegen/ir/graph.h"
#include "codegen/reference/estimate.h"

namespace ks::reference {

using NodeValues = std::map<NodeId, HostTensor>;

// The `wanted` nodes, in that order, computed from only those nodes that they need. `known` values
// are taken as exact, and may be of any nodes, wanted ones included.
//
// Throws std::invalid_argument for a known value of the wrong dtype or size, for a needed input
// that is not known, and for a fault: an index out of range, or an integer divided by zero.
std::vector<Estimate> interpret(const Graph& graph, const DimValues& dims, NodeValues known,
                                std::span<const NodeId> wanted);

// `inputs`, which has a tensor for each of Graph::inputs, by node.
NodeValues bind_inputs(const Graph& graph, std::vector<HostTensor> inputs);

}  // namespace ks::reference
