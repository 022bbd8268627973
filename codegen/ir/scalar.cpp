#include "codegen/ir/scalar.h"

#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <stdexcept>

#include "codegen/ir/primitives.h"

namespace ks {
namespace {

static_assert(std::endian::native == std::endian::little, "a value is the first bytes of its bits");

int spare_bits(DType dtype) { return 64 - 8 * size_of(dtype); }

Scalar greatest(DType dtype) {
  if (dtype == DType::Float8E8M0) return Scalar::from_real(dtype, 0x1p127);
  if (is_floating(dtype)) return Scalar::from_real(dtype, std::numeric_limits<double>::infinity());
  return Scalar::from_bits(dtype, ~std::uint64_t{0} >> (64 - info(dtype).precision));
}

Scalar least(DType dtype) {
  if (dtype == DType::Float8E8M0) return Scalar::from_real(dtype, 0x1p-127);
  if (is_floating(dtype)) return Scalar::from_real(dtype, -std::numeric_limits<double>::infinity());
  return Scalar::from_bits(dtype, is_a(dtype, kSigned) ? greatest(dtype).bits() + 1 : 0);
}

}  // namespace

Scalar Scalar::from_integer(DType dtype, std::int64_t value) {
  return from_bits(DType::Int64, value).to(dtype);
}

Scalar Scalar::from_real(DType dtype, double value) {
  return from_bits(DType::Float64, std::bit_cast<std::uint64_t>(value)).to(dtype);
}

Scalar Scalar::from_bits(DType dtype, std::uint64_t bits) {
  Scalar scalar;
  scalar.dtype_ = dtype;
  scalar.bits_ = dtype == DType::Bool ? bits & 1 : bits << spare_bits(dtype) >> spare_bits(dtype);
  return scalar;
}

std::int64_t Scalar::integer() const {
  const int spare = is_a(dtype_, kSigned) ? spare_bits(dtype_) : 0;
  return static_cast<std::int64_t>(bits_ << spare) >> spare;
}

double Scalar::real() const { return std::bit_cast<double>(to(DType::Float64).bits()); }

Scalar Scalar::to(DType dtype) const {
  return dtype == dtype_ ? *this : evaluate(Op::Cast, dtype, {this, 1});
}

Scalar evaluate(Op op, DType result, std::span<const Scalar> operands) {
  if (static_cast<int>(operands.size()) != info(op).arity) {
    throw std::logic_error("evaluating an op with the wrong number of operands");
  }
  std::uint64_t bits = 0;
  Elementwise work{op, operands.back().dtype(), result, {}, &bits, 1};
  alignas(8) std::array<std::array<std::byte, 8>, 3> storage{};
  for (std::size_t i = 0; i < operands.size(); ++i) {
    storage[i] = std::bit_cast<std::array<std::byte, 8>>(operands[i].bits());
    work.operands[i] = storage[i].data();
  }
  apply(work);
  return Scalar::from_bits(result, bits);
}

bool folds_exactly(Op op, std::span<const Scalar> operands) {
  if (info(op).ulps == 0 || !is_floating(operands[0].dtype())) return true;
  const double exponent = operands.back().real();
  return (op == Op::Exp2 || (op == Op::Pow && operands[0].real() == 2)) &&
         exponent == std::trunc(exponent);
}

Scalar identity_of(Op op, DType dtype) {
  switch (op) {
    case Op::Add:
      return Scalar::from_bits(dtype, 0);
    case Op::Mul:
      return Scalar::from_integer(dtype, 1);
    case Op::Minimum:
      return greatest(dtype);
    case Op::Maximum:
      return least(dtype);
    default:
      throw std::logic_error("this op has no identity");
  }
}

}  // namespace ks
