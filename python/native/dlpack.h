#pragma once

#include <nanobind/ndarray.h>

#include <optional>

#include "codegen/ir/dtype.h"

namespace ks::python {

inline nanobind::dlpack::dtype to_dlpack(DType dtype) {
  using Code = nanobind::dlpack::dtype_code;
  if (dtype == DType::Float4E2M1x2) return {static_cast<std::uint8_t>(Code::Float4_E2M1FN), 4, 2};
  const Code code = dtype == DType::Bool         ? Code::Bool
                    : dtype == DType::BFloat16   ? Code::Bfloat
                    : dtype == DType::Float8E4M3 ? Code::Float8_E4M3FN
                    : dtype == DType::Float8E5M2 ? Code::Float8_E5M2
                    : dtype == DType::Float8E8M0 ? Code::Float8_E8M0FNU
                    : is_floating(dtype)         ? Code::Float
                    : is_a(dtype, kSigned)       ? Code::Int
                                                 : Code::UInt;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

// Nothing for a type that we lack, such as a complex one.
inline std::optional<DType> from_dlpack(nanobind::dlpack::dtype dtype) {
  for (const DTypeInfo& known : kDTypes) {
    if (to_dlpack(known.dtype) == dtype) return known.dtype;
  }
  return std::nullopt;
}

}  // namespace ks::python
