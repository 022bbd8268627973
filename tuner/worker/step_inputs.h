#pragma once

#include <cstdint>

#include "codegen/fusion/pipeline.h"
#include "codegen/reference/interpreter.h"

namespace ks {

// Seeded values for all that a step reads, and for the graph's shape tensors. What earlier steps
// compute is worked out by the reference if that is quick, and is otherwise made up too.
reference::NodeValues step_inputs(const Graph& graph, const DimValues& dims, const Step& step,
                                  std::uint64_t seed);

}  // namespace ks
