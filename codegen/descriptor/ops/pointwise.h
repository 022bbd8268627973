#pragma once

// Turns a formula into an op: its operands are promoted to one dtype and widened, and its result is
// rounded once.

#include <span>

#include "codegen/descriptor/op_table.h"
#include "codegen/descriptor/promotion.h"

namespace ks::descriptor {

struct Rule {
  int categories = kAnyType;  // Of the promoted dtype.
  bool to_floating = false;
  // From this operand on, a number or a 0-dim tensor keeps its precision beside a half tensor.
  // Eager multiplies by 0.1 itself, but adds the half nearest to 0.1.
  std::size_t first_exact_scalar = SIZE_MAX;
};

inline constexpr Rule kAnyDType{};
inline constexpr Rule kNotBool{kNumber | kStorage};
inline constexpr Rule kFloatsOnly{kFloating};
inline constexpr Rule kToFloat{kAnyType, true};

struct Promoted {
  DType dtype;
  std::vector<Value> operands;  // Of compute_type(dtype).

  Value operator[](std::size_t i) const { return operands[i]; }
  // A bool result stays one.
  Value round(Value result) const {
    return result.dtype() == DType::Bool ? result : result.to(dtype);
  }
};

Promoted promote(std::vector<Value> operands, Rule rule);
// Of the operands that the call has.
Promoted promote(const Call& call, Rule rule);

// Adds ops whose formula takes every parameter of the signature. Attributes are numbers, which
// take no part in promotion.
class PointwiseOps {
 public:
  explicit PointwiseOps(OpTable& table) : table_(table) {}

  void add(std::string_view signature, Rule rule, Value (*formula)(Value));
  void add(std::string_view signature, Rule rule, Value (*formula)(Value, Value));
  void add(std::string_view signature, Rule rule, Value (*formula)(Value, Value, Value));
  void add(std::string_view signature, Rule rule, Value (*formula)(Value, Value, Value, Value));
  void add(std::string_view signature, Rule rule, Op primitive);

 private:
  void add_formula(std::string_view signature, Rule rule,
                   std::function<Value(const std::vector<Value>&)> formula);

  OpTable& table_;
};

// Formulas that several families use.
Value is_infinite(Value x);
Value floor_divide(Value a, Value b);
Value sigmoid(Value x);
Value power(Value base, Value exponent);

}  // namespace ks::descriptor
