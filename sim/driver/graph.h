#pragma once

#include <vector>

#include "sim/driver/driver.h"

namespace ks::sim {

struct Graph : Object {
  static constexpr const char* kName = "graph";

  struct Node {
    KernelWork work;
    std::vector<size_t> after;  // always earlier nodes
    Dim3 grid;                  // of a kernel node that was added, as is `cluster`
    Dim3 cluster;
    std::vector<size_t> overlapped;  // those of `after` whose edges are programmatic
  };

  std::vector<Node> nodes;
  std::vector<Handle> node_handles;  // of those that were added and not captured
};

}  // namespace ks::sim
