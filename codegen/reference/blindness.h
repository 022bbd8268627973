#pragma once

#include <optional>
#include <string>

#include "codegen/ir/graph.h"
#include "codegen/reference/estimate.h"

namespace ks::reference {

// Why a wrong kernel could well match `expected`, which is all or part of `node`. Nothing if a fair
// share of its elements are numbers that the reference holds within bounds.
std::optional<std::string> blindness(const Graph& graph, NodeId node, const Estimate& expected);

}  // namespace ks::reference
