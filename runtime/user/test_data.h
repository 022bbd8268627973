#pragma once

#include "codegen/user/user_kernel.h"
#include "runtime/user/snapshot.h"

namespace ks {

// Reads the kernel file's "inputs" and "answers" into its tensors, and works out their dims. Throws
// std::invalid_argument, with the place in the file.
void read_test_data(const Graph& graph, const KernelSnapshot& snapshot, UserKernel& kernel);

}  // namespace ks
