#pragma once

#include "tuner/kernel_tuner.h"

namespace ks {

// The seconds that generated code takes for the work of the user's kernel at `step`, with its
// winners or else its defaults. Zero if there is no such code, or it cannot be timed.
double time_fallback(const TuningContext& context, int step);

}  // namespace ks
