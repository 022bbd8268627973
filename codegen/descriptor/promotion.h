#pragma once

// PyTorch's rules for the dtype of a result.

#include <span>

#include "codegen/descriptor/value.h"

namespace ks::descriptor {

DType promote_types(DType a, DType b);

// Tensors with dimensions outrank those without, which outrank numbers. A lower rank matters only
// if it is of a higher kind: bool, then integer, then floating.
DType result_type(std::span<const Value> operands);

// Whether an in-place op may store a result of type `from` in a tensor of type `to`.
bool can_cast(DType from, DType to);

constexpr DType floating_type(DType dtype) { return is_floating(dtype) ? dtype : DType::Float32; }

// The type in which results of `dtype` are computed, before they are rounded once.
constexpr DType compute_type(DType dtype) { return is_storage(dtype) ? DType::Float32 : dtype; }
inline Value widen(Value x) { return x.to(compute_type(x.dtype())); }

// Throws std::invalid_argument unless `dtype` is in one of the categories.
void expect_category(DType dtype, int categories);

inline constexpr int kFloating = kStorage | kReal;

}  // namespace ks::descriptor
