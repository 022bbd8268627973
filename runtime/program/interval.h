#pragma once

#include <span>

#include "codegen/ir/expr.h"

namespace ks {

// Bounds on a size while each dim stays in its range. Exact when each range is one value.
Range range_of(const Expr& size, std::span<const Range> dims);

}  // namespace ks
