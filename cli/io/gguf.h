#pragma once

// Tensors from GGUF files, in versions 2 and 3: metadata, a record for each tensor, and the data.

#include <iosfwd>

#include "cli/io/elements.h"

namespace ks::cli {

// Checks the whole header, and reads only the wanted tensor's bytes. A quantised tensor is uint8,
// and its last two axes are a row's blocks and a block's bytes. Throws std::invalid_argument.
FoundTensor read_gguf(std::istream& stream, const WantedTensor& wanted);

}  // namespace ks::cli
