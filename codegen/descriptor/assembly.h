#pragma once

#include "codegen/descriptor/value.h"

namespace ks::descriptor {

// If `written` is a new tensor that has just been filled slice by slice, as in `w[:, 0::2] = low;
// w[:, 1::2] = high`, the same as a concatenation, which fuses where scatters do not. If it is
// codes or dequantised weights with one slice replaced, a choice between the two. Else itself.
Value assembled(Value written);

}  // namespace ks::descriptor
