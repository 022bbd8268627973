// Ops that read or write the elements that index tensors select.

#include <fmt/core.h>

#include <algorithm>

#include "codegen/descriptor/ops/families.h"
#include "codegen/descriptor/ops/pointwise.h"
#include "codegen/descriptor/ops/selection.h"

namespace ks::descriptor {
namespace {

Results embedding(const Call& call) {
  const Value table = call.read("weight");
  if (table.rank() != 2) call["weight"].fail("expected 2 dimensions");
  const Value positions = read_positions(call, call["indices"]);
  Selection rows{positions.shape()};
  rows.shape.push_back(table.size(1));
  rows.index = {
      rows.add_operand(view(positions, rows.shape, axes_of(positions.shape())), table.size(0)),
      axes_of(rows.shape).back()};
  return rows.gather(table);
}

// x.flatten()[positions]
Value take(Value x, Value positions) {
  Selection selection{positions.shape()};
  selection.index =
      unflatten(selection.add_operand(positions, element_count(x.shape())), x.shape());
  return selection.gather(x);
}

Results masked_scatter(const Call& call) {
  const Value x = call.read();
  if (call.tensor("mask").dtype() != DType::Bool) call["mask"].fail_type("a bool tensor");
  const Shape shape = broadcast_shapes(call.lowering(), x.shape(), call.tensor("mask").shape());
  const Value mask = broadcast_to(call.read("mask"), shape);
  const Value flat = reshape(mask, {element_count(shape)}).to(DType::Int64);
  const Value seen =
      reshape(flat.with_node(call.lowering().builder().scan(Op::Add, flat.node(), 0)), shape);
  // Unselected places take a dummy element from before the source, which may be empty.
  const Value source = call.read("source").to(x.dtype());
  const Value padded = concat(
      {full(call.lowering(), {1}, 0, x.dtype()), reshape(source, {element_count(source.shape())})},
      0);
  return where(mask, take(padded, seen), x);
}

// Atomic updates need a type of at least 32 bits.
Value widen_for_atomics(Value x) {
  return size_of(x.dtype()) >= 4 ? x : x.to(is_floating(x.dtype()) ? DType::Float32 : DType::Int32);
}

Results put(const Call& call, const Selection& selection, Op op, Value source) {
  const Value x = call.read();
  if (op == Op::Copy) return call.like_input(selection.scatter(op, x, source));
  return call.like_input(
      selection.scatter(op, widen_for_atomics(x), widen_for_atomics(source)).to(x.dtype()));
}

// A tensor of the input's dtype, or a number.
Value read_source(const Call& call, std::string_view name) {
  const Value source = call.value(name);
  const DType dtype = call.tensor().dtype();
  if (!source.is_number() && source.dtype() != dtype) {
    call[name].fail(fmt::format("expected {}, like the input, not {}", name_of(dtype),
                                name_of(source.dtype())));
  }
  return call.stored_as(name, dtype);
}

// The source of a scatter may be larger than its index.
Value elements_source(const Call& call, const Shape& shape) {
  const Value source = read_source(call, "src");
  if (source.rank() == 0) return broadcast_to(source, shape);
  if (source.rank() != std::max<int>(static_cast<int>(shape.size()), 1)) {
    call["src"].fail("expected as many dimensions as the index has");
  }
  Index index = axes_of(shape);
  index.resize(source.rank());
  for (int axis = 0; axis < source.rank(); ++axis) {
    call.lowering().require_at_most(shape.empty() ? 1 : shape[axis], source.size(axis),
                                    "the index must fit in the source");
  }
  return view(source, shape, index);
}

Value slices_source(const Call& call, const Shape& shape) {
  const Value source = read_source(call, "source");
  if (source.rank() == 0 && element_count(shape) == 1) return reshape(source, shape);
  return conform(source, shape, "the source must have a slice for each index");
}

Results put_reduced(const Call& call, const Selection& selection, Value narrow_source) {
  const std::string_view how = call.choice("reduce", {"sum", "prod", "mean", "amax", "amin"});
  const Op op = how == "prod"   ? Op::Mul
                : how == "amax" ? Op::Maximum
                : how == "amin" ? Op::Minimum
                                : Op::Add;
  const bool include_self = call.flag("include_self");
  const Value source = widen_for_atomics(narrow_source);
  Value x = widen_for_atomics(call.read());
  if (!include_self) {
    const Value identity = Value::number(call.lowering(), identity_of(op, x.dtype()));
    x = selection.scatter(Op::Copy, x, full_like(source, identity));
  }
  x = selection.scatter(op, x, source);
  const DType dtype = call.tensor().dtype();
  if (how != "mean") return call.like_input(x.to(dtype));

  const Value count =
      selection.scatter(Op::Add, full(call.lowering(), x.shape(), include_self, DType::Int32),
                        full(call.lowering(), selection.shape, 1, DType::Int32));
  const Value divisor = maximum(count, 1).to(x.dtype());
  return call.like_input(
      (is_floating(dtype) ? x / divisor : floor_divide(x.to(dtype).to(x.dtype()), divisor))
          .to(dtype));
}

Results scatter(const Call& call) {
  const Selection selection = select_elements(call);
  const Op op = !call.has("reduce")                                   ? Op::Copy
                : call.choice("reduce", {"add", "multiply"}) == "add" ? Op::Add
                                                                      : Op::Mul;
  return put(call, selection, op, elements_source(call, selection.shape));
}

Results index_add(const Call& call) {
  const Selection selection = select_slices(call);
  Value source = slices_source(call, selection.shape);
  if (!call.number("alpha").equals(1))
    source = (widen(source) * call.number("alpha")).to(source.dtype());
  return put(call, selection, Op::Add, source);
}

// x[:, mask] = values needs no positions, if every selected slice gets the same values.
std::optional<Value> put_under_mask(const Call& call) {
  const std::vector<Cursor>& names = call.list("indices");
  const auto leading = static_cast<int>(names.size()) - 1;
  const bool one_mask = call.scope().is_tensor(names.back()) &&
                        call.scope().tensor(names.back()).dtype() == DType::Bool &&
                        std::all_of(names.begin(), names.end() - 1, std::mem_fn(&Cursor::is_null));
  if (!one_mask) return std::nullopt;

  const Value x = call.read();
  const Value mask = call.scope().value(names.back());
  const int trailing = x.rank() - leading - mask.rank();
  if (trailing < 0) names.back().fail("the mask has too many dimensions");
  const Shape shape = x.shape();
  Shape placed(shape.begin() + leading, shape.end() - trailing);
  const Value fitted = conform(mask, placed, "the mask must match the input");
  placed.resize(placed.size() + trailing, 1);

  Value values = read_source(call, "values");
  if (element_count(values.shape()) == 1) values = reshape(values, {});
  if (values.rank() > trailing) return std::nullopt;
  if (call.flag("accumulate")) values = (widen(x) + widen(values)).to(x.dtype());
  return where(reshape(fitted, placed), broadcast_to(values, shape), x);
}

Results index_put(const Call& call) {
  if (const auto masked = put_under_mask(call)) return call.like_input(*masked);
  const Selection selection = select_advanced(call);
  return put(call, selection, call.flag("accumulate") ? Op::Add : Op::Copy,
             broadcast_to(read_source(call, "values"), selection.shape));
}

}  // namespace

void add_indexing(OpTable& table) {
  using C = const Call&;
  table.add("gather(input, index; dim)",
            [](C call) -> Results { return select_elements(call).gather(call.read()); });
  table.add("index_select(input, index; dim)",
            [](C call) -> Results { return select_slices(call).gather(call.read()); });
  table.add("index|_unsafe_index(input, *indices)",
            [](C call) -> Results { return select_advanced(call).gather(call.read()); });
  table.add("embedding(weight, indices)", embedding);
  table.add("take(input, index)", [](C call) -> Results {
    const Expr count = element_count(call.tensor().shape());
    return take(call.read(), wrap_positions(read_positions(call, call["index"]), count));
  });

  table.add("scatter(input, index, src; dim, reduce=null)", scatter);
  table.add("scatter_add(input, index, src; dim)", [](C call) {
    const Selection selection = select_elements(call);
    return put(call, selection, Op::Add, elements_source(call, selection.shape));
  });
  table.add("scatter_reduce(input, index, src; dim, reduce, include_self=true)", [](C call) {
    const Selection selection = select_elements(call);
    return put_reduced(call, selection, elements_source(call, selection.shape));
  });
  table.add("index_put|_unsafe_index_put(input, *indices, values; accumulate=false)", index_put);
  table.add("index_add(input, index, source; dim, alpha=1)", index_add);
  table.add("index_copy(input, index, source; dim)", [](C call) {
    const Selection selection = select_slices(call);
    return put(call, selection, Op::Copy, slices_source(call, selection.shape));
  });
  table.add("index_reduce(input, index, source; dim, reduce, include_self=true)", [](C call) {
    const Selection selection = select_slices(call);
    return put_reduced(call, selection, slices_source(call, selection.shape));
  });
  table.add("index_fill(input, index, value; dim)", [](C call) {
    const Selection selection = select_slices(call, true);
    return put(call, selection, Op::Copy,
               broadcast_to(call.number("value", call.tensor().dtype()), selection.shape));
  });
  table.add("masked_scatter(input, mask, source)", masked_scatter);
}

}  // namespace ks::descriptor
