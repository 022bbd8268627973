#pragma once

#include "sim/driver/driver.h"

namespace ks::sim {

// What a launch and a graph's kernel node have in common. It is laid out as
// CUDA_KERNEL_NODE_PARAMS begins.
struct KernelCall {
  Handle function;
  Dim3 grid, block;
  unsigned dynamic_shared_bytes;
  void** arguments;
  void** extra;
};

// Checks the call, and copies its arguments.
KernelWork prepare_kernel(Driver& driver, const KernelCall& call);

// The value of a launch attribute or a node's, if it is a cluster's size.
Dim3 cluster_from(int attribute, const void* value);
void check_cluster(const Architecture& card, Dim3 grid, Dim3 cluster);

}  // namespace ks::sim
