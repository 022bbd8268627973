#pragma once

#include "runtime/program/call.h"
#include "runtime/store/store.h"

namespace ks::python {

// Queues what copy_on_host() does. Its one kernel is compiled, or taken from the store, on first
// use.
void copy_on_gpu(Device& device, Store* store, const TensorView& to, const TensorView& from,
                 Stream stream);

}  // namespace ks::python
