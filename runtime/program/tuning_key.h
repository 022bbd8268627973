#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "codegen/fusion/pipeline.h"
#include "runtime/device/device.h"
#include "runtime/store/records.h"

namespace ks {

// The values of the dims that a step depends on, in the order of its signature, and so comparable
// between programs.
std::vector<std::int64_t> kernel_sizes(const Step& step, const DimValues& dims);

std::string bucket_of(std::span<const std::int64_t> kernel_sizes);

// The thread count that winners are kept for. Zero on CUDA.
int tuning_threads(const Target& target);

TuningKey tuning_key(const Step& step, const DimValues& dims, const DeviceInfo& device);

}  // namespace ks
