#pragma once

#include <string>

#include "codegen/render/render.h"
#include "codegen/user/user_kernel.h"
#include "runtime/user/snapshot.h"

namespace ks {

// Resolves every #include within the snapshot. Throws std::invalid_argument if it lacks the source.
UserCode flatten(const KernelFile& file, const KernelSnapshot& snapshot);

// For people: the whole of a kernel's source, with each header where it is first included.
std::string listing_of(const RenderedKernel& kernel);

}  // namespace ks
