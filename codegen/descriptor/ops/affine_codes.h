#pragma once

#include <optional>

#include "codegen/descriptor/value.h"

namespace ks::descriptor {

// A float32 tensor as (codes - zero_point) * scale. All three have its shape.
struct AffineCodes {
  Value codes;       // int8 or uint8.
  Value zero_point;  // Integers.
  Value scale;
};

// Nothing, unless `x` is made so, and the zero point and the scale vary along `axis` at most.
std::optional<AffineCodes> affine_codes(Value x, std::optional<int> axis);

}  // namespace ks::descriptor
