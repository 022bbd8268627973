#pragma once

#include <optional>
#include <vector>

#include "codegen/schedules/products/shape.h"

namespace ks {

// Rewrites a right factor to be read from buffers in the layout of ir/packing.h, which it adds to
// the kernel's, and returns the kernel that fills them. Nothing, and no change, unless the factor
// is a quantised matrix that is made of constant buffers alone.
std::optional<Kernel> pack_factor(Kernel& kernel, std::size_t which,
                                  const std::vector<bool>& is_constant, const DimValues& sizes);

// The codes of a packed matrix, as a uint8.
ValueId packed_codes(ValueDag& values, const ProductShape& shape, Packing packing);

}  // namespace ks
