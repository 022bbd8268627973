#pragma once

// What each primitive op means. Constant folding and the reference interpreter both come here.

#include <array>
#include <cstdint>

#include "codegen/ir/dtype.h"
#include "codegen/ir/op.h"

namespace ks {

// A primitive op over arrays of `count` elements, each aligned for its type.
struct Elementwise {
  Op op = Op::Copy;
  DType operand_dtype = DType::Float32;  // Of the last operand.
  DType result_dtype = DType::Float32;
  std::array<const void*, 3> operands = {};
  void* result = nullptr;  // May be an operand whose elements have the same size.
  std::int64_t count = 0;
};

// Math functions are computed in float64 and rounded. An integer divided by zero gives 0.
void apply(const Elementwise& work);

// Calls `visit` with a zero of the unsigned type that has `bytes` bytes.
template <class Visit>
decltype(auto) with_word_of(int bytes, Visit&& visit) {
  switch (bytes) {
    case 1:
      return visit(std::uint8_t{});
    case 2:
      return visit(std::uint16_t{});
    case 4:
      return visit(std::uint32_t{});
    default:
      return visit(std::uint64_t{});
  }
}

}  // namespace ks
