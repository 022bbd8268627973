#pragma once

// Copies between contiguous tensors and strided host memory. Strides are in elements.

#include <cstdint>
#include <span>
#include <vector>

#include "codegen/ir/host_tensor.h"

namespace ks::reference {

HostTensor read_strided(const void* memory, DType dtype, std::vector<std::int64_t> shape,
                        std::span<const std::int64_t> strides);

// Leaves the gaps between the elements as they are.
void write_strided(const HostTensor& tensor, void* memory, std::span<const std::int64_t> strides);

}  // namespace ks::reference
