#pragma once

// A kernel file's expressions, worked out for one config. A failure throws std::invalid_argument,
// with the place in the file.

#include <span>
#include <string>
#include <vector>

#include "codegen/render/launch.h"
#include "codegen/user/user_kernel.h"

namespace ks {

// `sizes` has the value of each of UserKernel::dims.
Expr evaluate(const Formula& formula, const UserKernel& kernel, const Config& config,
              std::span<const Expr> sizes);

// The parameters that it names.
std::vector<std::string> parameters_in(const Formula& formula, const UserKernel& kernel);

// For what must hold on any device.
inline constexpr Target kRoomiestGpu = {
    .kind = Target::Kind::Cuda, .sm = 90, .shared_bytes = 227 << 10};

struct UserLaunch {
  Launch launch;
  Expr scratch_bytes;
  std::vector<int> alignments;
  // The file's restrictions and guards, and the limits of the device and of the arguments' types.
  // Those that always hold are left out.
  std::vector<Requirement> conditions;
};

// A block's size is fixed, so one that depends on dims is that at `dims`, behind a condition.
UserLaunch launch_of(const UserKernel& kernel, const Config& config, const Target& target,
                     std::span<const Expr> sizes, const DimValues& dims);

}  // namespace ks
