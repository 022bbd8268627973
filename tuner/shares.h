#pragma once

#include <span>
#include <vector>

#include "tuner/kernel_tuner.h"

namespace ks {

// Each kernel's claim on the budget, for the most part its share of the program's running time.
// That is found by timing defaults on blank buffers for at most about `seconds`. Kernels that are
// not reached are taken to move their bytes at the others' rate.
std::vector<double> budget_shares(const TuningContext& context,
                                  std::span<const KernelReport> kernels, double seconds);

}  // namespace ks
