#pragma once

#include "codegen/descriptor/value.h"

namespace ks::descriptor {

// [..., M, N] from `left`, [..., M, K], and `right`, [..., N, K], which have one dtype and whose
// batches broadcast. The result is still in the type that it was summed in.
Value contract(Value left, Value right);
// The same, but bytes may differ in their signs. See Node::is_window.
Value sum_products(Value left, Value right, bool is_window = false);

// What all but the last two sizes of these broadcast to.
Shape batches_of(const std::vector<Value>& operands);
// `x` with these batches, except that its sizes of 1 stay, and with its last two sizes respelt.
Value in_batches(Value x, Shape batches, const Expr& rows, const Expr& columns);

// The last two dimensions change places.
Value transposed(Value x);

// `x` with a dimension of size 1 before `axis`, or without the one at `axis`. Both count from the
// end if negative.
Value with_axis(Value x, int axis);
Value without_axis(Value x, int axis);

}  // namespace ks::descriptor
