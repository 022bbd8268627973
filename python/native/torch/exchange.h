#pragma once

// PyTorch's tensors through DLPack's C exchange API, which needs no libtorch and makes no capsule.
// Everything here needs the GIL. A view lasts while its tensor is alive and keeps its shape.

#include <nanobind/nanobind.h>

#include <cstdint>
#include <optional>

#include "runtime/program/call.h"
#include "runtime/program/footprint.h"

namespace ks::python {

TensorView view_torch_tensor(nanobind::handle tensor);

struct PlainTorchTensor {
  TensorView view;
  std::optional<int> gpu;
};

// Nothing unless kernels may use its memory as it is, and autograd need not know.
std::optional<PlainTorchTensor> view_plain_torch_tensor(nanobind::handle tensor);

struct PlacedFootprint {
  std::uintptr_t address = 0;
  Footprint footprint;
};

// For a tensor of any dtype. Nothing for other objects, and for tensors without strided memory.
std::optional<PlacedFootprint> locate_torch_tensor(nanobind::handle object);

// PyTorch's current stream on a GPU.
Stream current_torch_stream(int gpu);

}  // namespace ks::python
