#pragma once

#include <memory>

#include "runtime/device/cuda_context.h"
#include "runtime/device/executor.h"

namespace ks {

// Once a stream has been given the same kernels twice, it replays them as a CUDA graph, in which it
// updates only the nodes whose grids or arguments have changed. A few launches, and those into a
// caller's own capture, are made one by one.
std::unique_ptr<Executor> make_graph_executor(const CudaContext& context, Device& device);

}  // namespace ks
