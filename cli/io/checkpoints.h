#pragma once

// These check a file's whole header, and read only the wanted tensor's bytes. They throw
// std::invalid_argument if it is damaged, or the tensor is missing, of another dtype or too large.

#include <iosfwd>

#include "cli/io/elements.h"

namespace ks::cli {

HostTensor read_safetensor(std::istream& stream, const WantedTensor& wanted);

// A quantised tensor is uint8, and its last two axes are a row's blocks and a block's bytes.
FoundTensor read_gguf(std::istream& stream, const WantedTensor& wanted);

}  // namespace ks::cli
