#pragma once

// Tensors written out in a test. Header-only, and it needs no runtime.

#include <cstdint>
#include <limits>
#include <stdexcept>
#include <utility>
#include <vector>

#include "codegen/ir/host_tensor.h"

namespace ks::test {

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// `values`, in row-major order, cast to `dtype`.
inline HostTensor reals(DType dtype, const std::vector<double>& values) {
  HostTensor tensor = HostTensor::zeros(dtype, {std::ssize(values)});
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    tensor.set(i, Scalar::from_real(dtype, values[i]));
  }
  return tensor;
}

inline HostTensor integers(DType dtype, const std::vector<std::int64_t>& values) {
  HostTensor tensor = HostTensor::zeros(dtype, {std::ssize(values)});
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    tensor.set(i, Scalar::from_integer(dtype, values[i]));
  }
  return tensor;
}

inline HostTensor shaped(std::vector<std::int64_t> shape, HostTensor tensor) {
  if (HostTensor::zeros(tensor.dtype, shape).size() != tensor.size()) {
    throw std::logic_error("the shape does not fit the values");
  }
  tensor.shape = std::move(shape);
  return tensor;
}

inline std::vector<double> reals_of(const HostTensor& tensor) {
  std::vector<double> values;
  for (std::int64_t i = 0; i < tensor.size(); ++i) values.push_back(tensor.get(i).real());
  return values;
}

}  // namespace ks::test
