#include "codegen/descriptor/value.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "codegen/descriptor/rerolling.h"

namespace ks::descriptor {

Value::Value(double literal)
    : is_number_(true), literal_(Scalar::from_real(DType::Float64, literal)) {}

Value::Value(int literal)
    : is_number_(true), literal_(Scalar::from_integer(DType::Int64, literal)) {}

Value Value::number(Lowering& lowering, Scalar value) {
  Value result(lowering, lowering.builder().fill(value, {}));
  result.is_number_ = true;
  return result;
}

Value Value::number(Lowering& lowering, const Expr& size) {
  Value result(lowering, lowering.builder().iota(size, {}));
  result.is_number_ = true;
  return result;
}

DType Value::dtype() const {
  return is_literal() ? literal_.dtype() : lowering_->graph()[node_].dtype;
}

Shape Value::shape() const { return is_literal() ? Shape{} : lowering_->graph()[node_].shape; }

int Value::rank() const {
  return is_literal() ? 0 : static_cast<int>(lowering_->graph()[node_].shape.size());
}

Expr Value::size(int axis) const { return lowering_->graph()[node_].shape.at(axis); }

std::optional<Scalar> Value::constant() const {
  if (is_literal()) return literal_;
  const Node& node = lowering_->graph()[node_];
  return node.kind == NodeKind::Fill ? std::optional(node.value) : std::nullopt;
}

bool Value::equals(double number) const {
  const auto known = constant();
  return known && known->real() == number;
}

Value Value::to(DType dtype) const {
  GraphBuilder& builder = lowering_->builder();
  const auto known = constant();
  return with_node(known ? builder.fill(known->to(dtype), shape()) : builder.cast(node_, dtype));
}

Value Value::bitcast(DType dtype) const {
  if (dtype == DType::Bool) return bitcast(DType::UInt8).to(dtype);
  const Value bits = this->dtype() == DType::Bool ? to(DType::UInt8) : *this;
  return with_node(lowering_->builder().bitcast(bits.node_, dtype));
}

Value apply(Op op, std::vector<Value> operands) {
  const OpInfo& entry = info(op);
  const auto first = operands.begin() + (entry.typing == Typing::Select ? 1 : 0);
  auto typed = std::find_if(first, operands.end(), [](Value x) { return !x.is_number(); });
  if (typed == operands.end()) {
    typed = std::find_if(first, operands.end(), [](Value x) { return !x.is_literal(); });
  }
  if (typed == operands.end()) throw std::logic_error("a formula applies an op to literals alone");
  Lowering& lowering = typed->lowering();
  const DType dtype = typed->dtype();
  const bool through_bytes = dtype == DType::Bool && !is_a(dtype, entry.categories);

  Shape shape;
  for (const Value& operand : operands) shape = broadcast_shapes(lowering, shape, operand.shape());
  std::vector<NodeId> nodes;
  std::vector<Scalar> constants;
  for (Value operand : operands) {
    if (operand.is_number()) operand = full(lowering, {}, operand, dtype);
    if (through_bytes) operand = operand.to(DType::UInt8);
    if (const auto known = operand.constant()) constants.push_back(*known);
    nodes.push_back(broadcast_to(operand, shape).node());
  }

  Value result(lowering, lowering.builder().map(op, std::move(nodes)));
  const bool may_fault = is_integer(dtype) && (op == Op::Div || op == Op::Fmod);
  if (constants.size() == operands.size() && !may_fault) {
    result = result.with_node(
        lowering.builder().fill(evaluate(op, result.dtype(), constants), std::move(shape)));
  }
  return through_bytes ? result.to(DType::Bool) : result;
}

Value full(Lowering& lowering, const Shape& shape, Value value, DType dtype) {
  if (const auto known = value.constant(); known && value.rank() == 0) {
    return {lowering, lowering.builder().fill(known->to(dtype), shape)};
  }
  return broadcast_to(value.to(dtype), shape);
}

Value iota(Lowering& lowering, const Shape& shape, const Expr& position, DType dtype) {
  return Value(lowering, lowering.builder().iota(position, shape)).to(dtype);
}

Value at_most(Lowering& lowering, const Shape& shape, const Expr& a, const Expr& b) {
  if (provably_at_most(a, b)) return full(lowering, shape, 1, DType::Bool);
  const Expr gap = b - a;
  const bool narrow = gap.range().min >= INT32_MIN && gap.range().max <= INT32_MAX;
  return iota(lowering, shape, gap, narrow ? DType::Int32 : DType::Int64) >= 0;
}

Value view(Value x, Shape shape, Index index) {
  return x.with_node(x.lowering().builder().view(x.node(), std::move(shape), std::move(index)));
}

Value reshape(Value x, const Shape& shape) {
  if (x.shape() == shape) return x;
  return view(x, shape, reshape_index(axes_of(shape), shape, x.shape()));
}

Value concat(const std::vector<Value>& pieces, int axis) {
  if (pieces.size() > kMostInlinePieces) {
    if (const std::optional<Value> whole = rerolled(pieces, axis)) return *whole;
  }
  std::vector<NodeId> nodes;
  nodes.reserve(pieces.size());
  for (const Value& piece : pieces) nodes.push_back(piece.node());
  return pieces[0].with_node(pieces[0].lowering().builder().concat(std::move(nodes), axis));
}

Value reduce(Op op, Value x, const std::vector<int>& axes) {
  if (axes.empty()) return x;
  return x.with_node(x.lowering().builder().reduce(op, x.node(), axes));
}

Shape broadcast_shapes(Lowering& lowering, const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast_shapes(lowering, b, a);
  Shape result = a;
  for (std::size_t axis = 0; axis < b.size(); ++axis) {
    Expr& size = result[a.size() - b.size() + axis];
    if (b[axis] == 1 || b[axis] == size) continue;
    if (size != 1) {
      lowering.require_equal(
          size, b[axis],
          fmt::format("shapes {} and {} must broadcast", lowering.text(a), lowering.text(b)));
    }
    if (size == 1 || b[axis].is_constant()) size = b[axis];
  }
  return result;
}

Index broadcast_index(Lowering& lowering, const Shape& from, const Shape& to) {
  const auto need = [&] {
    return fmt::format("shape {} must broadcast to {}", lowering.text(from), lowering.text(to));
  };
  if (from.size() > to.size()) reject(need());
  Index index;
  for (const Expr& size : from) {
    const int axis = static_cast<int>(to.size() - from.size() + index.size());
    if (size != 1 && size != to[axis]) lowering.require_equal(size, to[axis], need());
    index.push_back(size == 1 ? 0 : Expr::axis(axis, to[axis]));
  }
  return index;
}

Value broadcast_to(Value x, const Shape& shape) {
  return view(x, shape, broadcast_index(x.lowering(), x.shape(), shape));
}

Value conform(Value x, const Shape& shape, std::string_view need) {
  const Shape own = x.shape();
  if (own == shape) return x;
  Lowering& lowering = x.lowering();
  const std::string message =
      fmt::format("{} ({} against {})", need, lowering.text(own), lowering.text(shape));
  if (own.size() != shape.size()) reject(message);
  for (std::size_t axis = 0; axis < own.size(); ++axis) {
    lowering.require_equal(own[axis], shape[axis], message);
  }
  return view(x, shape, axes_of(shape));
}

}  // namespace ks::descriptor
