#pragma once

#include <cstdint>
#include <span>

#include "codegen/ir/dtype.h"
#include "codegen/ir/op.h"

namespace ks {

// One value of a dtype, held as its bit pattern.
class Scalar {
 public:
  Scalar() = default;

  // `value` wraps or rounds as a cast from int64 or float64 does.
  static Scalar from_integer(DType dtype, std::int64_t value);
  static Scalar from_real(DType dtype, double value);
  // Bits above the type's width are dropped.
  static Scalar from_bits(DType dtype, std::uint64_t bits);

  DType dtype() const { return dtype_; }
  std::uint64_t bits() const { return bits_; }  // Zero-extended.
  std::int64_t integer() const;                 // Of a bool or an integer. A large uint64 wraps.
  double real() const;                          // Of any dtype.

  Scalar to(DType dtype) const;  // As Op::Cast gives it.

  friend bool operator==(const Scalar&, const Scalar&) = default;

 private:
  DType dtype_ = DType::Bool;
  std::uint64_t bits_ = 0;
};

// Applies a primitive op, for constant folding. Math functions are computed in float64 and rounded.
// An integer divided by zero gives 0.
Scalar evaluate(Op op, DType result, std::span<const Scalar> operands);

// Whether a kernel would give evaluate()'s result to the bit. Otherwise folding an op at some of
// the places where it is computed could make a value differ from itself.
bool folds_exactly(Op op, std::span<const Scalar> operands);

// The value that Add, Mul, Minimum or Maximum gives over no elements.
Scalar identity_of(Op op, DType dtype);

}  // namespace ks
