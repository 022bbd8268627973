#pragma once

#include <string>

#include "codegen/fusion/pipeline.h"

namespace ks {

// A step's module, if its tensors' names tell, and its main ops: "layers.3.mlp: linear, silu, mul".
// If other steps share the kernel, a * stands for the layer's number.
std::string name_kernel(const Graph& graph, const Pipeline& pipeline, const Step& step,
                        bool is_shared);

}  // namespace ks
