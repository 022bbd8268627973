#pragma once

#include "codegen/fusion/pipeline.h"

namespace ks {

// Gives each workspace buffer a slot that is free throughout its life, and fills Pipeline::slots.
void plan_workspace(Pipeline& pipeline, const DimValues& sizes);

}  // namespace ks
