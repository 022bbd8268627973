#pragma once

// The reductions in a left factor. Each function takes them out of all `members`, which are a
// product and its siblings.

#include <vector>

#include "codegen/schedules/products/temporaries.h"

namespace ks {

bool has_prologue(const Kernel& kernel);

// On CUDA, for a few rows: each block works out what the rows share before it starts on its
// product. Returns whether it could.
bool reduce_in_each_block(KernelWriter& writer, std::vector<Kernel>& members,
                          Temporaries& temporaries, Code& body);

// Returns a kernel that writes the whole left factor to scratch memory.
Kernel compute_left_first(const DimValues& sizes, std::vector<Kernel>& members,
                          Temporaries& temporaries);

}  // namespace ks
