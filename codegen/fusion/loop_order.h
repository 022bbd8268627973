#pragma once

#include <vector>

#include "codegen/ir/kernel.h"

namespace ks {

// How far `offset` moves for a step along each of the kernel's axes, on average, at these sizes.
// A guide to speed only: nothing's correctness rests on it.
std::vector<double> probe_strides(const Kernel& kernel, const Expr& offset, const DimValues& sizes);

// `axes` by falling stride. Those with stride 0 keep their places.
std::vector<int> outermost_first(std::vector<int> axes, const std::vector<double>& strides);

// Sets the kernel's kind and axes so that packets lie along its contiguous memory.
void choose_loop_order(Kernel& kernel, const std::vector<int>& reduced, const DimValues& sizes,
                       bool over_windows = false);

}  // namespace ks
