#pragma once

// Tensors as NumPy's .npy files. NumPy has no bfloat16 or float8, so those travel as float32, which
// holds each of their values exactly. Their raw bits, as NumPy's void type, can be read as well.

#include <iosfwd>

#include "cli/io/files.h"
#include "codegen/ir/host_tensor.h"

namespace ks::cli {

// Takes either byte order and either memory order. Throws std::invalid_argument if the file is
// damaged, holds another dtype, or holds more than `most_bytes` of elements.
HostTensor read_npy(std::istream& stream, DType dtype, std::int64_t most_bytes);

void write_npy(OutputFile& file, const HostTensor& tensor);

}  // namespace ks::cli
