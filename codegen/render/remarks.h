#pragma once

// What `explain` says of a step, beyond what it fuses.

#include <optional>
#include <string>
#include <vector>

#include "codegen/render/render.h"

namespace ks {

// The descriptor's name for the value `node` that a buffer holds.
std::string tensor_name(const Graph& graph, const Buffer& buffer, NodeId node);

// "M=1 N=4096 K=4096" for a product, and "64 x 1024" for the points of any other kernel.
std::string shape_text(const Problem& problem);

// Each way in which the step is slower than its ops suggest, and why, as a sentence.
std::vector<std::string> remarks_on(const Graph& graph, const Pipeline& pipeline, const Step& step,
                                    const RenderedKernel& rendered, const Problem& problem);

}  // namespace ks
