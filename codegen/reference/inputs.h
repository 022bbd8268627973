#pragma once

#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "codegen/ir/graph.h"

namespace ks::reference {

// For float inputs that have no range. A check takes the first on which its results say enough.
inline constexpr std::array<std::pair<double, double>, 4> kRealRanges = {{
    {-1, 2},       // Lopsided, so that a long sum does not cancel to less than its tolerance.
    {0.05, 0.95},  // In the domain of logarithms, roots and inverse sines.
    {1e-4, 4e-3},  // Long sums, and their products, fit a half type.
    {1.05, 2},     // In the domain of acosh.
}};

struct InputOptions {
  std::uint64_t seed = 0;
  // Whether inputs without a range are dense with NaN, infinities, zeros, ties and their type's
  // extremes. Floats that are read from integers' bits then have any bits.
  bool special_values = false;
  std::pair<double, double> reals = kRealRanges[0];
};

// Test data for each of Graph::inputs, the same on every machine. It follows Input::range and
// Input::values. Otherwise each element suits how the graph uses it: an index is in range, a
// divisor is not zero, and bits that become a float or an exponent give a finite number of a modest
// size. Elements that an input's strides put in one place are equal.
std::vector<HostTensor> generate_inputs(const Graph& graph, const DimValues& dims,
                                        const InputOptions& options = {});

// Puts a NaN and infinities into each of `inputs` that has no range and holds floats, as elements
// or within integers' bits. They are so few that they hide little else. Gives whether there was
// any.
bool add_non_finite_values(const Graph& graph, const DimValues& dims,
                           std::vector<HostTensor>& inputs, std::uint64_t seed = 0);

}  // namespace ks::reference
