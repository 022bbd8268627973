#pragma once

#include <string>

#include "codegen/user/user_kernel.h"
#include "runtime/user/snapshot.h"

namespace ks {

// Holds a kernel file against the descriptor that specifies it, whose graph is given too. Throws
// std::invalid_argument, which names the file and the place.
UserKernel fit_kernel(const KernelSnapshot& snapshot, const std::string& descriptor,
                      const Graph& graph);

}  // namespace ks
