#pragma once

// Pieces that several verbs' reports share.

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "cli/verbs/arguments.h"
#include "runtime/device/device.h"
#include "runtime/store/records.h"

namespace ks::cli {

using Json = nlohmann::ordered_json;

void print_json(const Json& report);

Json dims_json(const Graph& graph, const DimValues& dims);
Json totals_json(const StoreTotals& totals);

// "crop on cuda:0 at batch=8 height=224 width=224 · NVIDIA H100"
std::string headline(const Descriptor& descriptor, const DeviceInfo& device, const DimValues& dims);
std::string describe_totals(const StoreTotals& totals);
// "float16[8, 128]"
std::string describe_tensor(DType dtype, std::span<const std::int64_t> shape);
// A "~" marks an estimate, and kEstimateNote explains it.
std::string describe_time(double seconds, bool estimated);
inline constexpr const char* kEstimateNote = "~ is the simulator's estimate, not a GPU's timing.";

}  // namespace ks::cli
