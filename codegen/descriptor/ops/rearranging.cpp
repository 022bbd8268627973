// Copies that join, pad, repeat or reorder elements.

#include <fmt/core.h>

#include <algorithm>

#include "codegen/descriptor/ops/families.h"
#include "codegen/descriptor/promotion.h"

namespace ks::descriptor {
namespace {

std::vector<Value> read_pieces(const Call& call) {
  std::vector<Value> pieces;
  DType dtype = DType::Bool;
  for (const Cursor& name : call.list("tensors")) {
    pieces.push_back(call.scope().tensor(name).read());
    dtype = promote_types(dtype, pieces.back().dtype());
  }
  for (Value& piece : pieces) piece = piece.to(dtype);
  return pieces;
}

Results cat(const Call& call) {
  std::vector<Value> pieces = read_pieces(call);
  const Value first = pieces[0];
  // PyTorch lets a tensor of shape [0] join any other.
  std::erase_if(pieces, [](Value piece) { return piece.shape() == Shape{0}; });
  if (pieces.empty()) return first;
  Shape shape = pieces[0].shape();
  if (shape.empty()) reject("0-dim tensors cannot be joined; use stack");
  const int axis = call.axis("dim", pieces[0].rank());
  for (Value& piece : pieces) {
    if (piece.rank() == std::ssize(shape)) shape[axis] = piece.size(axis);
    piece = conform(piece, shape, "the other dimensions must match");
  }
  return concat(pieces, axis);
}

Results stack(const Call& call) {
  std::vector<Value> pieces = read_pieces(call);
  const Shape shape = pieces[0].shape();
  const int axis = call.axis("dim", pieces[0].rank() + 1);
  Shape raised = shape;
  raised.insert(raised.begin() + axis, 1);
  for (Value& piece : pieces)
    piece = reshape(conform(piece, shape, "the shapes must match"), raised);
  return concat(pieces, axis);
}

// `x` with a new size along one axis, where position i reads source(i).
template <class Source>
Value remap(Value x, int axis, const Expr& size, Source source) {
  Shape shape = x.shape();
  shape[axis] = size;
  x.lowering().require_valid(shape);
  Index index = axes_of(shape);
  if (size != 0) index[axis] = source(index[axis]);
  return view(x, shape, index);
}

// A negative amount crops.
Value pad_axis(Value x, int axis, const Expr& before, const Expr& after, std::string_view mode,
               Value value) {
  Lowering& lowering = x.lowering();
  const Expr last = x.size(axis) - 1;
  const Expr padded = before + x.size(axis) + after;
  if (mode == "reflect") {
    lowering.require_at_most(max(before, after), last, "padding must be shorter than the input");
    const auto magnitude = [](const Expr& e) { return max(e, -e); };
    return remap(x, axis, padded,
                 [&](const Expr& i) { return last - magnitude(last - magnitude(i - before)); });
  }
  if (mode == "replicate") {
    lowering.require_at_most(0, last, "a replicated dimension must not be empty");
    return remap(x, axis, padded, [&](const Expr& i) { return min(max(i - before, 0), last); });
  }

  const Expr kept = x.size(axis) + min(before, 0) + min(after, 0);
  const Value middle = remap(x, axis, kept, [&](const Expr& i) { return i - min(before, 0); });
  if (mode == "circular") {
    lowering.require_at_most(max(before, after), kept, "padding may wrap round at most once");
    return remap(middle, axis, padded,
                 [&](const Expr& i) { return mod(i - max(before, 0), kept); });
  }
  const auto margin = [&](const Expr& amount) {
    Shape shape = x.shape();
    shape[axis] = max(amount, 0);
    return full(lowering, shape, value, x.dtype());
  };
  return concat({margin(before), middle, margin(after)}, axis);
}

Results pad(const Call& call, std::string_view name, std::string_view mode, Value value = 0) {
  Value x = call.read();
  const std::vector<Expr> amounts = call.sizes(name);
  if (amounts.size() % 2 != 0 || std::ssize(amounts) / 2 > x.rank()) {
    call[name].fail(fmt::format(
        "expected two amounts for each of the last dimensions, of which there are {}", x.rank()));
  }
  int axis = x.rank();
  for (std::size_t i = 0; i < amounts.size(); i += 2) {
    x = pad_axis(x, --axis, amounts[i], amounts[i + 1], mode, value);
  }
  return x;
}

Results pad_by_mode(const Call& call) {
  const std::string_view mode =
      call.choice("mode", {"constant", "reflect", "replicate", "circular"});
  const Value value = call.has("value") ? call.number("value", call.tensor().dtype()) : 0;
  if (mode != "constant" && !value.equals(0))
    call["value"].fail("only constant padding has a value");
  return pad(call, "pad", mode, value);
}

Results flip(const Call& call) {
  const Value x = call.read();
  Index index = axes_of(x.shape());
  for (const int axis : call.axes("dims", x.rank())) index[axis] = x.size(axis) - 1 - index[axis];
  return call.like_operands(view(x, x.shape(), index));
}

Results roll(const Call& call) {
  const std::vector<Expr> shifts = call.sizes("shifts");
  const std::vector<Cursor> axes =
      call.has("dims") ? call["dims"].items_or_self() : std::vector<Cursor>{};
  if (shifts.size() != std::max<std::size_t>(axes.size(), 1)) {
    call["shifts"].fail_type("one shift for each of dims");
  }
  const Shape& shape = call.tensor().shape();
  Value x =
      axes.empty() || shape.empty() ? reshape(call.read(), {element_count(shape)}) : call.read();
  for (std::size_t k = 0; k < shifts.size(); ++k) {
    const int axis = axes.empty() ? 0 : read_axis(axes[k], x.rank());
    const Expr size = x.size(axis);
    x = remap(x, axis, size, [&](const Expr& i) { return mod(i - shifts[k], size); });
  }
  return reshape(x, shape);
}

Value repeated(Value x, const Shape& repeats) {
  const std::size_t added = repeats.size() - x.rank();
  Shape shape = repeats;
  Index index;
  for (const Expr& size : x.shape()) {
    const std::size_t axis = added + index.size();
    shape[axis] = shape[axis] * size;
    index.push_back(size == 0 ? 0 : mod(Expr::axis(static_cast<int>(axis), shape[axis]), size));
  }
  return view(x, shape, index);
}

Results repeat(const Call& call) {
  const Shape repeats = call.shape("repeats");
  if (std::ssize(repeats) < call.tensor().rank())
    call["repeats"].fail_type("one for each dimension");
  return repeated(call.read(), repeats);
}

Results tile(const Call& call) {
  Shape repeats = call.shape("dims");
  while (std::ssize(repeats) < call.tensor().rank()) repeats.insert(repeats.begin(), 1);
  return repeated(call.read(), repeats);
}

Results repeat_interleave(const Call& call) {
  Value x = call.read();
  if (!call.has("dim") || x.rank() == 0) x = reshape(x, {element_count(x.shape())});
  const int axis = call.has("dim") ? call.axis("dim", x.rank()) : 0;
  const Expr repeats = call.size("repeats");
  return remap(x, axis, x.size(axis) * repeats,
               [&](const Expr& i) { return floor_div(i, repeats); });
}

template <bool Upper>
Results triangle(const Call& call) {
  const Value x = call.read();
  if (x.rank() < 2) reject("needs at least 2 dimensions");
  const Shape matrix = {x.size(x.rank() - 2), x.size(x.rank() - 1)};
  const Index at = axes_of(matrix);
  const Expr edge = at[0] + call.size("diagonal");
  return where(Upper ? at_most(call.lowering(), matrix, edge, at[1])
                     : at_most(call.lowering(), matrix, at[1], edge),
               x, 0);
}

}  // namespace

void add_rearranging(OpTable& table) {
  using C = const Call&;
  table.add("cat|concat|concatenate(*tensors; dim=0)", cat);
  table.add("stack(*tensors; dim=0)", stack);
  table.add("pad(input; pad, mode=\"constant\", value=null)", pad_by_mode);
  table.add("constant_pad_nd(input; pad, value=0)", [](C call) {
    return pad(call, "pad", "constant", call.number("value", call.tensor().dtype()));
  });
  table.add("reflection_pad1d|reflection_pad2d|reflection_pad3d(input; padding)",
            [](C call) { return pad(call, "padding", "reflect"); });
  table.add("replication_pad1d|replication_pad2d|replication_pad3d(input; padding)",
            [](C call) { return pad(call, "padding", "replicate"); });
  table.add("flip(input; dims)", flip);
  table.add("roll(input; shifts, dims=null)", roll);
  table.add("repeat(input; repeats)", repeat);
  table.add("tile(input; dims)", tile);
  table.add("repeat_interleave(input; repeats, dim=null)", repeat_interleave);
  table.add("tril(input; diagonal=0)", triangle<false>);
  table.add("triu(input; diagonal=0)", triangle<true>);
}

}  // namespace ks::descriptor
