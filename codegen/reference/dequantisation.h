#pragma once

// A kernel may make a weight in a half type, from a level, a scale and an offset that it has
// rounded apart.

#include <cstdint>

#include "codegen/ir/graph.h"

namespace ks::reference {

// Which weights may then differ from the float32 weight, rounded to the half type.
enum class Misrounded : std::uint8_t {
  None,  // The levels are small integers, and there is at most a scale, stored in the half type.
  Ties,  // There is such an offset too. float32 may lose it, and so make a tie of a weight.
  Any,
};

Misrounded misrounded_weights(const Graph& graph, NodeId factor, DType half);

// How far those move the sum of a[k] * weights[k]. The worst case would hide a wrong kernel, so
// this is some eight standard deviations, where neighbours or a whole line may share a scale.
double dequantisation_error(const double* a, const double* weights, std::int64_t size_k, DType half,
                            Misrounded misrounded);

}  // namespace ks::reference
