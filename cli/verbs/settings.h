#pragma once

#include <span>

#include "cli/verbs/verbs.h"
#include "codegen/render/render.h"

namespace ks::cli {

// Applies each --set to the config of every problem that has the parameter. An unknown parameter or
// an illegal value throws std::invalid_argument, which says what is valid.
void apply_settings(const Assignments& settings, std::span<const Problem> problems,
                    std::span<Config> configs);

}  // namespace ks::cli
