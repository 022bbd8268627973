#pragma once

#include <string_view>

#include "codegen/ir/graph.h"

namespace ks {

// Reads a descriptor (docs/descriptor.md). Throws std::invalid_argument, with the JSON path.
Graph parse_descriptor(std::string_view text);

}  // namespace ks
