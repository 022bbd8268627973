// Views that keep every element: new shapes, new orders of axes, and other dtypes.

#include <fmt/core.h>

#include <algorithm>

#include "codegen/descriptor/ops/families.h"

namespace ks::descriptor {
namespace {

// The sizes of a parameter, which must hold `count` elements. One of them may be -1.
Shape infer_shape(const Call& call, std::string_view name, const Expr& count) {
  Lowering& lowering = call.lowering();
  Shape shape = call.axis_sizes(name);
  const std::string need =
      fmt::format("shape {} must hold the same elements", lowering.text(shape));
  const auto unknown = std::find(shape.begin(), shape.end(), -1);
  if (unknown != shape.end()) *unknown = 1;
  if (std::count(shape.begin(), shape.end(), -1) > 0) call[name].fail("only one size may be -1");
  lowering.require_valid(shape);
  if (unknown != shape.end()) {
    if (element_count(shape) == 0) call[name].fail("-1 is ambiguous beside a size of 0");
    *unknown = floor_div(count, element_count(shape));
  }
  lowering.require_equal(element_count(shape), count, need);
  return shape;
}

Results reshaped(const Call& call, const Shape& shape) {
  if (auto alias = call.tensor().reshape(shape)) return *std::move(alias);
  return reshape(call.read(), shape);
}

Results viewed(const Call& call, const Shape& shape) {
  auto alias = call.tensor().reshape(shape);
  if (!alias) reject("the tensor's strides do not allow this view; use reshape, which may copy");
  return *std::move(alias);
}

Shape requested_shape(const Call& call) {
  return infer_shape(call, "shape", element_count(call.tensor().shape()));
}

Shape shape_of_other(const Call& call) {
  const Shape& shape = call.tensor("other").shape();
  call.lowering().require_equal(element_count(shape), element_count(call.tensor().shape()),
                                "both tensors must hold as many elements");
  return shape;
}

Results view_as_shape_or_dtype(const Call& call) {
  if (call.has("shape") == call.has("dtype")) reject("needs either shape or dtype");
  if (call.has("shape")) return viewed(call, requested_shape(call));
  if (call.dtype({}) == call.tensor().dtype()) return call.tensor();
  return call.scope().memory().reinterpret(call.tensor(), call.dtype({}));
}

Results flatten_axes(const Call& call) {
  Shape shape = call.tensor().shape();
  if (shape.empty()) shape = {1};
  const auto first = shape.begin() + call.axis("start_dim", call.tensor().rank());
  const auto last = shape.begin() + call.axis("end_dim", call.tensor().rank());
  if (first > last) reject("start_dim must not come after end_dim");
  *last = element_count({first, last + 1});
  shape.erase(first, last);
  return reshaped(call, shape);
}

Results unflatten_axis(const Call& call) {
  Shape shape = call.tensor().shape();
  if (shape.empty()) reject("a 0-dim tensor has no dimension to split");
  const auto axis = shape.begin() + call.axis("dim", call.tensor().rank());
  const Shape parts = infer_shape(call, "sizes", *axis);
  shape.insert(shape.erase(axis), parts.begin(), parts.end());
  return reshaped(call, shape);
}

Results squeeze(const Call& call) {
  const Tensor& x = call.tensor();
  const std::vector<int> axes = call.has("dim") ? call.axes("dim", x.rank()) : row_major(x.rank());
  Shape shape;
  Index index;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Expr& size = x.shape()[axis];
    if (size.range() == Range{1, 1} && std::count(axes.begin(), axes.end(), axis) > 0) {
      index.emplace_back(0);
    } else {
      index.push_back(Expr::axis(static_cast<int>(shape.size()), size));
      shape.push_back(size);
    }
  }
  return x.view(shape, index);
}

Results unsqueeze(const Call& call) {
  const Tensor& x = call.tensor();
  const int axis = call.axis("dim", x.rank() + 1);
  Shape shape = x.shape();
  shape.insert(shape.begin() + axis, 1);
  Index index = axes_of(shape);
  index.erase(index.begin() + axis);
  return x.view(shape, index);
}

Tensor expand_to(const Call& call, const Tensor& x, const Shape& shape) {
  return x.view(shape, broadcast_index(call.lowering(), x.shape(), shape));
}

Results expand(const Call& call) {
  const Shape& own = call.tensor().shape();
  Shape shape = call.axis_sizes("size");
  for (std::size_t i = 1; i <= std::min(own.size(), shape.size()); ++i) {
    if (shape[shape.size() - i] == -1) shape[shape.size() - i] = own[own.size() - i];
  }
  call.lowering().require_valid(shape);
  return expand_to(call, call.tensor(), shape);
}

Results broadcast_tensors(const Call& call) {
  std::vector<Tensor> tensors;
  Shape shape;
  for (const Cursor& name : call.list("tensors")) {
    tensors.push_back(call.scope().tensor(name));
    shape = broadcast_shapes(call.lowering(), shape, tensors.back().shape());
  }
  for (Tensor& x : tensors) x = expand_to(call, x, shape);
  return tensors;
}

Tensor permuted(const Tensor& x, const AxisOrder& order) {
  Shape shape;
  Index index(order.size());
  for (const int axis : order) {
    index[axis] = Expr::axis(static_cast<int>(shape.size()), x.shape()[axis]);
    shape.push_back(x.shape()[axis]);
  }
  return x.view(shape, index);
}

Results permute(const Call& call) {
  const int rank = call.tensor().rank();
  const AxisOrder order = call.axes("dims", rank);
  if (std::ssize(order) != rank) call["dims"].fail(fmt::format("expected all {} dimensions", rank));
  return permuted(call.tensor(), order);
}

Tensor transposed(const Tensor& x, int a, int b) {
  AxisOrder order = row_major(x.rank());
  if (a != b) std::swap(order[a], order[b]);
  return permuted(x, order);
}

Results move_axes(const Call& call) {
  const int rank = call.tensor().rank();
  const std::vector<int> from = call.axes("source", rank);
  const std::vector<int> to = call.axes("destination", rank);
  if (from.size() != to.size()) reject("source and destination must list as many dimensions");
  AxisOrder order(rank, -1);
  for (std::size_t i = 0; i < from.size(); ++i) order[to[i]] = from[i];
  for (int axis = 0; axis < rank; ++axis) {
    if (std::count(from.begin(), from.end(), axis) == 0) {
      *std::find(order.begin(), order.end(), -1) = axis;
    }
  }
  return permuted(call.tensor(), order);
}

}  // namespace

void add_views(OpTable& table) {
  using C = const Call&;
  table.add("reshape|_unsafe_view(input; shape)",
            [](C call) { return reshaped(call, requested_shape(call)); });
  table.add("reshape_as(input, other)",
            [](C call) { return reshaped(call, shape_of_other(call)); });
  table.add("flatten(input; start_dim=0, end_dim=-1)", flatten_axes);
  table.add("unflatten(input; dim, sizes)", unflatten_axis);
  table.add_view("view(input; shape=null, dtype=null)", view_as_shape_or_dtype);
  table.add_view("view_as(input, other)",
                 [](C call) { return viewed(call, shape_of_other(call)); });
  table.add_view("alias|detach(input)", [](C call) -> Results { return call.tensor(); });
  table.add_view("squeeze(input; dim=null)", squeeze);
  table.add_view("unsqueeze(input; dim)", unsqueeze);
  table.add_view("expand|broadcast_to(input; size)", expand);
  table.add_view("expand_as(input, other)", [](C call) -> Results {
    return expand_to(call, call.tensor(), call.tensor("other").shape());
  });
  table.add_view("broadcast_tensors(*tensors)", broadcast_tensors);
  table.add_view("permute(input; dims)", permute);
  table.add_view("movedim|moveaxis(input; source, destination)", move_axes);
  table.add_view("transpose|swapaxes|swapdims(input; dim0, dim1)", [](C call) -> Results {
    const Tensor& x = call.tensor();
    return transposed(x, call.axis("dim0", x.rank()), call.axis("dim1", x.rank()));
  });
  table.add_view("t(input)", [](C call) -> Results {
    if (call.tensor().rank() > 2) reject("needs at most 2 dimensions; use transpose");
    return transposed(call.tensor(), 0, call.tensor().rank() == 2 ? 1 : 0);
  });
}

}  // namespace ks::descriptor
