// Analyses over a decoded kernel's branches.
#pragma once

#include <vector>

#include "sim/exec/kernel.h"

namespace ks::sim {

struct FlowGraph {
  struct Node {
    uint32_t begin, end;  // steps
    std::vector<uint32_t> successors, predecessors;
  };

  explicit FlowGraph(const std::vector<Step>& steps);

  std::vector<Node> nodes;  // in the order of the code
};

// Ranks steps so that a join comes after both arms, and a loop's exit after all of its body,
// however the compiler laid them out. Running the lowest rank first then reconverges a warp.
void rank_steps(const FlowGraph& graph, std::vector<Step>& steps);

// Adds steps that check each use of a wgmma's registers, and moves the labels to match.
void guard_wgmma_registers(Kernel& kernel, std::vector<uint32_t>& labels);

// Finds what the addresses of stores to global memory are computed from. Call before
// `allocate_rows`.
void trace_store_origins(Kernel& kernel);

// Lets registers whose lifetimes do not overlap share a row, which keeps a block's registers in
// the host's cache. Returns the most rows of data that are live at once.
uint32_t allocate_rows(const FlowGraph& graph, const std::vector<bool>& is_temporary,
                       Kernel& kernel);

}  // namespace ks::sim
