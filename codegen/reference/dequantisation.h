#pragma once

// A kernel may make a weight in a half type, from a level, a scale and an offset that it has
// rounded apart.

#include <cstdint>

#include "codegen/ir/graph.h"

namespace ks::reference {

// Whether that loses nothing for this dequantised factor: its levels are small integers, and it has
// at most one scale, which is stored in `half`. With an offset, float32 may round a weight to a tie
// that the kernel's one rounding does not meet.
bool has_exact_parts(const Graph& graph, NodeId factor, DType half);

// How far the sum of a[k] * b[k] may otherwise move. The worst case would hide a wrong kernel, so
// this is some eight standard deviations, where neighbours or a whole line may share a scale.
double dequantisation_error(const double* a, const double* b, std::int64_t size_k, DType half);

}  // namespace ks::reference
