#pragma once

// The language in which ops are written: `1 / (1 + exp(-x))` adds the nodes of a sigmoid.

#include <optional>
#include <vector>

#include "codegen/descriptor/lowering.h"

namespace ks::descriptor {

// An immutable tensor in a graph, or a number. A number has no dtype of its own, like a Python
// scalar: it takes that of the tensors it meets. Cheap to copy; the Lowering must outlive it.
class Value {
 public:
  Value(Lowering& lowering, NodeId node) : lowering_(&lowering), node_(node) {}

  // Literals, for formulas. They belong to no graph until they meet a value that does.
  Value(double literal);  // NOLINT(google-explicit-constructor)
  Value(int literal);     // NOLINT(google-explicit-constructor)

  static Value number(Lowering& lowering, Scalar value);
  static Value number(Lowering& lowering, const Expr& size);

  Lowering& lowering() const { return *lowering_; }
  NodeId node() const { return node_; }
  bool is_number() const { return is_number_; }
  bool is_literal() const { return lowering_ == nullptr; }

  DType dtype() const;
  Shape shape() const;
  int rank() const;
  Expr size(int axis) const;
  // What every element equals, if that is known now.
  std::optional<Scalar> constant() const;
  bool equals(double number) const;

  Value to(DType dtype) const;
  Value bitcast(DType dtype) const;
  Value with_node(NodeId node) const { return {*lowering_, node}; }

 private:
  Lowering* lowering_ = nullptr;
  NodeId node_ = kNoNode;
  bool is_number_ = false;
  Scalar literal_;
};

// A primitive op. Shapes broadcast, but tensors must have one dtype: promotion is the caller's.
Value apply(Op op, std::vector<Value> operands);

inline Value operator+(Value a, Value b) { return apply(Op::Add, {a, b}); }
inline Value operator-(Value a, Value b) { return apply(Op::Sub, {a, b}); }
inline Value operator*(Value a, Value b) { return apply(Op::Mul, {a, b}); }
inline Value operator/(Value a, Value b) { return apply(Op::Div, {a, b}); }
inline Value operator&(Value a, Value b) { return apply(Op::And, {a, b}); }
inline Value operator|(Value a, Value b) { return apply(Op::Or, {a, b}); }
inline Value operator^(Value a, Value b) { return apply(Op::Xor, {a, b}); }
inline Value operator<<(Value a, Value b) { return apply(Op::ShiftLeft, {a, b}); }
inline Value operator>>(Value a, Value b) { return apply(Op::ShiftRight, {a, b}); }
inline Value operator==(Value a, Value b) { return apply(Op::Eq, {a, b}); }
inline Value operator!=(Value a, Value b) { return apply(Op::Ne, {a, b}); }
inline Value operator<(Value a, Value b) { return apply(Op::Lt, {a, b}); }
inline Value operator<=(Value a, Value b) { return apply(Op::Le, {a, b}); }
inline Value operator>(Value a, Value b) { return b < a; }
inline Value operator>=(Value a, Value b) { return b <= a; }
inline Value operator-(Value x) { return apply(Op::Neg, {x}); }
inline Value operator~(Value x) { return apply(Op::Not, {x}); }

inline Value where(Value condition, Value a, Value b) {
  return apply(Op::Where, {condition, a, b});
}
inline Value minimum(Value a, Value b) { return apply(Op::Minimum, {a, b}); }
inline Value maximum(Value a, Value b) { return apply(Op::Maximum, {a, b}); }
inline Value clamp(Value x, Value low, Value high) { return minimum(maximum(x, low), high); }
inline Value fmod(Value a, Value b) { return apply(Op::Fmod, {a, b}); }
inline Value fma(Value a, Value b, Value c) { return apply(Op::Fma, {a, b, c}); }
inline Value copysign(Value a, Value b) { return apply(Op::Copysign, {a, b}); }
inline Value abs(Value x) { return apply(Op::Abs, {x}); }
inline Value floor(Value x) { return apply(Op::Floor, {x}); }
inline Value trunc(Value x) { return apply(Op::Trunc, {x}); }
inline Value round(Value x) { return apply(Op::Round, {x}); }
inline Value sqrt(Value x) { return apply(Op::Sqrt, {x}); }
inline Value exp(Value x) { return apply(Op::Exp, {x}); }
inline Value exp2(Value x) { return apply(Op::Exp2, {x}); }
inline Value expm1(Value x) { return apply(Op::Expm1, {x}); }
inline Value log(Value x) { return apply(Op::Log, {x}); }
inline Value log1p(Value x) { return apply(Op::Log1p, {x}); }
inline Value sin(Value x) { return apply(Op::Sin, {x}); }
inline Value tanh(Value x) { return apply(Op::Tanh, {x}); }
inline Value erf(Value x) { return apply(Op::Erf, {x}); }
inline Value square(Value x) { return x * x; }
inline Value is_nan(Value x) { return apply(Op::Ne, {x, x}); }

// Tensors of `shape`. `value` may be a number, and `position` an index over the shape's axes.
Value full(Lowering& lowering, const Shape& shape, Value value, DType dtype);
inline Value full_like(Value x, Value value) {
  return full(x.lowering(), x.shape(), value, x.dtype());
}
Value iota(Lowering& lowering, const Shape& shape, const Expr& position, DType dtype);
// Whether a <= b, for indices over the shape's axes.
Value at_most(Lowering& lowering, const Shape& shape, const Expr& a, const Expr& b);

// result[i] is x[index(i)].
Value view(Value x, Shape shape, Index index);
Value reshape(Value x, const Shape& shape);
Value concat(const std::vector<Value>& pieces, int axis);
// The axes keep size 1.
Value reduce(Op op, Value x, const std::vector<int>& axes);

// Only a size that is always 1 broadcasts. Other sizes are required to match.
Shape broadcast_shapes(Lowering& lowering, const Shape& a, const Shape& b);
Index broadcast_index(Lowering& lowering, const Shape& from, const Shape& to);
Value broadcast_to(Value x, const Shape& shape);
// `x`, which is required to have this shape, with its sizes spelt the same way.
Value conform(Value x, const Shape& shape, std::string_view need);

}  // namespace ks::descriptor
