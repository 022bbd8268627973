#pragma once

#include "codegen/descriptor/scope.h"

namespace ks::descriptor {

// Lowers a descriptor's "ops", and defines their results in `scope`.
void read_ops(Scope& scope, const Cursor& ops);

}  // namespace ks::descriptor
