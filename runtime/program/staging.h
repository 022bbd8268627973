#pragma once

// Between contiguous tensors on the host and tensors on a device with a descriptor's strides.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "codegen/ir/expr.h"
#include "codegen/ir/host_tensor.h"
#include "runtime/device/device.h"
#include "runtime/program/constants.h"

namespace ks {

class Program;

// Owns its memory, which copies share. The device must outlive it.
class DeviceTensor {
 public:
  // Its first element lies `offset` elements past an aligned address. Its contents are undefined.
  DeviceTensor(Device& device, DType dtype, std::vector<std::int64_t> shape,
               std::vector<std::int64_t> strides, std::int64_t offset = 0);

  void* data() const { return data_; }
  std::size_t bytes() const { return bytes_; }  // From its first element through its last.
  TensorView view() const { return {data_, dtype_, shape_, strides_}; }

  // Of elements that share a place, the last is kept.
  void write(const HostTensor& values);
  HostTensor read() const;

 private:
  Device* device_;
  DType dtype_;
  std::vector<std::int64_t> shape_;
  std::vector<std::int64_t> strides_;
  std::size_t bytes_;
  Memory memory_;
  void* data_;
};

// `inputs` has a value for each of Graph::inputs. The result refers to them.
ConstantValues constants_among(const Graph& graph, std::span<const HostTensor> inputs);

// Copies a call's inputs to the device, runs the program at `dims` and returns its outputs. Inputs
// that it updates are copied back. With an `offset`, every tensor is that many elements misaligned.
std::vector<HostTensor> run_staged(const Program& program, std::span<HostTensor> inputs,
                                   const DimValues& dims, std::int64_t offset = 0);

}  // namespace ks
