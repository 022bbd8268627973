#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/program/program.h"

namespace ks::python {

// What a region asks of PyTorch. python/kernsmith/backend/memory.py has the functions.
struct TorchMemory {
  nanobind::object allocate;  // (shape, strides, dtype) -> a new tensor.
  nanobind::object conform;   // (tensor, strides, dtype's name) -> a copy.
  nanobind::object byte;      // torch.uint8.
  std::vector<nanobind::object> output_dtypes;
  std::optional<int> gpu;  // Where the tensors are, if not on the host.
  // On a GPU, if the kernels can fault: where they report it, and () -> None, which queues a check.
  void* fault_word = nullptr;
  nanobind::object check_faults;
};

// A program that is called on PyTorch's tensors. Its members need the GIL, and release it for the
// work. Tensors on the host reach a CUDA device through copies.
class TorchRegion {
 public:
  TorchRegion(Program program, TorchMemory memory);

  const Program& program() const { return program_; }

  // Takes the inputs and then the dims' values, and returns the outputs.
  nanobind::tuple call(const nanobind::args& arguments);

 private:
  struct Layouts;

  std::shared_ptr<const Layouts> layouts_at(const DimValues& dims);
  void run(Call call) const;

  Program program_;
  TorchMemory memory_;
  std::shared_ptr<const Layouts> latest_;
};

}  // namespace ks::python
