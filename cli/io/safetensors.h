#pragma once

// Tensors from .safetensors checkpoints: a length, a JSON header of that length, and then the data.

#include <cstdint>
#include <iosfwd>
#include <string_view>

#include "codegen/ir/host_tensor.h"

namespace ks::cli {

// Checks the whole header, and reads only the named tensor's bytes. Throws std::invalid_argument if
// the file is damaged, or if the tensor is missing, has another dtype or is more than `most_bytes`.
HostTensor read_safetensor(std::istream& stream, std::string_view name, DType dtype,
                           std::int64_t most_bytes);

}  // namespace ks::cli
