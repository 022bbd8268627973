#pragma once

#include <cstdint>
#include <iosfwd>
#include <vector>

#include "codegen/ir/host_tensor.h"

namespace ks {

// Reads the elements as they lie, unless they are more than `most_bytes`. Memory is touched only as
// bytes arrive, whatever the shape claims. Failures are std::invalid_argument.
HostTensor read_elements(std::istream& stream, DType dtype, const std::vector<std::int64_t>& shape,
                         std::int64_t most_bytes);

}  // namespace ks
