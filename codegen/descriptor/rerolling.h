#pragma once

#include <optional>
#include <vector>

#include "codegen/descriptor/value.h"

namespace ks::descriptor {

// The concatenation as one formula, if its pieces differ only in their numbers, as those of
// `cat([words >> 2 * i & 3 for i in range(16)])` do. It then fuses however many there are.
std::optional<Value> rerolled(const std::vector<Value>& pieces, int axis);

}  // namespace ks::descriptor
