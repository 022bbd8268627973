#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

#include "codegen/descriptor/scope.h"
#include "codegen/descriptor/signature.h"

namespace ks::descriptor {

// One entry of "ops", whose arguments an op reads by parameter name. A wrong one throws, with its
// path. The scope, the signature and the JSON must outlive it.
class Call {
 public:
  Call(Scope& scope, const Signature& signature, const Cursor& op)
      : scope_(scope), signature_(signature), op_(op), arguments_(bind_arguments(signature, op)) {}

  Scope& scope() const { return scope_; }
  Lowering& lowering() const { return scope_.lowering(); }
  const std::vector<Parameter>& parameters() const { return signature_.parameters; }
  std::size_t result_names() const;  // How many "out" has.

  const std::vector<Cursor>& list(std::string_view name) const;
  const Cursor& operator[](std::string_view name) const { return list(name).front(); }
  bool has(std::string_view name) const { return !(*this)[name].is_null(); }

  // A tensor or a number.
  Value value(std::string_view name) const { return scope_.value((*this)[name]); }
  // One or the other.
  const Tensor& tensor(std::string_view name = "input") const;
  Value read(std::string_view name = "input") const { return tensor(name).read(); }
  Value number(std::string_view name) const;
  // An operand that is stored as `dtype`, and so, unlike one in arithmetic, may not wrap.
  Value stored_as(std::string_view name, DType dtype) const;
  Value number(std::string_view name, DType dtype) const;

  Expr size(std::string_view name) const { return scope_.size((*this)[name]); }
  std::vector<Expr> sizes(std::string_view name) const { return scope_.sizes((*this)[name]); }
  Shape axis_sizes(std::string_view name) const { return scope_.axis_sizes((*this)[name]); }
  Shape shape(std::string_view name) const;  // Sizes that are required to be valid.
  std::int64_t integer(std::string_view name, std::int64_t least, std::int64_t most) const;
  double real(std::string_view name) const { return (*this)[name].scalar().real(); }
  bool flag(std::string_view name) const { return (*this)[name].boolean(); }
  DType dtype(DType fallback) const;
  // One of the options.
  std::string_view choice(std::string_view name,
                          std::initializer_list<std::string_view> options) const;

  // Negative axes count from the end. As in PyTorch, a 0-dim tensor answers to 0 and -1: axis()
  // gives 0 for it, and axes() nothing.
  int axis(std::string_view name, int rank) const;
  std::vector<int> axes(std::string_view name, int rank) const;

  // The order in memory that a pointwise result of this rank takes from the tensor operands.
  AxisOrder operand_order(int rank) const;
  // A new tensor that holds `value`, in that order.
  Tensor like_operands(Value value) const;
  Tensor like_input(Value value) const;  // In the order of "input" alone.
  Tensor allocate(Value value, const AxisOrder& order) const;

 private:
  Scope& scope_;
  const Signature& signature_;
  Cursor op_;
  Arguments arguments_;
};

int read_axis(const Cursor& axis, int rank);

}  // namespace ks::descriptor
