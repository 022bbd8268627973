// Views of part of a tensor, and the *_scatter ops, which write through one into a copy.

#include <algorithm>

#include "codegen/descriptor/ops/families.h"

namespace ks::descriptor {
namespace {

int sliced_axis(const Call& call, const Tensor& x, std::string_view name = "dim") {
  if (x.rank() == 0) reject("a 0-dim tensor has no dimension to slice");
  return call.axis(name, x.rank());
}

// A negative position counts from the end.
Expr wrap(const Expr& position, const Expr& size) {
  if (position.range().min >= 0) return position;
  return position + size * (position.range().max < 0 ? 1 : min(max(-position, 0), 1));
}

// max(e, 0). Slices of slices would otherwise nest ever deeper, as in max(max(n - 1, 0) - 1, 0).
Expr positive_part(const Expr& e) {
  if (e.range().max <= 0) return 0;
  const Expr varying = e - e.constant();
  const Atom* inner = varying.as_atom();
  if (e.constant() > 0 || inner == nullptr || inner->kind != AtomKind::Max) return max(e, 0);
  if (inner->left != 0 && inner->right != 0) return max(e, 0);
  return max(inner->left + inner->right + e.constant(), 0);
}

Expr clip(const Expr& position, const Expr& size) {
  if (position.range().max < 0) return positive_part(position + size);
  return min(max(wrap(position, size), 0), size);
}

Tensor stretch(const Tensor& x, int axis, const Expr& start, const Expr& length,
               const Expr& step = 1) {
  Shape shape = x.shape();
  shape[axis] = length;
  Index index = axes_of(shape);
  index[axis] = start + index[axis] * step;
  return x.view(shape, index);
}

Tensor at_position(const Tensor& x, int axis, const Expr& position) {
  Shape shape = x.shape();
  shape.erase(shape.begin() + axis);
  Index index = axes_of(shape);
  index.insert(index.begin() + axis, position);
  return x.view(shape, index);
}

Tensor slice(const Call& call, const Tensor& x) {
  const int axis = sliced_axis(call, x);
  const Expr& size = x.shape()[axis];
  call.lowering().require_at_most(1, call.size("step"), "the step must be positive");
  const Expr step = min(call.size("step"), std::max<std::int64_t>(size.range().max, 1));
  const Expr start = call.has("start") ? clip(call.size("start"), size) : 0;
  const Expr end = call.has("end") ? clip(call.size("end"), size) : size;
  // Where the start is clipped to the size there are no elements, so the index need not be.
  const Expr first = call.has("start") && call.size("start").range().min >= 0 && start != size
                         ? call.size("start")
                         : start;
  return stretch(x, axis, first, ceil_div(positive_part(end - first), step), step);
}

Tensor narrow(const Call& call, const Tensor& x) {
  const int axis = sliced_axis(call, x);
  const Expr start = wrap(call.size("start"), x.shape()[axis]);
  constexpr std::string_view kNeed = "the range must lie within the dimension";
  call.lowering().require_at_most(0, start, kNeed);
  call.lowering().require_at_most(start + call.size("length"), x.shape()[axis], kNeed);
  return stretch(x, axis, start, call.size("length"));
}

Tensor select(const Call& call, const Tensor& x) {
  const int axis = sliced_axis(call, x);
  const Expr position = wrap(call.size("index"), x.shape()[axis]);
  constexpr std::string_view kNeed = "the index must be in range";
  call.lowering().require_at_most(0, position, kNeed);
  call.lowering().require_at_most(position, x.shape()[axis] - 1, kNeed);
  return at_position(x, axis, position);
}

Tensor diagonal(const Call& call, const Tensor& x) {
  const int row = sliced_axis(call, x, "dim1");
  const int column = sliced_axis(call, x, "dim2");
  if (row == column) reject("dim1 and dim2 must differ");
  const Expr first_row = max(-call.size("offset"), 0);
  const Expr first_column = max(call.size("offset"), 0);
  Shape shape;
  Index index(x.rank());
  const auto append = [&](const Expr& size) {
    shape.push_back(size);
    return axes_of(shape).back();
  };
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis != row && axis != column) index[axis] = append(x.shape()[axis]);
  }
  const Expr along =
      append(max(min(x.shape()[row] - first_row, x.shape()[column] - first_column), 0));
  index[row] = first_row + along;
  index[column] = first_column + along;
  return x.view(shape, index);
}

Tensor unfold(const Call& call, const Tensor& x) {
  const int axis = call.axis("dimension", x.rank());
  const Expr window = call.size("size");
  const Expr step = call.size("step");
  const Expr size = x.rank() == 0 ? 1 : x.shape()[axis];
  call.lowering().require_at_most(1, step, "the step must be positive");
  call.lowering().require_at_most(window, size, "the window must fit");
  if (x.rank() == 0) return x.view({window}, {});
  Shape shape = x.shape();
  shape[axis] = max(floor_div(size - window, step) + 1, 0);
  shape.push_back(window);
  Index index = axes_of(shape);
  index[axis] = index[axis] * step + index.back();
  index.pop_back();
  return x.view(shape, index);
}

Tensor as_strided(const Call& call, const Tensor& x) {
  Layout layout{call.axis_sizes("size"), call.axis_sizes("stride"),
                call.has("storage_offset") ? call.size("storage_offset") : x.layout().offset};
  if (layout.strides.size() != layout.shape.size()) call["stride"].fail_type("one for each size");
  return x.as_strided(std::move(layout));
}

using Part = Tensor (*)(const Call&, const Tensor&);

template <Part Take>
Results take(const Call& call) {
  return Take(call, call.tensor());
}

template <Part Take>
Results replace(const Call& call) {
  const Layout& layout = call.tensor().layout();
  const Tensor copy = layout.dense_order(call.lowering().typical_dims())
                          ? call.scope().memory().allocate(call.read(), layout)
                          : call.scope().memory().allocate(call.read());
  const Tensor part = Take(call, copy);
  part.write(conform(call.read("src").to(part.dtype()), part.shape(), "src must fit the view"));
  return copy;
}

Results cut_into(const Call& call, const std::vector<Expr>& lengths) {
  const Tensor& x = call.tensor();
  const int axis = sliced_axis(call, x);
  std::vector<Tensor> pieces;
  Expr start = 0;
  for (const Expr& length : lengths) {
    pieces.push_back(stretch(x, axis, start, length));
    start = start + length;
  }
  call.lowering().require_equal(start, x.shape()[axis], "the pieces must make up the dimension");
  return pieces;
}

Expr cut_size(const Call& call) { return call.tensor().shape()[sliced_axis(call, call.tensor())]; }

// The size may vary, so it is "out" that says how many pieces there are.
constexpr std::string_view kOneNameEach = "\"out\" must have one name for each piece";

Results cut_every(const Call& call, const Expr& length) {
  const Expr size = cut_size(call);
  const auto count = std::max<std::int64_t>(static_cast<std::int64_t>(call.result_names()), 1);
  const Expr last = size - length * (count - 1);
  call.lowering().require_at_most(min(size, 1), last, kOneNameEach);
  call.lowering().require_at_most(last, length, kOneNameEach);
  std::vector<Expr> lengths(count, length);
  lengths.back() = last;
  return cut_into(call, lengths);
}

Results split(const Call& call) {
  if (call["split_size"].is_list()) return cut_into(call, call.sizes("split_size"));
  return cut_every(call, call.size("split_size"));
}

Results unbind(const Call& call) {
  const auto count = static_cast<std::int64_t>(call.result_names());
  call.lowering().require_equal(cut_size(call), count, kOneNameEach);
  std::vector<Tensor> pieces;
  for (std::int64_t i = 0; i < count; ++i) {
    pieces.push_back(at_position(call.tensor(), sliced_axis(call, call.tensor()), i));
  }
  return pieces;
}

}  // namespace

void add_slicing(OpTable& table) {
  using C = const Call&;
  table.add_view("slice(input; dim=0, start=null, end=null, step=1)", take<slice>);
  table.add_view("narrow(input; dim, start, length)", take<narrow>);
  table.add_view("select(input; dim, index)", take<select>);
  table.add_view("diagonal(input; offset=0, dim1=0, dim2=1)", take<diagonal>);
  table.add_view("unfold(input; dimension, size, step)", take<unfold>);
  table.add_view("as_strided(input; size, stride, storage_offset=null)", take<as_strided>);

  table.add("slice_scatter(input, src; dim=0, start=null, end=null, step=1)", replace<slice>);
  table.add("select_scatter(input, src; dim, index)", replace<select>);
  table.add("diagonal_scatter(input, src; offset=0, dim1=0, dim2=1)", replace<diagonal>);
  table.add("as_strided_scatter(input, src; size, stride, storage_offset=null)",
            replace<as_strided>);

  table.add_view("split(input; split_size, dim=0)", split);
  table.add_view("split_with_sizes(input; split_sizes, dim=0)",
                 [](C call) { return cut_into(call, call.sizes("split_sizes")); });
  table.add_view("chunk(input; chunks, dim=0)", [](C call) {
    return cut_every(call, ceil_div(cut_size(call), call.integer("chunks", 1, INT32_MAX)));
  });
  table.add_view("unbind(input; dim=0)", unbind);
}

}  // namespace ks::descriptor
