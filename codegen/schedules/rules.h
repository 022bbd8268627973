#pragma once

#include <string>
#include <vector>

#include "codegen/render/kernel_writer.h"

namespace ks {

// The generator's half of a schedule in templates/: what can be tuned, and how it is launched.
struct ScheduleRules {
  SearchSpace (*search_space)(const Problem&);
  // For the general variant, a config that needs no guard.
  Config (*default_config)(const Problem&, Variant);
  // Why a point of the search space cannot be rendered. Empty if it can.
  std::string (*objection_to)(const Problem&, const Config&);
  Schedule (*write)(KernelWriter&, const Config&, Code& body);
  // A product's schedules compete. This is about the problem's sizes or, for the general variant,
  // about all sizes.
  bool (*applies)(const Problem&, Variant) = nullptr;
  // Changes to the default that may gain much more than a step in any other parameter.
  Config (*promising)(const Problem&) = nullptr;
};

extern const ScheduleRules kMapRules;
extern const ScheduleRules kTransposeRules;
extern const ScheduleRules kRepackRules;
extern const ScheduleRules kSortRules;
extern const ScheduleRules kReductionRules;  // Row and column, with or without a scan.

}  // namespace ks
