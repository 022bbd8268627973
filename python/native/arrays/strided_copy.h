#pragma once

// Copies between two tensors of one dtype and shape that do not overlap. Their strides must be
// given, and may be negative.

#include "runtime/program/call.h"
#include "runtime/store/store.h"

namespace ks::python {

// The elements need not be aligned.
void copy_on_host(const TensorView& to, const TensorView& from);

// Queues the copy. Its one kernel is compiled, or taken from the store, on first use.
void copy_on_gpu(Device& device, Store* store, const TensorView& to, const TensorView& from,
                 Stream stream);

}  // namespace ks::python
