#pragma once

#include <span>
#include <string>

#include "codegen/fusion/pipeline.h"
#include "codegen/render/target.h"
#include "runtime/user/snapshot.h"

namespace ks {

struct UserKernel;

struct Translation {
  Graph graph;
  Pipeline pipeline;
};

enum class Translated : bool {
  ForOneDevice,
  ForABundle,  // The steps are then the same for every target.
};

// From a descriptor to steps, among which are those of `kernels` that are for this target. Throws
// std::invalid_argument.
Translation translate(const std::string& descriptor, std::span<const KernelSnapshot> kernels,
                      const Target& target, Translated purpose = Translated::ForOneDevice);

// That of the first step that has one, or null.
const UserKernel* user_kernel_of(const Pipeline& pipeline);

// `wanted`, unless the user's kernel has files of test data, whose dims then take the place of the
// opt sizes. Other sizes throw std::invalid_argument.
DimValues dims_to_check_at(const Translation& translation, const DimValues& wanted);

}  // namespace ks
