#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "codegen/ir/dtype.h"
#include "codegen/ir/scalar.h"

namespace ks {

// A contiguous, row-major tensor that owns its elements.
struct HostTensor {
  DType dtype = DType::Float32;
  std::vector<std::int64_t> shape;
  std::vector<std::byte> bytes;

  static HostTensor zeros(DType dtype, std::vector<std::int64_t> shape);

  std::int64_t size() const { return static_cast<std::int64_t>(bytes.size()) / size_of(dtype); }
  Scalar get(std::int64_t index) const;
  void set(std::int64_t index, Scalar value);

  friend bool operator==(const HostTensor&, const HostTensor&) = default;
};

}  // namespace ks
