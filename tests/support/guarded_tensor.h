#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "codegen/ir/host_tensor.h"
#include "runtime/device/device.h"
#include "runtime/program/call.h"

namespace ks::test {

// A strided tensor on a device, in poisoned memory that shows stray writes. The device must
// outlive it.
class GuardedTensor {
 public:
  enum class Access : std::uint8_t {
    Read,       // It ends with its allocation, so that the simulator sees reads past its end.
    ReadWrite,  // It has a guard zone on each side.
  };

  // Its first element lies `offset` elements past an aligned address.
  GuardedTensor(Device& device, DType dtype, std::vector<std::int64_t> shape,
                std::vector<std::int64_t> strides, std::int64_t offset, Access access);

  TensorView view() const { return {memory_.get() + start_, dtype_, shape_, strides_}; }
  void write(const HostTensor& values);
  // Throws std::runtime_error, with `name`, if a byte has changed that should not have.
  HostTensor read(const std::string& name) const;

 private:
  Device* device_;
  DType dtype_;
  std::vector<std::int64_t> shape_;
  std::vector<std::int64_t> strides_;
  Access access_;
  std::int64_t start_ = 0;
  std::vector<std::byte> image_;  // The whole allocation, as it was last uploaded.
  Memory memory_;
};

}  // namespace ks::test
