#pragma once

#include <vector>

#include "codegen/ir/kernel.h"

namespace ks {

// Marks `roots`, and all the values that they need, other than through `leaf`.
std::vector<bool> cone_of(const ValueDag& values, const std::vector<ValueId>& roots,
                          ValueId leaf = kNoValue);
// Marks what a factor and its checks need.
std::vector<bool> cone_of(const Kernel& kernel, const Factor& factor);

// Marks the kernel's axes along which the values that are marked as needed move.
std::vector<bool> axes_used(const ValueDag& values, const std::vector<bool>& needed,
                            std::size_t axes);
// The same, for a factor and its checks.
std::vector<bool> axes_used(const Kernel& kernel, const Factor& factor);

}  // namespace ks
