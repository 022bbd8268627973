#include "codegen/descriptor/ops/reducer.h"

#include <algorithm>

namespace ks::descriptor {
namespace {

std::vector<int> requested_axes(const Call& call) {
  const int rank = call.tensor().rank();
  const std::vector<int> axes = call.has("dim") ? call.axes("dim", rank) : std::vector<int>{};
  return axes.empty() ? row_major(rank) : axes;
}

}  // namespace

DType position_type(const Expr& size) {
  return size.range().max <= INT32_MAX ? DType::Int32 : DType::Int64;
}

Reducer::Reducer(Lowering& lowering, Shape shape, std::vector<int> axes)
    : lowering_(lowering), shape_(std::move(shape)), axes_(std::move(axes)) {
  std::sort(axes_.begin(), axes_.end());
}

Reducer::Reducer(const Call& call)
    : Reducer(call.lowering(), call.tensor().shape(), requested_axes(call)) {}

Value Reducer::extreme(Op op, Value x) const {
  return reduce(op, x.dtype() == DType::Bool ? x.to(DType::UInt8) : x, axes_).to(x.dtype());
}

Value Reducer::variance(Value x, double correction) const {
  const Value n = count().to(x.dtype());
  return sum(square(x - mean(x))) / (correction == 0 ? n : maximum(n - correction, 0));
}

Value Reducer::position_of(Value extreme, Value x) const {
  const Shape sizes = reduced_sizes();
  Index along;
  for (const int axis : axes_) along.push_back(Expr::axis(axis, shape_[axis]));
  const DType dtype = position_type(element_count(sizes));
  const Value position = iota(lowering_, shape_, flatten(along, sizes), dtype);
  const Value none = Value::number(lowering_, identity_of(Op::Minimum, dtype));
  const Value found = is_floating(x.dtype()) ? (x == extreme) | is_nan(x) : x == extreme;
  return reduce(Op::Minimum, where(found, position, none), axes_).to(DType::Int64);
}

void Reducer::require_elements() const {
  for (const Expr& size : reduced_sizes()) {
    lowering_.require_at_most(1, size, "a reduced dimension must not be empty");
  }
}

Value Reducer::drop_axes(Value x) const {
  Shape shape;
  Index index(shape_.size(), 0);
  for (int axis = 0; axis < std::ssize(shape_); ++axis) {
    if (std::binary_search(axes_.begin(), axes_.end(), axis)) continue;
    index[axis] = Expr::axis(static_cast<int>(shape.size()), shape_[axis]);
    shape.push_back(shape_[axis]);
  }
  return view(x, shape, index);
}

}  // namespace ks::descriptor
