#pragma once

// What test data must be like at one element, and what follows from that for an op's operands.

#include <compare>
#include <cstdint>
#include <limits>
#include <optional>

#include "codegen/ir/scalar.h"

namespace ks::reference {

struct Need {
  // Of an integer, a `high` between 0 and 1 asks for a mean below it: mostly zeros, and a few ones.
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
  std::uint64_t mask = 0;  // The bits that must be as in `bits`.
  std::uint64_t bits = 0;
  bool nonzero = false;

  bool has_bounds() const { return low != Need().low || high != Need().high; }
  // Where the two conflict, this one stays.
  Need with(const Need& other) const;

  friend auto operator<=>(const Need&, const Need&) = default;
};

// What is known of a node's values before there is any data.
struct Possible {
  DType dtype = DType::Float32;
  std::uint64_t ones = 0;  // The bits that may be set.

  static Possible anything(DType dtype);
  double most() const;  // Infinite unless the values are integers that are never negative.

  // The part of `need` that such values could fail. Nothing, if they could never meet it.
  Need unmet(Need need) const;
};

// The largest aligned block of numbers in [low, high], as its fixed bits.
Need block_within(std::uint64_t low, std::uint64_t high);

// One operand of a pointwise op.
struct Operand {
  Op op = Op::Copy;
  int position = 0;
  DType result = DType::Float32;
  Possible own;
  Possible other;                  // Of a binary op.
  std::optional<Scalar> constant;  // The other operand, if no input changes it.
};

// What the operand must be like for the result to meet `need`. A good guess, and no proof.
Need passed_back(const Operand& operand, const Need& need);
// The same for each of the terms of a sum. With `running`, every partial sum has the need.
Need need_of_terms(const Need& need, DType dtype, std::int64_t terms, bool running);

}  // namespace ks::reference
