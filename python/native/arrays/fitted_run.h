#pragma once

#include "python/native/arrays/call_layout.h"
#include "runtime/program/program.h"

namespace ks::python {

// A call on tensors as array libraries have them.
struct LooseCall {
  std::span<const Port> ports;
  const CallLayout& layout;
  std::span<const TensorView> tensors;  // One for each port.
  bool is_on_host = true;               // If the program is not, it then gets copies and waits.
  Stream stream = nullptr;
};

// Runs it, with a copy in place of each tensor that has other strides than the program needs, is
// misaligned, or is an output that overlaps an input.
void run_fitted(const Program& program, Store* store, const LooseCall& call);

}  // namespace ks::python
