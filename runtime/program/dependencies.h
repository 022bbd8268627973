#pragma once

#include <vector>

#include "codegen/fusion/pipeline.h"

namespace ks {

// For each step, PlanStep::waits. A step waits if it reads or writes memory that a step since the
// last wait writes, or writes what one reads. One that can fault runs alone, so that a call stops
// where it would if the steps ran in turn.
std::vector<bool> steps_that_wait(const Pipeline& pipeline);

}  // namespace ks
