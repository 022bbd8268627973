#pragma once

// Tensors from NumPy's .npz files: zip archives of .npy files, compressed or not.

#include <iosfwd>

#include "cli/io/elements.h"

namespace ks::cli {

// Reads only the wanted array, as read_npy() does, and checks its checksum. Throws
// std::invalid_argument.
HostTensor read_npz(std::istream& stream, const WantedTensor& wanted);

}  // namespace ks::cli
