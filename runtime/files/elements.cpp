#include "runtime/files/elements.h"

#include <fmt/core.h>

#include <algorithm>
#include <istream>
#include <stdexcept>

#include "codegen/descriptor/lowering.h"
#include "runtime/files/tensor_table.h"

namespace ks {

HostTensor read_elements(std::istream& stream, DType dtype, const std::vector<std::int64_t>& shape,
                         std::int64_t most_bytes) {
  descriptor::require_rank(shape.size());
  const std::int64_t total = bytes_of(dtype, shape);
  if (total > most_bytes) {
    throw std::invalid_argument(
        fmt::format("its shape needs {} bytes, and there is memory for {}", total, most_bytes));
  }
  HostTensor tensor{dtype, shape, {}};
  std::vector<std::byte>& bytes = tensor.bytes;
  bytes.reserve(total);
  while (std::ssize(bytes) < total) {
    const std::int64_t have = std::ssize(bytes);
    const std::int64_t more = std::min<std::int64_t>(total - have, 1 << 20);
    bytes.resize(have + more);
    if (!stream.read(reinterpret_cast<char*>(&bytes[have]), more)) {
      throw std::invalid_argument(fmt::format("truncated: its shape needs {} bytes, and it has {}",
                                              total, have + stream.gcount()));
    }
  }
  if (dtype == DType::Bool) {
    // NumPy and PyTorch take any byte but zero as true, and kernels expect a one.
    for (std::byte& flag : bytes) flag = std::byte{flag != std::byte{0}};
  }
  return tensor;
}

}  // namespace ks
