#pragma once

// What the header of a checkpoint says of its tensors. Failures are std::invalid_argument, and
// leave naming the file to the caller.

#include <cstdint>
#include <iosfwd>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/ir/dtype.h"

namespace ks {

struct TensorRecord {
  std::string type;            // As the format names it: "BF16", "Q4_K".
  std::optional<DType> dtype;  // A file may also hold types that we lack.
  // If this is above 1, the tensor is uint8, and its last two axes are a row's blocks and a block's
  // bytes.
  int block_elements = 1;
  std::vector<std::int64_t> shape;
  std::int64_t offset = 0;  // In the file, within which the tensor lies whole.
  std::int64_t bytes = 0;
};
using TensorTable = std::map<std::string, TensorRecord, std::less<>>;

const TensorRecord& find_tensor(const TensorTable& tensors, std::string_view name);

// Of a stream that can seek, which is left at its start.
std::int64_t size_of_file(std::istream& stream);

// No size may be negative.
std::int64_t bytes_of(DType dtype, std::span<const std::int64_t> shape);

}  // namespace ks
