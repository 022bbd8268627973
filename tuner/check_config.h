#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "runtime/program/program.h"

namespace ks {

// Gives one config of the user's kernel at `step` the checks that a search at `dims` would, in a
// worker, and records nothing. Returns how it fails, if it does. `store` is for binaries.
std::optional<std::string> check_config(const Program& program, std::size_t step,
                                        const Config& config, DimValues dims, Store& store);

}  // namespace ks
