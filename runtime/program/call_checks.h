#pragma once

// What a call must satisfy. Everything here throws std::invalid_argument, and names the tensor or
// the dim.

#include <cstdint>
#include <vector>

#include "codegen/ir/graph.h"
#include "runtime/program/call.h"
#include "runtime/program/footprint.h"

namespace ks {

// Checks Graph::requirements.
void check_requirements(const Graph& graph, const DimValues& dims);

// Checks dtypes, shapes, strides, shape tensors, bounds and requirements, and returns the dims.
DimValues bind_dims(const Graph& graph, const Call& call);
// The same, for a caller who has no outputs yet.
DimValues bind_input_dims(const Graph& graph, const Call& call);

// Replaces `key` with all that bind_dims() looks at, so that calls with equal keys get equal
// answers. Checks nothing, and reads no memory that a wrong call does not vouch for.
void make_call_key(const Graph& graph, const Call& call, std::vector<std::int64_t>& key);

// What is left to check on each call with the same dims: the addresses. The graph must outlive it.
// For one thread at a time.
class AddressCheck {
 public:
  explicit AddressCheck(const Graph& graph);

  // Needed before the first check. If it throws, this must not be used again.
  void resize(const DimValues& dims);

  // Tensors are aligned to their elements, and none that is written overlaps another.
  void check(const Call& call);

 private:
  struct Tensor {
    const Shape* shape;
    const Strides* strides;
    Footprint footprint;
    std::int64_t bytes = 0;
    bool written = false;
  };
  struct Placement {
    std::uintptr_t address = 0;
    int tensor = 0;
  };

  void check_apart(const Placement& first, const Placement& second) const;

  const Graph* graph_;
  std::vector<Tensor> tensors_;        // Inputs, then outputs.
  std::vector<Placement> placements_;  // Of those that are not empty, by their latest address.
};

}  // namespace ks
