#pragma once

// GGUF files, in versions 2 and 3: metadata, a record for each tensor, and the data.

#include <variant>

#include "runtime/files/tensor_table.h"

namespace ks {

struct GgufValue {
  using Array = std::vector<GgufValue>;
  // An array whose items are skipped, such as a vocabulary.
  struct LongArray {
    std::int64_t size = 0;
  };
  std::variant<bool, std::int64_t, std::uint64_t, double, std::string, Array, LongArray> value;
};

struct GgufHeader {
  std::map<std::string, GgufValue> metadata;
  TensorTable tensors;  // A type that is newer than we are has a name such as "type 99".
};

// Checks the whole header, and reads nothing else.
GgufHeader read_gguf_header(std::istream& stream);

}  // namespace ks
