#pragma once

#include <optional>

#include "tuner/kernel_tuner.h"

namespace ks {

// The median time of a step's config, unchecked, on buffers of zeros. Nothing if it fails in any
// way, which is left for a search to meet and record.
std::optional<double> time_on_blank_buffers(const TuningContext& context, int step,
                                            const Config& config, int samples,
                                            const Worker::Watch& watch);

}  // namespace ks
