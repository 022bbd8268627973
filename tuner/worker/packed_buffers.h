#pragma once

#include <map>
#include <span>
#include <vector>

#include "codegen/fusion/pipeline.h"
#include "codegen/reference/interpreter.h"
#include "runtime/device/device.h"

namespace ks {

// The step, as if it also read the constants that its packed buffers are made from.
Step with_repacked_constants(const Pipeline& pipeline, const Step& step);

// The bytes of the packed buffers that a step reads, by Buffer::index. The steps that write them
// run on the reference's values, so a check of the step is one of them too. `binaries` are theirs.
std::map<int, HostTensor> packed_buffers(Device& device, const Pipeline& pipeline, const Step& step,
                                         const DimValues& dims, std::span<const Binary> binaries,
                                         const reference::NodeValues& given);

}  // namespace ks
