#pragma once

// Between the public types and the runtime's.

#include <span>
#include <stdexcept>

#include "codegen/ir/graph.h"
#include "kernsmith/kernsmith.h"
#include "runtime/program/dim_solver.h"

namespace kernsmith::inline v2 {

static_assert(static_cast<std::size_t>(DType::Float4E2M1x2) + 1 == ks::kDTypes.size(),
              "the two DTypes must list the same types in the same order");

inline DType to_public(ks::DType dtype) { return static_cast<DType>(dtype); }

inline ks::DType to_internal(DType dtype) {
  if (dtype > DType::Float4E2M1x2) throw std::invalid_argument("a tensor has no valid dtype");
  return static_cast<ks::DType>(dtype);
}

// Those left out have their opt size.
inline ks::DimValues resolve(const ks::Graph& graph, std::span<const DimValue> dims) {
  ks::DimSolver solver(graph.dims);
  for (const DimValue& dim : dims) solver.set(dim.name, dim.value);
  return solver.solve_or_opt();
}

}  // namespace kernsmith::inline v2
