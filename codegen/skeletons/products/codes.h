#pragma once

#include "codegen/skeletons/products/shape.h"

namespace ks {

// A factor as `codes * scale + offset`, where the last two change only every `group` elements of
// depth. A gemv multiplies the bare codes, and scales their sums. This recognises no format: it
// peels off whatever arithmetic has one operand that is constant for long enough.
struct ScaledCodes {
  // Not scaled, unless the factor is decoded and `group` would be at least `least_group`.
  ScaledCodes(const ProductShape& shape, const FactorLines& lines, std::int64_t least_group);

  DType code_type() const { return values[codes].dtype; }
  bool has_codes_below(std::int64_t limit) const {
    const std::optional<Range>& range = values[codes].integers;
    return code_type() == DType::UInt8 && range && range->max < limit;
  }

  ValueDag values;           // The kernel's, and more.
  ValueId codes;             // In the narrowest type that holds them.
  ValueId scale = kNoValue;  // In the accumulator's type. There is one wherever there is an offset.
  ValueId offset = kNoValue;
  std::int64_t group;  // A power of two.
};

}  // namespace ks
