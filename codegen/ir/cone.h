#pragma once

#include <vector>

#include "codegen/ir/kernel.h"

namespace ks {

// Marks `roots`, and all the values that they need.
std::vector<bool> cone_of(const ValueDag& values, const std::vector<ValueId>& roots);
// Marks what a factor and its checks need.
std::vector<bool> cone_of(const Kernel& kernel, const Factor& factor);

}  // namespace ks
