#pragma once

#include <string>

#include "cli/io/elements.h"
#include "targets.h"

namespace ks::fuzz {

// A first byte that chooses the wanted dtype, and then a tensor file.
struct TensorRequest {
  static constexpr std::int64_t kMostBytes = 1 << 20;

  explicit TensorRequest(std::string_view bytes) {
    if (bytes.empty()) return;
    dtype = kDTypes[static_cast<unsigned char>(bytes[0]) % kDTypes.size()].dtype;
    file = bytes.substr(1);
  }

  cli::WantedTensor wanted() const { return {"w", dtype, kMostBytes}; }

  void check(const HostTensor& tensor) const {
    ensure(tensor.dtype == dtype, "the tensor has the wanted dtype");
    ensure(std::ssize(tensor.bytes) == bytes_of(dtype, tensor.shape), "it fills its shape");
  }

  DType dtype = DType::Float32;
  std::string file;
};

}  // namespace ks::fuzz
