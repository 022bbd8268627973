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
  // On CUDA, an int32 on the device that replaces the program's own, and that the caller checks. A
  // kernel stores a fault's number there, which is above 0 and below 2^24.
  void* fault_word = nullptr;
};

}  // namespace ks
