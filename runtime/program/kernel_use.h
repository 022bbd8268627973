#pragma once

// What the store is told of a program's kernels, so that it can name and weigh them.

#include <cstddef>
#include <string_view>

#include "codegen/fusion/pipeline.h"
#include "runtime/device/device.h"
#include "runtime/store/usage.h"

namespace ks {

// With no uses yet.
ProgramUsage usage_of(std::string_view descriptor, const Pipeline& pipeline);

// Of the kernel that `steps` steps run, of which `first` is the first. It has no calls.
KernelUse use_of(const Graph& graph, const Pipeline& pipeline, const Step& first, std::size_t steps,
                 const DimValues& dims, const DeviceInfo& device);

}  // namespace ks
