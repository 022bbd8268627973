#pragma once

#include <optional>
#include <string>
#include <vector>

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

  // A product's schedules compete. `applies` is about the problem's sizes or, for the general
  // variant, about all sizes.
  std::optional<ScheduleId> id;
  bool (*applies)(const Problem&, Variant) = nullptr;
};

extern const SkeletonRules kMapRules;
extern const SkeletonRules kTransposeRules;
extern const SkeletonRules kRepackRules;
extern const SkeletonRules kSortRules;
extern const SkeletonRules kReductionRules;  // Row and column, with or without a scan.

}  // namespace ks
