#pragma once

#include <span>
#include <string>

#include "codegen/ir/scalar.h"

namespace ks {

// C++ for a packet of exactly these values, or of `lanes` copies of a single one.
std::string packet_literal(std::span<const Scalar> values, int lanes);

}  // namespace ks
