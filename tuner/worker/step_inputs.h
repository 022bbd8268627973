#pragma once

#include "codegen/fusion/pipeline.h"
#include "codegen/reference/inputs.h"
#include "codegen/reference/interpreter.h"

namespace ks {

// Seeded values for all that a step reads, and for the graph's shape tensors. What earlier steps
// compute is worked out by the reference if that is quick, and is otherwise made up too. With
// `non_finite`, NaN and infinities are added before anything is worked out.
reference::NodeValues step_inputs(const Graph& graph, const DimValues& dims, const Step& step,
                                  const reference::InputOptions& options, bool non_finite = false);

}  // namespace ks
