#pragma once

#include <vector>

#include "codegen/descriptor/call.h"

namespace ks::descriptor {

// Elements of a tensor chosen by index tensors. Each of PyTorch's ways to choose has an op that
// reads the elements and others that write them. The layers below check that indices are in range.
struct Selection {
  Shape shape;
  Index index;  // Into the tensor, over the axes of `shape`.
  std::vector<NodeId> operands;
  Shape limits;

  // The position that `positions`, which broadcasts to `shape`, gives along an axis of this size.
  Expr add_operand(Value positions, const Expr& size);

  Value gather(Value x) const;
  // `source` has `shape`, and x's dtype.
  Value scatter(Op op, Value x, Value source) const;
};

// An int32 or int64 tensor.
Value read_positions(const Call& call, const Cursor& name);
// Negative positions count from the end, which only some ops allow.
Value wrap_positions(Value positions, const Expr& size);

// x[..., index[i, j, k], ...], as in gather and scatter.
Selection select_elements(const Call& call);
// x[..., index[j], ...], as in index_select and index_add.
Selection select_slices(const Call& call, bool wraps = false);
// x[:, a, b], as in index and index_put.
Selection select_advanced(const Call& call);

}  // namespace ks::descriptor
