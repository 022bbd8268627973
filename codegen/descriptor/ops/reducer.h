#pragma once

#include <vector>

#include "codegen/descriptor/call.h"

namespace ks::descriptor {

// Reductions over some axes of a shape. Results keep those axes with size 1, so they broadcast.
class Reducer {
 public:
  Reducer(Lowering& lowering, Shape shape, std::vector<int> axes);
  // Over the call's "dim" of its "input": all of them, if that is absent or empty.
  explicit Reducer(const Call& call);

  Value sum(Value x) const { return reduce(Op::Add, x, axes_); }
  Value product(Value x) const { return reduce(Op::Mul, x, axes_); }
  // `op` is Minimum or Maximum. `x` may be bool.
  Value extreme(Op op, Value x) const;
  Value mean(Value x) const { return sum(x) / count(); }
  // Two passes, so that a large mean costs no precision.
  Value variance(Value x, double correction = 0) const;
  // Of the first element that equals `extreme`, or is NaN, counted across all the axes.
  Value position_of(Value extreme, Value x) const;

  Value count() const { return Value::number(lowering_, element_count(reduced_sizes())); }
  void require_elements() const;
  Value drop_axes(Value x) const;

 private:
  Shape reduced_sizes() const { return sizes_along(shape_, axes_); }

  Lowering& lowering_;
  Shape shape_;
  std::vector<int> axes_;
};

// int32 if that can count up to `size`, as narrower positions are faster.
DType position_type(const Expr& size);

}  // namespace ks::descriptor
