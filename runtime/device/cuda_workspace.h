#pragma once

#include <memory>

#include "runtime/device/cuda_context.h"
#include "runtime/device/device.h"

namespace ks {

std::unique_ptr<Allocator> make_cuda_workspace(const CudaContext& context, int ordinal);

}  // namespace ks
