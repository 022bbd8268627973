#pragma once

// Any of the files in docs/tensor-files.md.

#include <string>

#include "cli/io/elements.h"

namespace ks::cli {

// `source` is FILE, or FILE:TENSOR to name another tensor than the wanted one. The file is known by
// its content. Throws std::invalid_argument, and leaves naming the source to the caller.
FoundTensor read_tensor(const std::string& source, WantedTensor wanted);

// Whether it is spelled like a file of several tensors, or one of those.
bool names_a_checkpoint(const std::string& source);

}  // namespace ks::cli
