#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "codegen/ir/dtype.h"
#include "runtime/device/device.h"

namespace ks {

// The caller's tensor. `data` is on the device, except that a shape tensor's is on the host.
struct TensorView {
  void* data = nullptr;
  DType dtype = DType::Float32;
  std::span<const std::int64_t> shape;    // For a vector dtype, it ends in the lanes.
  std::span<const std::int64_t> strides;  // In elements. With none, it is contiguous.
};

struct NamedDim {
  std::string_view name;
  std::int64_t value = 0;
};

struct Call {
  std::span<const TensorView> inputs;  // In the descriptor's order, as are the outputs.
  std::span<const TensorView> outputs;
  std::span<const NamedDim> dims;  // Needed for those that no tensor settles.
  Stream stream = nullptr;
  Allocator* allocator = nullptr;  // Replaces Device::workspace().
};

}  // namespace ks
