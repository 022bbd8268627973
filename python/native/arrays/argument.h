#pragma once

// Python's arrays as tensors, with the help of a `Library` from _libraries.py. All of it needs the
// GIL.

#include <nanobind/ndarray.h>

#include <optional>

#include "codegen/ir/host_tensor.h"
#include "python/native/arrays/call_layout.h"

namespace ks::python {

// A CUstream as Python has it.
using StreamNumber = std::optional<std::uintptr_t>;

// Keeps an array's memory alive.
class Argument {
 public:
  // Whatever produces the array is queued before later work on `stream`.
  Argument(const Port& port, nanobind::handle array, nanobind::handle library_for,
           StreamNumber stream);
  // A shape tensor's values.
  Argument(const Port& port, const nanobind::list& values);

  TensorView view() const;
  std::optional<int> gpu() const { return gpu_; }  // Nothing on the host.

 private:
  bool try_view_torch(const Port& port, nanobind::handle tensor, StreamNumber stream);
  bool try_import(nanobind::handle source, bool writable);
  void import_exported(const Port& port, nanobind::handle exported);
  void locate(const Port& port);

  nanobind::ndarray<nanobind::ro> array_;
  nanobind::object torch_tensor_;  // In its place, which saves making a capsule.
  TensorView torch_view_;
  std::optional<DType> dtype_;
  std::optional<int> gpu_;
  HostTensor values_;
  std::vector<std::int64_t> value_strides_;
};

// The ordinal that DLPack gives a device. Nothing for the CPU.
std::optional<int> gpu_of(const DeviceInfo& device);

// An array of no library's, with memory of its own: on the host, or on `device` if it has a `gpu`.
nanobind::object make_bare_array(DType dtype, const Footprint& footprint, Device& device,
                                 std::optional<int> gpu);
nanobind::object bare_array_over(Memory shared, DType dtype, const Footprint& footprint,
                                 std::optional<int> gpu);

}  // namespace ks::python
