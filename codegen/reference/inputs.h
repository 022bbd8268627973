#pragma once

#include <cstdint>
#include <vector>

#include "codegen/ir/graph.h"

namespace ks::reference {

struct InputOptions {
  std::uint64_t seed = 0;
  // Whether inputs without a range also get NaN, infinities, zeros, ties and their type's extremes.
  bool special_values = false;
};

// Test data for each of Graph::inputs, the same on every machine. It follows Input::range and
// Input::values. An integer input without either gets values that are valid where the graph uses it
// as an index or a divisor. Elements that an input's strides put in one place are equal.
std::vector<HostTensor> generate_inputs(const Graph& graph, const DimValues& dims,
                                        const InputOptions& options = {});

}  // namespace ks::reference
