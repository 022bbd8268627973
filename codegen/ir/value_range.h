#pragma once

#include <optional>

#include "codegen/ir/value_dag.h"

namespace ks {

// Whether `dtype` holds every integer in `range` exactly.
bool holds(DType dtype, const std::optional<Range>& range);

// Value::integers, for a value whose operands are in `dag`.
std::optional<Range> integer_range(const ValueDag& dag, const Value& value);

}  // namespace ks
