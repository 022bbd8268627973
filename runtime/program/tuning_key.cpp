#include "runtime/program/tuning_key.h"

#include <bit>

#include "codegen/render/render.h"
#include "runtime/support/digest.h"

namespace ks {

std::vector<std::int64_t> kernel_sizes(const Step& step, const DimValues& dims) {
  return evaluate(bucket_sizes(*step.kernel), dims);
}

std::string bucket_of(std::span<const std::int64_t> kernel_sizes) {
  std::string bucket;
  for (const std::int64_t size : kernel_sizes) {
    if (!bucket.empty()) bucket += ',';
    bucket += std::to_string(size <= 0 ? 0 : std::bit_ceil(static_cast<std::uint64_t>(size)));
  }
  return bucket;
}

int tuning_threads(const Target& target) { return target.is_cuda() ? 0 : target.processors; }

TuningKey tuning_key(const Step& step, const DimValues& dims, const DeviceInfo& device) {
  return {.kernel = digest({step.signature}),
          .bucket = bucket_of(kernel_sizes(step, dims)),
          .device = device.model,
          .threads = tuning_threads(device.target)};
}

}  // namespace ks
