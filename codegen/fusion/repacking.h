#pragma once

#include "codegen/fusion/pipeline.h"

namespace ks {

// Has products read their constant, quantised matrices from packed buffers, and adds the steps that
// fill those. The steps must not have siblings yet.
void repack_constants(const Graph& graph, Pipeline& pipeline);

}  // namespace ks
