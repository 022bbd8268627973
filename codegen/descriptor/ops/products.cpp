// Matrix products. Each sums in float32 or wider, adds its bias there, and rounds once.

#include "codegen/descriptor/ops/products.h"

#include <fmt/core.h>

#include "codegen/descriptor/ops/families.h"
#include "codegen/descriptor/ops/selection.h"
#include "codegen/descriptor/promotion.h"
#include "codegen/ir/factors.h"

namespace ks::descriptor {
namespace {

// A dequantised tensor in float32, without the roundings between its codes and itself that are no
// coarser than `half`.
Value unrounded(Value x, DType half) {
  const Graph& graph = x.lowering().graph();
  const Node node = graph[x.node()];  // A copy, since the graph grows.
  if (node.dtype == DType::Float64 || info(node.dtype).precision < info(half).precision)
    return x.to(DType::Float32);
  if (node.kind == NodeKind::Concat && is_dequantized(graph, x.node())) {
    std::vector<Value> pieces;
    for (const NodeId piece : node.operands) pieces.push_back(unrounded(x.with_node(piece), half));
    return concat(pieces, node.axes[0]);
  }
  const std::optional<int> inner = dequantized_operand(graph, x.node());
  if (!inner) return x.to(DType::Float32);

  const Value source = unrounded(x.with_node(node.operands[*inner]), half);
  std::vector<NodeId> operands = node.operands;
  operands[*inner] = source.node();
  GraphBuilder& builder = x.lowering().builder();
  if (node.kind == NodeKind::View) {
    return x.with_node(builder.view(source.node(), node.shape, node.index,
                                    {operands.begin() + 1, operands.end()}, node.limits));
  }
  return node.op == Op::Cast ? source : x.with_node(builder.map(node.op, std::move(operands)));
}

}  // namespace

Value sum_products(Value left, Value right, bool is_window) {
  Lowering& lowering = left.lowering();
  const DType dtype = left.dtype();
  const Shape a = left.shape();
  const Shape b = right.shape();
  lowering.require_equal(a.back(), b.back(), "the factors' inner sizes must match");
  // Experts are looked for on the right.
  if (!is_window && b.end()[-2] == 1 && a.end()[-2] != 1 &&
      is_chosen_matrix(lowering.graph(), left.node()))
    return transposed(sum_products(right, left));
  const Shape batches = batches_of({left, right});
  const Expr& size_k = a.back().is_constant() ? a.back() : b.back();

  Scalar precision;
  if (is_storage(dtype) && size_of(dtype) == 1) {
    left = widen(left);
    right = widen(right);
  } else if (is_storage(dtype)) {
    for (Value* factor : {&right, &left}) {
      if (is_dequantized(lowering.graph(), factor->node())) *factor = unrounded(*factor, dtype);
    }
    if (left.dtype() != dtype && right.dtype() != dtype) precision = Scalar::from_bits(dtype, 0);
  }
  const NodeId first = in_batches(left, batches, a.end()[-2], size_k).node();
  const NodeId second = in_batches(right, batches, b.end()[-2], size_k).node();
  const Value total =
      left.with_node(lowering.builder().matmul(first, second, precision, is_window));
  lowering.require_valid(total.shape());
  return total;
}

namespace {

Value with_rank(const Call& call, std::string_view name, int rank) {
  const Value x = call.read(name);
  if (x.rank() != rank) {
    call[name].fail(fmt::format("expected {} dimension{}, not shape {}", rank, rank == 1 ? "" : "s",
                                call.lowering().text(x.shape())));
  }
  return x;
}

// A vector is a single row, which the result does not keep.
Value contract_rows(Value left, Value right) {
  if (left.rank() == 0 || right.rank() == 0) reject("a 0-dim tensor cannot be a factor; use mul");
  if (right.rank() == 1) return without_axis(contract_rows(left, with_axis(right, 0)), -1);
  return left.rank() == 1 ? without_axis(contract(with_axis(left, 0), right), -2)
                          : contract(left, right);
}

Value multiply(Value left, Value right) {
  return contract_rows(left, right.rank() < 2 ? right : transposed(right));
}

// The call's last two operands, which have these ranks and do not broadcast.
Value multiply_operands(const Call& call, int first, int left_rank, int right_rank) {
  const Value left = with_rank(call, call.parameters()[first].name, left_rank);
  const Value right = with_rank(call, call.parameters()[first + 1].name, right_rank);
  if (left_rank == 3)
    call.lowering().require_equal(left.size(0), right.size(0), "the batches must match");
  return multiply(left, right);
}

Value addend(const Call& call, std::string_view name, DType dtype, Value total) {
  const Value x = call.read(name);
  if (x.dtype() != dtype) {
    call[name].fail(
        fmt::format("expected {}, like the factors, not {}", name_of(dtype), name_of(x.dtype())));
  }
  return broadcast_to(x.to(total.dtype()), total.shape());
}

Results matmul(const Call& call) {
  return multiply(call.read(), call.read("other")).to(call.tensor().dtype());
}

template <int LeftRank, int RightRank>
Results product(const Call& call) {
  return multiply_operands(call, 0, LeftRank, RightRank).to(call.tensor().dtype());
}

template <int LeftRank, int RightRank>
Results add_product(const Call& call) {
  const DType dtype = call.tensor(call.parameters()[1].name).dtype();
  const Value total = multiply_operands(call, 1, LeftRank, RightRank);
  const Value input = addend(call, "input", dtype, total);
  const auto times = [&](Value x, std::string_view name) {
    const Value weight = call.number(name);
    return weight.equals(1) ? x : x * weight.to(x.dtype());
  };
  // With no weight, the input's NaNs do not pass on.
  if (call.number("beta").equals(0)) return times(total, "alpha").to(dtype);
  return (times(total, "alpha") + times(input, "beta")).to(dtype);
}

Results linear(const Call& call) {
  const DType dtype = call.tensor().dtype();
  const Value weight = call.read("weight");
  if (weight.rank() > 2) call["weight"].fail("expected 1 or 2 dimensions");
  const Value total = contract_rows(call.read(), weight);
  return (call.has("bias") ? total + addend(call, "bias", dtype, total) : total).to(dtype);
}

Results int_mm(const Call& call) {
  const auto factor = [&](std::string_view name) {
    const Value x = with_rank(call, name, 2);
    if (x.dtype() != DType::Int8 && x.dtype() != DType::UInt8) {
      call[name].fail(fmt::format("expected int8 or uint8, not {}", name_of(x.dtype())));
    }
    return x;
  };
  const Value left = factor("input");
  const Value right = factor("mat2");
  return sum_products(left, transposed(right));
}

// Each row chooses its matrix, as it would by an index. The rows after the last group give 0.
Results grouped_mm(const Call& call) {
  const Value stack = with_rank(call, "mat2", 3);
  if (!call.has("offs")) return product<3, 3>(call);
  const Value x = with_rank(call, "input", 2);
  const Value ends = with_rank(call, "offs", 1);
  if (ends.dtype() != DType::Int32) call["offs"].fail_type("an int32 tensor");
  Lowering& lowering = call.lowering();
  lowering.require_equal(ends.size(0), stack.size(0), "each matrix needs one offset");
  lowering.require_at_most(1, stack.size(0), "there must be a matrix");

  const Shape pairs{x.size(0), ends.size(0)};
  const Value is_past = iota(lowering, pairs, axes_of(pairs)[0], DType::Int32) >= ends;
  const Value group = reduce(Op::Add, is_past.to(DType::Int32), {1});
  const Value last = Value::number(lowering, stack.size(0) - 1);
  Selection matrices{{x.size(0), stack.size(2), stack.size(1)}};
  const Index at = axes_of(matrices.shape);
  const Value choice = view(minimum(group, last), matrices.shape, {at[0], 0});
  matrices.index = {matrices.add_operand(choice, stack.size(0)), at[2], at[1]};
  const Value total = without_axis(contract(with_axis(x, 1), matrices.gather(stack)), 1);
  return where(group <= last, total, 0).to(x.dtype());
}

}  // namespace

Value contract(Value left, Value right) {
  const DType dtype = left.dtype();
  if (right.dtype() != dtype) {
    reject(fmt::format("the factors must have one dtype, not {} and {}", name_of(dtype),
                       name_of(right.dtype())));
  }
  expect_category(dtype, kNumber | kStorage);
  return sum_products(left, right);
}

Shape batches_of(const std::vector<Value>& operands) {
  Shape batches;
  for (const Value& x : operands) {
    const Shape shape = x.shape();
    batches = broadcast_shapes(x.lowering(), batches, {shape.begin(), shape.end() - 2});
  }
  return batches;
}

Value in_batches(Value x, Shape batches, const Expr& rows, const Expr& columns) {
  const Shape own = x.shape();
  const std::ptrdiff_t added = std::ssize(batches) + 2 - std::ssize(own);
  for (std::ptrdiff_t axis = 0; axis < std::ssize(batches); ++axis) {
    if (axis < added || own[axis - added] == 1) batches[axis] = 1;
  }
  batches.insert(batches.end(), {rows, columns});
  const Index axes = axes_of(batches);
  return view(x, batches, {axes.begin() + added, axes.end()});
}

Value transposed(Value x) {
  Shape shape = x.shape();
  std::swap(shape.end()[-1], shape.end()[-2]);
  Index index = axes_of(shape);
  std::swap(index.end()[-1], index.end()[-2]);
  return view(x, shape, index);
}

Value with_axis(Value x, int axis) {
  Shape shape = x.shape();
  if (axis < 0) axis += x.rank();
  shape.insert(shape.begin() + axis, 1);
  Index index = axes_of(shape);
  index.erase(index.begin() + axis);
  return view(x, shape, index);
}

Value without_axis(Value x, int axis) {
  Shape shape = x.shape();
  if (axis < 0) axis += x.rank();
  shape.erase(shape.begin() + axis);
  Index index = axes_of(shape);
  index.insert(index.begin() + axis, 0);
  return view(x, shape, index);
}

void add_products(OpTable& table) {
  table.add("matmul(input, other)", matmul);
  table.add("mm(input, mat2)", product<2, 2>);
  table.add("bmm(input, mat2)", product<3, 3>);
  table.add("mv(input, vec)", product<2, 1>);
  table.add("dot(input, tensor)", product<1, 1>);
  table.add("_int_mm(input, mat2)", int_mm);
  table.add("_grouped_mm|grouped_mm(input, mat2, offs=null)", grouped_mm);
  table.add("linear(input, weight, bias=null)", linear);
  table.add("addmm(input, mat1, mat2; beta=1, alpha=1)", add_product<2, 2>);
  table.add("baddbmm(input, batch1, batch2; beta=1, alpha=1)", add_product<3, 3>);
  table.add("addmv(input, mat, vec; beta=1, alpha=1)", add_product<2, 1>);
}

}  // namespace ks::descriptor
