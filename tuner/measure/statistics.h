#pragma once

#include <span>
#include <vector>

namespace ks {

// Each takes at least one sample.
double median(std::vector<double> samples);
double interquartile_range(std::vector<double> samples);

// Whether the challenger's times beat the holder's by more than their noise explains. Samples with
// one index come from one round, so drift that touches both cancels. Estimates have no noise.
bool is_clearly_ahead(std::span<const double> challenger, std::span<const double> holder,
                      bool estimated);

}  // namespace ks
