#pragma once

#include <map>

#include "codegen/ir/kernel.h"

namespace ks {

// Has all of a kernel use each value of `replacements` in place of its key and, if there are any,
// these positions in place of its axes. It adds values, and removes none.
void rewrite(Kernel& kernel, std::map<ValueId, ValueId> replacements, const Index& axes = {});

}  // namespace ks
