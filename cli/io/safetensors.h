#pragma once

// Tensors from .safetensors checkpoints: a length, a JSON header of that length, and then the data.

#include <iosfwd>

#include "cli/io/elements.h"

namespace ks::cli {

// Checks the whole header, and reads only the wanted tensor's bytes. Throws std::invalid_argument
// if the file is damaged, or if the tensor is missing, has another dtype or is too large.
HostTensor read_safetensor(std::istream& stream, const WantedTensor& wanted);

}  // namespace ks::cli
