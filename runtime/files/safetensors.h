#pragma once

// .safetensors checkpoints: a length, a JSON header of that length, and then the data.

#include "runtime/files/tensor_table.h"

namespace ks {

// Checks the whole header, and reads nothing else.
TensorTable read_safetensors_header(std::istream& stream);

}  // namespace ks
