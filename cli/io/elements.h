#pragma once

// The part that all tensor files have in common. Failures are std::invalid_argument.

#include <cstdint>
#include <string>

#include "codegen/ir/host_tensor.h"
#include "runtime/files/elements.h"
#include "runtime/files/tensor_table.h"

namespace ks::cli {

struct WantedTensor {
  std::string name;
  DType dtype = DType::Float32;
  std::int64_t most_bytes = 0;
};

struct FoundTensor {
  HostTensor tensor;
  std::string block_type;  // Of a quantised GGUF tensor, such as "Q4_0".
};

}  // namespace ks::cli
