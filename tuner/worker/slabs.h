#pragma once

// The reference takes about half a microsecond and a hundred bytes for each inexact element. So a
// large result is divided into slabs, each of which can be worked out alone.

#include <cstdint>
#include <span>
#include <vector>

#include "codegen/reference/interpreter.h"

namespace ks {

// How a tensor is divided. Slab k starts at `k * thickness` along the axis.
struct Slabs {
  int axis = 0;
  std::int64_t thickness = 0;
  std::int64_t count = 1;  // With one, it is the whole tensor, and the rest means nothing.
};

HostTensor slab_of(const HostTensor& tensor, const Slabs& slabs, std::int64_t k);

// By node: its elements if it must be worked out to get `wanted` from `given`, and else -1. An
// element of a deep product counts as several.
std::vector<std::int64_t> work_for(const Graph& graph, const DimValues& dims,
                                   const reference::NodeValues& given,
                                   std::span<const NodeId> wanted);

// The reference interpreter, for parts of nodes. Not thread-safe.
class SlabReference {
 public:
  SlabReference(Graph graph, DimValues dims, reference::NodeValues given)
      : graph_(std::move(graph)), dims_(std::move(dims)), given_(std::move(given)) {}

  const Graph& graph() const { return graph_; }
  const reference::NodeValues& given() const { return given_; }
  std::vector<reference::Estimate> whole(std::span<const NodeId> nodes) const {
    return reference::interpret(graph_, dims_, given_, nodes);
  }

  // Into slabs that need tensors of about `elements` each. A node stays whole if it needs only a
  // few times that, or if its parts would need nearly all that it does.
  Slabs divide(NodeId node, std::int64_t elements);
  reference::Estimate slab(NodeId node, const Slabs& slabs, std::int64_t k);

 private:
  std::int64_t largest_needed(NodeId node) const;

  Graph graph_;
  DimValues dims_;
  reference::NodeValues given_;
};

}  // namespace ks
