#pragma once

// These tests cover the ways in which tensor compilers are known to go wrong. Expected values are
// those of PyTorch in eager mode, unless a comment says that it leaves them undefined.

#include <functional>
#include <string>
#include <vector>

#include "support/harness.h"

namespace ks::test {

using enum DType;

struct Value {
  std::string name;
  HostTensor tensor;
  double tolerance = 0;  // Relative. Without one, it must match bit for bit.
};
using Values = std::vector<Value>;

// Runs a script (support/script.h) on the device. Inputs that it does not declare are declared for
// it. Each expected value is an output, or else what an input holds afterwards.
testing::AssertionResult gives(const std::string& device, const Values& inputs,
                               const std::string& script, const Values& expected);

// The same, with every tensor repeated to an odd length, so that both whole packets and the
// remainder meet each value.
testing::AssertionResult gives_elementwise(const std::string& device, Values inputs,
                                           const std::string& script, Values expected);

// A matrix whose element (i, j) is at(i, j).
HostTensor matrix(DType dtype, int rows, int columns, const std::function<double(int, int)>& at);
HostTensor filled(DType dtype, std::vector<std::int64_t> shape, double value);

}  // namespace ks::test
