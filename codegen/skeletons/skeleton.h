#pragma once

#include <string>
#include <string_view>

#include "codegen/render/kernel_writer.h"

namespace ks {

// The generator's half of a schedule in templates/: what can be tuned, and how it is launched.
struct SkeletonRules {
  SearchSpace (*search_space)(const Problem&);
  // For the general variant, a config that needs no guard.
  Config (*default_config)(const Problem&, Variant);
  // Why a point of the search space cannot be rendered. Empty if it can.
  std::string (*objection_to)(const Problem&, const Config&);
  Schedule (*write)(KernelWriter&, const Config&, Code& body);
  // Changes to the default that may gain much more than a step in any other parameter.
  Config (*hunch)(const Problem&) = nullptr;
};

extern const SkeletonRules kMapRules;
extern const SkeletonRules kTransposeRules;
extern const SkeletonRules kReductionRules;  // Row and column, with or without a scan.
extern const SkeletonRules kGemvRules;
extern const SkeletonRules kColumnGemvRules;  // CPU only.
extern const SkeletonRules kCpuGemmRules;
extern const SkeletonRules kCudaGemmRules;
extern const SkeletonRules kCpuAttentionRules;
extern const SkeletonRules kCpuDecodingRules;
extern const SkeletonRules kCudaAttentionRules;

// The best of these for a product at the problem's sizes or, in the general variant, at all sizes.
const SkeletonRules& product_rules(const Problem& problem, Variant variant);

}  // namespace ks
