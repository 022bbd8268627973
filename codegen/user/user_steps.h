#pragma once

#include <memory>
#include <span>

#include "codegen/fusion/pipeline.h"
#include "codegen/user/user_kernel.h"

namespace ks {

// Puts a user's kernel before the steps from `first` on, which become its fallback. `bindings` has
// an entry for each of UserKernel::tensors.
void put_user_kernel(const Graph& graph, const std::shared_ptr<const UserKernel>& kernel,
                     std::span<const Binding> bindings, std::size_t first, Pipeline& pipeline);

// For a kernel that does all of the graph's work.
Pipeline fuse_behind(const std::shared_ptr<const UserKernel>& kernel, const Graph& graph);

}  // namespace ks
