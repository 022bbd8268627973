#pragma once

#include "codegen/fusion/pipeline.h"

namespace ks {

// Moves the steps that read nothing but constants among those that run once, such as one that lays
// out a convolution's filters, or inverts a batch norm's variances.
void fold_constant_steps(const Graph& graph, Pipeline& pipeline);

}  // namespace ks
