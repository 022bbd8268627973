#pragma once

#include "tuner/kernel_tuner.h"

namespace ks {

// Stores `report.best` and the binaries that programs will need for it, or sets `report.error`.
void store_winner(const TuningContext& context, const TuningKey& key, KernelReport& report);

}  // namespace ks
