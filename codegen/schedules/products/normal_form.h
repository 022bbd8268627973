#pragma once

// Exact rewrites that take the spelling out of a factor. They add values and remove none.

#include "codegen/ir/kernel.h"

namespace ks {

// `root`, with the pieces of a concatenation sharing whatever work they have in common, with
// arithmetic on positions as index expressions, with whole powers of two as bit fields, and with no
// mask on a load that cannot stray.
ValueId normal_form(ValueDag& values, const std::vector<KernelBuffer>& buffers, ValueId root);

// `root`, with integer arithmetic in the narrowest lanes that hold its operands and its result.
ValueId narrowed(ValueDag& values, ValueId root);

// `root`, with `to` in place of each `from`.
ValueId substituted(ValueDag& values, ValueId root, const std::vector<ValueId>& from,
                    const std::vector<ValueId>& to);

}  // namespace ks
