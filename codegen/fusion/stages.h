#pragma once

#include <memory>
#include <span>

#include "codegen/fusion/pipeline.h"

namespace ks {

struct UserKernel;

// Fuses each of Graph::callees apart, and so the work between them. `kernels` is empty, or has for
// each callee the user's kernel that does its work, or null. The other steps do not depend on it.
Pipeline fuse_in_stages(const Graph& graph,
                        std::span<const std::shared_ptr<const UserKernel>> kernels = {});

}  // namespace ks
