#pragma once

// Tensors as NumPy's .npy files. NumPy has no bfloat16 or float8, so those travel as float32, which
// holds each of their values exactly. Their raw bits, as NumPy's void type, can be read as well.

#include <functional>
#include <iosfwd>
#include <span>

#include "codegen/ir/host_tensor.h"

namespace ks {

// Takes either byte order and either memory order. Throws std::invalid_argument if the file is
// damaged, holds another dtype, or holds more than `most_bytes` of elements.
HostTensor read_npy(std::istream& stream, DType dtype, std::int64_t most_bytes);

using WriteBytes = std::function<void(std::span<const std::byte>)>;
void write_npy(const HostTensor& tensor, const WriteBytes& write);

}  // namespace ks
